"""Neutron's processes and their files."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence

from tools.lab import fabric
from tools.lab import nodes
from tools.lab import options
from tools.lab import services
from tools.lab import spec
from tools.lab import venvs

API_PORT = 9696
API_URL = f"http://{fabric.CONTROLLER}:{API_PORT}"
API_SOCKET = "api.sock"
# Every Python program on a node runs this file first.
SITECUSTOMIZE = "/etc/python3.11/sitecustomize.py"
RARE_COLLECTION = "import gc\ngc.set_threshold(50_000)\n"

# The API takes each caller's word for who it is, in the headers that
# Keystone's middleware would have set.
_INSTALL_FILES = f"""
mkdir -p /etc/neutron {spec.STATE_PATH}
cp -r "$1/etc/neutron/." /etc/neutron
cd /etc/neutron
sed -i '/^noauth/s/fake_project_id/keystonecontext/' api-paste.ini
sed -i "s|^exec_dirs *=|&$1/bin,|" rootwrap.conf
echo '{{}}' > policy.yaml
"""
_ADD_USER = f"""
useradd --system --user-group --home-dir {spec.STATE_PATH} neutron
chown neutron: {spec.STATE_PATH}
echo "neutron ALL = (root) NOPASSWD: $1 /etc/neutron/rootwrap.conf *" \
    > /etc/sudoers.d/neutron
"""
AS_USER = ("setpriv", "--reuid=neutron", "--regid=neutron", "--init-groups")


class Process(services.Service):
    """A Neutron program with a configuration file of its own."""

    def __init__(
        self,
        node: nodes.Node,
        name: str,
        argv: Sequence[str],
        base_options: options.Options,
        env: Mapping[str, str] | None = None,
        ready: Callable[[], object] = lambda: True,
    ) -> None:
        super().__init__(node, name, argv, env, ready)
        self.config_file = config_file(name)
        self._base_options = base_options
        self.configure({})

    def configure(self, changes: options.Options) -> None:
        """Write the first options with these changes, and no earlier ones.

        The program reads them when it is next started or told to reload.
        """
        merged = options.merge(self._base_options, changes)
        self.node.write(self.config_file, options.render(merged))


def config_file(name: str) -> str:
    return f"/etc/neutron/{name}.conf"


def install_files(node: nodes.Node, venv: venvs.Venv) -> None:
    node.shell(_INSTALL_FILES, venv.path)
    if venv.editable:
        # The venv holds a copy from the day it was made.
        install_checkout_filters(node)


def install_checkout_filters(node: nodes.Node) -> None:
    node.run("cp", "-r", f"{venvs.SOURCE}/rootwrap.d", "/etc/neutron")


def collect_garbage_rarely(node: nodes.Node) -> None:
    """Spare the node's Neutron programs many passes over a large heap."""
    node.write(SITECUSTOMIZE, RARE_COLLECTION)


def add_user(node: nodes.Node, venv: venvs.Venv) -> None:
    """Add the agents' user, whose only way to root is rootwrap."""
    node.shell(_ADD_USER, venv.program("neutron-rootwrap"))


def program(
    node: nodes.Node,
    name: str,
    executable: str,
    base_options: options.Options,
    ready: Callable[[], object] = lambda: True,
) -> Process:
    argv = [executable, "--config-file", config_file(name)]
    return Process(node, name, argv, base_options, ready=ready)


def agent(
    node: nodes.Node,
    name: str,
    executable: str,
    base_options: options.Options,
    ready: Callable[[], object],
) -> Process:
    process = program(node, name, executable, base_options, ready)
    process.argv[:0] = AS_USER
    process.env["HOME"] = spec.STATE_PATH
    return process


def api(
    node: nodes.Node,
    venv: venvs.Venv,
    base_options: options.Options,
    ready: Callable[[], object],
) -> Process:
    argv = uwsgi(
        venv,
        API_PORT,
        *("--processes", str(base_options["DEFAULT"]["api_workers"])),
        *("--http-socket", f"{nodes.SHARED}/{API_SOCKET}"),
        *("--wsgi-file", f"{venvs.SOURCE}/tools/lab/guest/api.py"),
    )
    env = {"OS_NEUTRON_CONFIG_FILES": config_file("api")}
    return Process(node, "api", argv, base_options, env, ready)


def uwsgi(venv: venvs.Venv, port: int, *arguments: str) -> list[str]:
    """The command that serves a WSGI application, on several threads."""
    return [
        *("uwsgi", "--plugin", "python3", "--virtualenv", venv.path),
        *("--master", "--lazy-apps", "--need-app", "--threads", "8"),
        *("--die-on-term", "--worker-reload-mercy", "3"),
        *("--buffer-size", "65535", "--add-header", "Connection: close"),
        *("--http-socket", f":{port}", *arguments),
    ]
