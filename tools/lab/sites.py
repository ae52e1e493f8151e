"""A site: a router with a gateway, its subnets, and a "VM" in each."""

from collections.abc import Iterable
import dataclasses
import ipaddress

from tools.lab import cloud
from tools.lab import hosts
from tools.lab import rest

_PLUG = """
sysctl -qw "net.ipv6.conf.$1.disable_ipv6=1"
ip link set dev "$1" arp off up
ovs-vsctl add-port br-int "$1" -- set interface "$1" \
    external_ids:iface-id="$2" external_ids:attached-mac="$3"
"""


@dataclasses.dataclass
class Site:
    api: rest.Client
    router: rest.Resource
    # Each is on a network of its own.
    subnets: list[rest.Resource] = dataclasses.field(default_factory=list)
    # In the order of the subnets.
    vms: list[hosts.Host] = dataclasses.field(default_factory=list)
    security_group: rest.Resource | None = None
    # With Keystone, this is a token of the administrator.
    admin_token: str = ""

    @property
    def cidrs(self) -> list[str]:
        return [subnet["cidr"] for subnet in self.subnets]

    def add_subnet(self, cidr: str, **fields: object) -> rest.Resource:
        name = f"{self.router['name']}-{len(self.subnets) + 1}"
        subnet = self.api.create(
            "subnets",
            name=name,
            network_id=self.api.create("networks", name=name)["id"],
            cidr=cidr,
            ip_version=ipaddress.ip_network(cidr).version,
            enable_dhcp=False,
            **fields,
        )
        self._change_interface("add", subnet)
        self.subnets.append(subnet)
        return subnet

    def add_vm(
        self, subnet: rest.Resource, chassis: cloud.Chassis
    ) -> hosts.Host:
        """Plug in a host whose security group lets everything in."""
        # Only an administrator may bind a port.
        port = rest.Client(
            self.api.socket_path, token=self.admin_token
        ).create(
            "ports",
            project_id=subnet["project_id"],
            network_id=subnet["network_id"],
            device_owner="compute:lab",
            security_groups=[self._open_group()["id"]],
            **{"binding:host_id": chassis.name},
        )
        address = port["fixed_ips"][0]["ip_address"]
        vm = hosts.Host.create(
            chassis.node,
            f"{address}/{subnet['cidr'].partition('/')[2]}",
            subnet["gateway_ip"],
            self.api.show("networks", subnet["network_id"])["mtu"],
            port["mac_address"],
        )
        chassis.node.shell(_PLUG, vm.port, port["id"], port["mac_address"])
        self.vms.append(vm)
        vm.wait_for_reply(subnet["gateway_ip"])
        return vm

    def delete(self) -> None:
        """Remove all of it. Its VPN resources must have gone first."""
        for vm in self.vms:
            vm.node.run("ovs-vsctl", "del-port", vm.port)
            vm.delete()
        for subnet in self.subnets:
            network = subnet["network_id"]
            for port in self.api.list(
                "ports", network_id=network, device_owner="compute:lab"
            ):
                self.api.delete("ports", port["id"])
            self._change_interface("remove", subnet)
            self.api.delete("networks", network)
        self.api.delete("routers", self.router["id"])
        if self.security_group:
            self.api.delete("security-groups", self.security_group["id"])

    def _change_interface(self, verb: str, subnet: rest.Resource) -> None:
        path = f"routers/{self.router['id']}/{verb}_router_interface"
        self.api.call("PUT", path, {"subnet_id": subnet["id"]})

    def _open_group(self) -> rest.Resource:
        if not self.security_group:
            group = self.api.create("security-groups", name="open")
            rule = {"security_group_id": group["id"], "direction": "ingress"}
            rules = [rule | {"ethertype": kind} for kind in ("IPv4", "IPv6")]
            self.api.call(
                "POST", "security-group-rules", {"security_group_rules": rules}
            )
            self.security_group = group
        return self.security_group


def build(
    on: cloud.Cloud,
    name: str,
    cidrs: Iterable[str],
    chassis: cloud.Chassis | None = None,
    api: rest.Client | None = None,
    **fields: object,
) -> Site:
    """Build a site in the project of `api`, by default the administrator's.

    With `chassis`, each subnet gets a VM there. `fields` are the router's,
    such as `ha` and `distributed`.
    """
    api = api or on.api
    gateway = {"network_id": on.public_network["id"]}
    router = api.create(
        "routers", name=name, external_gateway_info=gateway, **fields
    )
    site = Site(api, router, admin_token=on.api.token)
    for cidr in cidrs:
        subnet = site.add_subnet(cidr)
        if chassis:
            site.add_vm(subnet, chassis)
    return site
