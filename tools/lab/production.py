"""An OVN cloud with the control plane of a production site.

Three controllers each have a member of the Galera cluster and of both OVN
clusters. The first two run Neutron, and each writes to its own member. OVN
takes only TLS, and holds chassis to its RBAC. RabbitMQ has quorum queues.
"""

import dataclasses
import functools

from tools.lab import cloud
from tools.lab import database
from tools.lab import fabric
from tools.lab import neutron
from tools.lab import nodes
from tools.lab import options
from tools.lab import ovn
from tools.lab import rest
from tools.lab import services
from tools.lab import spec
from tools.lab import waiting

_ADDRESSES = (fabric.CONTROLLER, "192.0.2.2", "192.0.2.3")
_KEY, _CERTIFICATE, _CA = (f"/etc/ovn/{n}.pem" for n in ("key", "cert", "ca"))
TLS = ("-p", _KEY, "-c", _CERTIFICATE, "-C", _CA)
# By side: the schema's name, the port for servers, and the port for Raft.
_SIDES = {
    "nb": ("OVN_Northbound", 6641, 6643),
    "sb": ("OVN_Southbound", 16642, 6644),
}
_CHASSIS_PORT = 6642

_NEW_KEY = "openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
_MAKE_CA = f"{_NEW_KEY} -x509 -subj /CN=lab -keyout /root/ca.key -out /root/ca"
_ISSUE = f"""
{_NEW_KEY} -subj "/CN=$1" -keyout "/root/$1.key" |
    openssl x509 -req -CA /root/ca -CAkey /root/ca.key -out "/root/$1"
"""
_GALERA = (
    *("--wsrep-on=ON", "--binlog-format=ROW", "--innodb-autoinc-lock-mode=2"),
    "--wsrep-provider=/usr/lib/galera/libgalera_smm.so",
    f"--wsrep-cluster-address=gcomm://{','.join(_ADDRESSES)}",
    # Two cores are often too busy for the default timeouts.
    "--wsrep-provider-options=gcache.size=32M;evs.suspect_timeout=PT30S;"
    "evs.inactive_timeout=PT60S;evs.install_timeout=PT60S",
)
_QUEUES: options.Options = {
    "oslo_messaging_rabbit": {
        "amqp_durable_queues": True,
        "rabbit_quorum_queue": True,
        "rabbit_transient_quorum_queue": True,
        "rabbit_stream_fanout": True,
        "rabbit_qos_prefetch_count": 10,
        "use_queue_manager": True,
    }
}


def remote(side: str, port: int = 0) -> str:
    port = port or _SIDES[side][1]
    return ",".join(f"ssl:{address}:{port}" for address in _ADDRESSES)


def _ovn_options(side: str, port: int = 0) -> options.Options:
    return {
        "ovn": {
            f"ovn_{side}_connection": remote(side, port),
            f"ovn_{side}_private_key": _KEY,
            f"ovn_{side}_certificate": _CERTIFICATE,
            f"ovn_{side}_ca_cert": _CA,
        }
    }


@dataclasses.dataclass(frozen=True)
class Spec(spec.Spec):
    @classmethod
    def with_server_options(cls, more: options.Options) -> "Spec":
        both = (_ovn_options(side) for side in _SIDES)
        return cls(
            server_options=options.merge(_QUEUES, *both, more),
            agent_options=options.merge(
                _QUEUES, _ovn_options("sb", _CHASSIS_PORT)
            ),
        )


