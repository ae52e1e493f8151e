"""Runs the plugin's commands in this process, through a real HTTP session."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import io
import json
import pathlib
import shlex
import tempfile
import tomllib
import types

from keystoneauth1 import adapter
from keystoneauth1 import session
from osc_lib import exceptions
import requests
import webob

from tests.api import case
from tests.api.harness import server
from tests.unit import client

ON = "ipsec site connection"


@functools.cache
def _entry_points():
    project = tomllib.loads((client.FOLDER / "pyproject.toml").read_text())
    return project["project"]["entry-points"]["openstack.network.v2"]


def _command(words):
    """Give the class of the longest command that matches, and the rest."""
    for length in range(len(words), 0, -1):
        name = "_".join(["vpn", *words[:length]])
        if target := _entry_points().get(name):
            entry = importlib.metadata.EntryPoint(name, target, "")
            return entry.load(), words[length:]
    raise LookupError(words)


class Transport(requests.adapters.BaseAdapter):
    """Hands each request to the WSGI app, as one user."""

    def __init__(self, user):
        super().__init__()
        self.user = user
        # It is called with each request after the server has handled it.
        self.after = lambda request: None

    def send(self, request, **options):
        call = webob.Request.blank(
            request.path_url.removeprefix("/v2.0"),
            base_url="http://localhost/v2.0",
            method=request.method,
            headers={
                **request.headers,
                "X-User-Id": "someone",
                "X-Project-Id": self.user.project,
                "X-Roles": ",".join(self.user.roles),
            },
        )
        call.text = request.body or ""
        answer = call.get_response(server.shared().app)
        self.after(request)
        reply = requests.Response()
        reply.status_code, reply.reason = answer.status_code, answer.status
        reply.headers.update(answer.headers)
        reply.raw, reply.request = io.BytesIO(answer.body), request
        return reply

    def close(self):
        pass

    def network(self):
        """Give what openstacksdk's network proxy is built on."""
        http = requests.Session()
        http.trust_env = False
        http.mount("http://", self)
        return adapter.Adapter(
            session.Session(session=http),
            endpoint_override="http://localhost/v2.0",
            raise_exc=False,
        )


class _ClientManager:
    """It stands in for Keystone too, where each project's name is its id."""

    def __init__(self, transport):
        self.network, project = transport.network(), transport.user.project
        self.auth_ref = types.SimpleNamespace(
            project_id=project, project_name=project
        )
        self.sdk_connection = types.SimpleNamespace(identity=self)

    def find_project(self, name, ignore_missing):
        return types.SimpleNamespace(id=name)


@dataclasses.dataclass
class Result:
    status: int
    stdout: str
    stderr: str


class CommandTestCase(case.OvnTestCase):
    """Commands are given without "openstack vpn"."""

    def setUp(self):
        super().setUp()
        self.folder = pathlib.Path(
            self.enterContext(tempfile.TemporaryDirectory())
        )
        self.log_in(self.user)

    def log_in(self, user):
        self.transport = Transport(user)

    def save(self, name, content):
        path = self.folder / name
        is_text = isinstance(content, str)
        path.write_bytes(content.encode() if is_text else content)
        return path

    def execute(self, line):
        kind, arguments = _command(shlex.split(line))
        app = types.SimpleNamespace(
            stdout=io.StringIO(),
            stderr=io.StringIO(),
            client_manager=_ClientManager(self.transport),
        )
        command = kind(app, None)
        try:
            with contextlib.redirect_stderr(app.stderr):
                parsed = command.get_parser("vpn").parse_args(arguments)
            status = command.run(parsed)
        except SystemExit as error:
            status = error.code
        except exceptions.CommandError as error:
            status = 1
            print(error, file=app.stderr)
        return Result(status, app.stdout.getvalue(), app.stderr.getvalue())

    def json(self, line):
        result = self.execute(f"{line} --format json")
        self.assertFalse(result.status, result.stderr)
        return json.loads(result.stdout)

    def assert_fails(self, line, words):
        """The command fails with these words, and changes nothing."""
        before = self.stored()
        result = self.execute(line)
        self.assertTrue(result.status, result.stdout)
        self.assertIn(words, result.stderr)
        self.assertEqual(before, self.stored())
        return result.stderr

    def row(self, name):
        (found,) = self.admin.list(case.CONNECTIONS, name=name)
        return found
