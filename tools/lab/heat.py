"""A real Heat beside a cloud that has Keystone."""

from collections.abc import Mapping
import json
from pathlib import Path
from typing import Any

from tools.lab import broker
from tools.lab import cloud
from tools.lab import fabric
from tools.lab import keystone
from tools.lab import neutron
from tools.lab import nodes
from tools.lab import options
from tools.lab import rest
from tools.lab import services
from tools.lab import venvs
from tools.lab import waiting

VENV = venvs.Venv("heat", ("openstack-heat==27.0.1", "PyMySQL"))
_PORT = 8004
_URL = f"http://{fabric.CONTROLLER}:{_PORT}/v1"


def add_to(target: cloud.Cloud) -> None:
    node = target.controller
    middleware = keystone.AUTHENTICATION["keystone_authtoken"]
    trustee = (
        "auth_type",
        "auth_url",
        "username",
        "password",
        "user_domain_id",
    )
    settings: options.Options = {
        "DEFAULT": {
            "transport_url": broker.TRANSPORT_URL,
            "num_engine_workers": 1,
            "auth_encryption_key": "lab." * 8,
        },
        "database": {"connection": target.database.server.create("heat").url},
        "keystone_authtoken": middleware,
        "trustee": {name: middleware[name] for name in trustee},
        "clients_keystone": {"auth_uri": keystone.URL},
        "paste_deploy": {
            "api_paste_config": f"{VENV.path}/etc/heat/api-paste.ini"
        },
    }
    node.write("/etc/heat/heat.conf", options.render(settings))
    keystone.add_service(target, "orchestration", f"{_URL}/$(project_id)s")
    node.run(VENV.program("heat-manage"), "db_sync", timeout=300)
    engine = services.Service(
        node,
        "heat-engine",
        [VENV.program("heat-engine")],
        ready=lambda: target.broker.has_consumer("engine"),
    )
    api = services.Service(
        node,
        "heat-api",
        neutron.uwsgi(VENV, _PORT, "--module", "heat.wsgi.api"),
        ready=lambda: node.listens_on(_PORT),
    )
    waiting.together(engine.start, api.start)


class Stack:
    """Each change waits for its end, and gives the status with its reason."""

    def __init__(
        self, node: nodes.Node, template: Path, member: rest.Client
    ) -> None:
        self._node, self._member = node, member
        self._template = template.read_text()
        self._parameters: dict[str, object] = {}
        self._path = ""

    def apply(self, parameters: Mapping[str, object]) -> str:
        """The parameters of earlier calls keep their values."""
        self._parameters |= parameters
        body = {"template": self._template, "parameters": self._parameters}
        if self._path:
            return self._change("PUT", body)
        reply = self._call("POST", "stacks", body | {"stack_name": "office"})
        self._path = f"stacks/office/{reply['stack']['id']}"
        return self._wait(None)

    def delete(self) -> str:
        return self._change("DELETE")

    def _change(self, method: str, body: object = None) -> str:
        before = self._events()
        self._call(method, self._path, body)
        return self._wait(before)

    def _wait(self, earlier_events: str | None) -> str:
        def verdict() -> str | None:
            if self._events() == earlier_events:
                return None
            stack = self._call("GET", f"{self._path}?resolve_outputs=false")
            text = "{stack_status}: {stack_status_reason}".format(
                **stack["stack"]
            )
            return None if "IN_PROGRESS" in text else text

        return waiting.wait_until(verdict, "Heat", timeout=120, interval=0.5)

    def _events(self) -> str | None:
        events = self._call("GET", f"{self._path}/events")["events"]
        return ",".join(sorted(each["id"] for each in events)) or None

    def _call(self, method: str, path: str, body: object = None) -> Any:
        reply = self._node.run(
            *("curl", "--silent", "--fail-with-body", "--request", method),
            *("--header", f"X-Auth-Token: {self._member.token}"),
            *(("--json", "@-") if body else ()),
            f"{_URL}/{self._member.project}/{path}",
            input=json.dumps(body),
        ).stdout
        return json.loads(reply) if reply.startswith("{") else None