class Cloud(cloud.Cloud):
    """`api` and `servers` are the first controller's."""

    second_api: rest.Client
    second_servers: dict[str, neutron.Process]
    # By side, the members of each of OVN's clusters.
    ovn_members: dict[str, list[services.Service]]

    def ovn_leader(self, side: str) -> services.Service | None:
        status = ("cluster/status", _SIDES[side][0])
        for member in self.ovn_members[side]:
            argv = ("ovs-appctl", "-t", f"/run/ovn/{side}.ctl", *status)
            if "Role: leader" in member.node.run(*argv, check=False).stdout:
                return member
        return None

    def ovn_control(self, side: str, *arguments: str) -> str:
        argv = (f"ovn-{side}ctl", f"--db={remote(side)}", "--timeout=60", *TLS)
        return self.controller.run(*argv, *arguments).stdout

    def boot(self) -> "Cloud":
        super().boot()
        # It starts last, so the first server has the maintenance lock.
        self.second_servers["maintenance"].start()
        return self

    def _add_controllers(self) -> None:
        super()._add_controllers()
        self.controller.shell(_MAKE_CA)
        self._controllers = [self.controller]
        for number, address in enumerate(_ADDRESSES[1:], 2):
            node = self.lab.add_node(f"controller{number}", self.spec.server)
            self.fabric.plug(node, fabric.MANAGEMENT, f"{address}/24")
            neutron.collect_garbage_rarely(node)
            self._controllers.append(node)
        for node in self._controllers:
            self._certify(node, node.name)

    def _certify(self, node: nodes.Node, name: str) -> None:
        self.controller.shell(_ISSUE, name)
        made = {_KEY: f"{name}.key", _CERTIFICATE: name, _CA: "ca"}
        for path, file in made.items():
            node.write(path, self.controller.read(f"/root/{file}"))

    def _start_database(self, *arguments: str) -> None:
        def member(address: str) -> tuple[str, ...]:
            return (*_GALERA, f"--wsrep-node-address={address}")

        super()._start_database(*member(_ADDRESSES[0]), "--wsrep-new-cluster")
        for node, address in zip(self._controllers, _ADDRESSES, strict=True):
            if node is not self.controller:
                # Under root, the rsync that receives the data runs as nobody.
                node.run("chown", "-R", "nobody", "/var/lib/mysql")
                database.MariaDB(node, *member(address)).start()

    def _start_ovn(self) -> None:
        self.ovn_members = {side: self._start_cluster(side) for side in _SIDES}
        listeners = {
            "nb": ["pssl:6641"],
            "sb": ["pssl:16642", "role=ovn-controller", "pssl:6642"],
        }
        for side, connections in listeners.items():
            self.controller.run(
                *(f"ovn-{side}ctl", f"--db=unix:/run/ovn/{side}.sock"),
                *("--timeout=60", "--inactivity-probe=180000"),
                *("set-connection", *connections),
            )
        databases = [f"--ovn{side}-db={remote(side)}" for side in _SIDES]
        for node in self._controllers[:2]:
            argv = ("ovn-northd", *databases, *TLS)
            services.Service(node, "ovn-northd", argv).start()

    def _start_cluster(self, side: str) -> list[services.Service]:
        schema, _, port = _SIDES[side]
        file, socket = f"/var/lib/{side}.db", f"/run/ovn/{side}.sock"
        first = f"ssl:{_ADDRESSES[0]}:{port}"
        members = []
        for node, address in zip(self._controllers, _ADDRESSES, strict=True):
            if node is self.controller:
                source = f"/usr/share/ovn/ovn-{side}.ovsschema"
                start = ("--election-timer=4000", "create-cluster")
                node.run("ovsdb-tool", *start, file, source, first)
            else:
                own = f"ssl:{address}:{port}"
                node.run(
                    "ovsdb-tool", "join-cluster", file, schema, own, first
                )
            argv = [
                *("ovsdb-server", file, *TLS, f"--remote=punix:{socket}"),
                f"--unixctl=/run/ovn/{side}.ctl",
                f"--remote=db:{schema},{side.upper()}_Global,connections",
            ]
            ready = functools.partial(_has_joined, node, socket, schema)
            members.append(
                services.Service(
                    node, f"ovn-{side}", argv, ready=ready
                ).start()
            )
        return members

    def _start_chassis(self, number: int) -> cloud.Chassis:
        chassis = super()._start_chassis(number)
        node = chassis.node
        self._certify(node, ovn.identity(node.name, "")["system-id"])
        node.run(
            *("ovs-vsctl", "set-ssl", _KEY, _CERTIFICATE, _CA, "--"),
            *("set", "open", "."),
            f'external_ids:ovn-remote="{remote("sb", _CHASSIS_PORT)}"',
        )
        return chassis

    def _start_servers(self) -> None:
        node = self._controllers[1]
        self.second_api = rest.Client(node.folder / neutron.API_SOCKET)
        self.second_servers = self._servers_on(node, self.second_api)
        waiting.together(
            super()._start_servers,
            *(
                self.second_servers[name].start
                for name in ("api", "rpc", "periodic")
            ),
        )


def _has_joined(node: nodes.Node, socket: str, schema: str) -> bool:
    argv = ("ovsdb-client", "--timeout=2", "wait", f"unix:{socket}", schema)
    return not node.run(*argv, "connected", check=False).returncode
