"""One OVN agent with a thousand routers, and stand-ins for what is around it.

Two cores cannot build that many through Neutron and OVN. The agent, privsep,
the namespaces, the daemons, RabbitMQ and the OVSDB servers are real. Each of a
namespace's ports is a veth without ARP, so nothing is flooded.
"""

from collections.abc import Iterator
import dataclasses
import json
from typing import Any
import uuid

from tools.lab import broker
from tools.lab import cloud
from tools.lab import fabric
from tools.lab import farend
from tools.lab import hosts
from tools.lab import lab
from tools.lab import neutron
from tools.lab import nodes
from tools.lab import ovn
from tools.lab import ovs
from tools.lab import services
from tools.lab import spec
from tools.lab import venvs

LOCAL_CIDRS, PEER_CIDRS = "10.64.0.0/10", "10.128.0.0/10"
_GUEST = f"{venvs.SOURCE}/tools/lab/guest"
_PUBLIC = "198.18.0.0/15"
_PER_NETWORK = 250
# The chassis forwards between the far end and the routers' public addresses.
_UPLINK = "172.24.4.100"
# This namespace has a VM's address behind each router.
_TENANTS = "tenants"
_TRANSIT_ADDRESSES = "169.254.0.1", "169.254.0.2"


@dataclasses.dataclass(frozen=True)
class Router:
    number: int

    def id_of(self, what: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{what}{self.number}"))

    def local(self, host: int) -> str:
        return f"10.{64 + self.number // 256}.{self.number % 256}.{host}"

    def peer(self, host: int) -> str:
        return f"10.{128 + self.number // 256}.{self.number % 256}.{host}"

    def public(self, host: int | None = None) -> str:
        network, index = divmod(self.number, _PER_NETWORK)
        return f"198.18.{network}.{index + 2 if host is None else host}"

    @property
    def mac(self) -> str:
        return "fa:16:3e:00:" + self.number.to_bytes(2).hex(":")

    def wiring(self) -> dict[str, Any]:
        def port(side: str, address: str) -> dict[str, Any]:
            return {
                "id": self.id_of(side),
                "mac_address": self.mac,
                "fixed_ips": [{"subnet_id": side, "ip_address": address}],
            }

        subnet = {"cidr": f"{self.public(0)}/24", "gateway_ip": self.public(1)}
        return {
            "gw_port": port("vg", self.public()),
            "transit_port": port("vr", _TRANSIT_ADDRESSES[1]),
            "transit_gateway_ip": _TRANSIT_ADDRESSES[0],
            "external_network": {"mtu": 1500},
            "subnets": {"vg": subnet},
        }

    def service(self, peer: str, key: str) -> dict[str, Any]:
        """Give a service and its connection, with the API's defaults."""

        def row(kind: str, **fields: object) -> dict[str, object]:
            common = {"project_id": self.id_of("project"), "description": ""}
            return {"id": self.id_of(kind), "name": kind, **common, **fields}

        state = {"status": "PENDING_CREATE", "admin_state_up": True}
        policy = {"auth_algorithm": "sha256", "pfs": "group14"}
        policy |= {"encryption_algorithm": "aes-256"}
        lifetime = {"lifetime_units": "seconds", "lifetime_value": 3600}
        ike = {"ike_version": "v2", "phase1_negotiation_mode": "main"}
        esp = {"transform_protocol": "esp", "encapsulation_mode": "tunnel"}
        connection = row(
            "connection",
            **state,
            **{"status_reason": None, "status_detail": None, "strict": True},
            **{"route_mode": "static", "auth_mode": "psk", "psk": key},
            **{"mtu": 1500, "initiator": "bi-directional"},
            **{"dpd_action": "hold", "dpd_interval": 30, "dpd_timeout": 120},
            **{"external_ip": self.public(), "local_id": ""},
            **{"peer_address": peer, "peer_id": peer, "local_ip_vers": 4},
            local_cidrs=[f"{self.local(0)}/24"],
            peer_cidrs=[f"{self.peer(0)}/24"],
            vpnservice_id=self.id_of("service"),
            ikepolicy=row("ikepolicy", **policy, **lifetime, **ike),
            ipsecpolicy=row("ipsecpolicy", **policy, **lifetime, **esp),
        )
        return row(
            "service",
            **state,
            router_id=self.id_of("router"),
            external_v4_ip=self.public(),
            external_v6_ip=None,
            ipsec_site_connections=[connection],
        )

    def cables(self) -> Iterator[str]:
        """Give the `ip` commands that make its ports, as the switch would."""
        link = f"address {self.mac} arp off"
        for side, end in (("vg", ""), ("vr", f"netns {_TENANTS}")):
            port = (side + self.id_of(side))[:14]
            yield (
                f"link add {port} {link} type veth "
                f"peer name to-{side}{self.number} {link} {end}"
            )
        yield f"link set to-vg{self.number} up"
        yield f"route add {self.public()} dev to-vg{self.number}"

    def vm_routes(self) -> Iterator[str]:
        yield f"link set to-vr{self.number} up"
        yield f"address add {self.local(2)} dev lo"
        yield (
            f"route add {self.peer(0)}/24 dev to-vr{self.number} "
            f"src {self.local(2)}"
        )


@dataclasses.dataclass(frozen=True)
class Spec(spec.Spec):
    routers: int = 1000


class Cloud(cloud.Cloud):
    """It has no API. `tell` speaks to the stand-in server."""

    far: farend.FarEnd
    agent: neutron.Process
    tenants: hosts.Host

    def __init__(self, owner: lab.Lab, description: Spec) -> None:
        super().__init__(owner, description)
        self.routers = list(map(Router, range(description.routers)))

    def boot(self) -> "Cloud":
        cloud.install(self.spec.agents)
        self.fabric = fabric.Fabric(self.lab)
        self._add_controllers()
        self._start_broker()
        ovn.start_databases(self.controller)
        node = self.lab.add_node("chassis", self.spec.agents)
        self._start_switch(node)
        self._lay_cables(node)
        neutron.install_files(node, self.spec.agents)
        neutron.add_user(node, self.spec.agents)
        self.agent = neutron.agent(
            node,
            "agent",
            "neutron-ovn-vpn-agent",
            spec.agent_options(self.spec),
            lambda: self.broker.has_consumer(f"ipsec_agent.{node.name}"),
        )
        return self

    def serve(self, key: str) -> None:
        rows = [
            (each.service(self.far.address, key), each.wiring())
            for each in self.routers
        ]
        self.controller.write("/run/routers.json", json.dumps(rows))
        self._server = self.controller.spawn(
            *("python3", "-Wignore", f"{_GUEST}/stand_in_server.py"),
            *(broker.TRANSPORT_URL, self.agent.node.name, "/run/routers.json"),
        )

    def tell(self, line: str) -> int:
        """Give the number of ACTIVE connections."""
        assert self._server.stdout
        print(line, file=self._server.stdin, flush=True)
        return int(self._server.stdout.readline())

    def _start_switch(self, node: nodes.Node) -> None:
        ids = ovn.identity(node.name, "198.51.100.11")
        self.fabric.plug(node, fabric.MANAGEMENT, "192.0.2.11/24")
        ovs.start_database(node, ids)
        node.run("ovs-vsctl", "--no-wait", "add-br", "br-int")
        argv = ["python3", f"{_GUEST}/stand_in_switch.py", ovs.SOCKET]
        services.Service(node, "switch", argv).start()
        name = ids["system-id"]
        self.controller.run(
            *("ovn-sbctl", "init", "--", "chassis-add", name, "geneve"),
            *(ids["ovn-encap-ip"], "--", "set", "Chassis", name),
            *(f"hostname={node.name}", "--", "create", "Chassis_Private"),
            f"name={name}",
        )

    def _lay_cables(self, node: nodes.Node) -> None:
        self.far = farend.FarEnd(self, [])
        self.fabric.plug(node, fabric.EXTERNAL, f"{_UPLINK}/22")
        node.run("sysctl", "net.ipv4.ip_forward=1")
        node.run("ip", "netns", "add", _TENANTS)
        allow_pings = "net.ipv4.ping_group_range=0 0"
        node.run("sysctl", allow_pings, netns=_TENANTS)
        self.tenants = hosts.Host(node, _TENANTS, "", self.routers[0].local(2))
        cables = [line for each in self.routers for line in each.cables()]
        _batch(node, cables)
        routes = [line for each in self.routers for line in each.vm_routes()]
        _batch(node, ["link set lo up", *routes], _TENANTS)
        _batch(
            self.far.node,
            [f"route add {_PUBLIC} via {_UPLINK}"]
            + [f"address add {each.peer(1)} dev lo" for each in self.routers],
        )
        # It misses most of the events when so many addresses come at once.
        self.far.charon.restart()


def _batch(
    node: nodes.Node, lines: list[str], netns: str | None = None
) -> None:
    node.run("ip", "-batch", "-", input="\n".join(lines), netns=netns)
