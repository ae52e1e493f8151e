"""The networks, routers and VPN resources that every test starts with."""

import dataclasses
import ipaddress

SERVICES = "vpn/vpnservices"
IKE_POLICIES = "vpn/ikepolicies"
IPSEC_POLICIES = "vpn/ipsecpolicies"
GROUPS = "vpn/endpoint-groups"
CERTIFICATES = "vpn/certificates"
CONNECTIONS = "vpn/ipsec-site-connections"


@dataclasses.dataclass
class Site:
    router: dict
    # Each is on a network of its own.
    subnets: list[dict]

    @property
    def router_id(self):
        return self.router["id"]


@dataclasses.dataclass
class Home(Site):
    """A router with two IPv4 subnets and an IPv6 one, and its VPN objects."""

    service: dict
    # This one is of the older kind, and names the router's second subnet.
    subnet_service: dict
    ike: dict
    ipsec: dict
    local: dict
    peer: dict


def add_subnet(api, cidr, network_id=None):
    return api.create(
        "subnets",
        network_id=network_id or api.create("networks")["id"],
        cidr=cidr,
        ip_version=ipaddress.ip_network(cidr).version,
        enable_dhcp=False,
    )


def attach(api, router_id, **interface):
    api.call("PUT", f"routers/{router_id}/add_router_interface", interface)


def detach(api, router_id, **interface):
    api.call("PUT", f"routers/{router_id}/remove_router_interface", interface)


def build_public_network(admin):
    network = admin.create("networks", **{"router:external": True})
    for cidr in ("172.24.4.0/24", "2001:db8::/64"):
        add_subnet(admin, cidr, network["id"])
    return admin.show("networks", network["id"])


def build(api, public_network, cidrs, **router_fields):
    gateway = {"network_id": public_network["id"]}
    router = api.create(
        "routers", external_gateway_info=gateway, **router_fields
    )
    subnets = [add_subnet(api, cidr) for cidr in cidrs]
    for subnet in subnets:
        attach(api, router["id"], subnet_id=subnet["id"])
    return Site(router, subnets)


def build_home(api, public_network):
    cidrs = ["10.1.0.0/24", "10.1.1.0/24", "fd00:1::/64"]
    site = build(api, public_network, cidrs)
    first, second, _ = (subnet["id"] for subnet in site.subnets)
    return Home(
        site.router,
        site.subnets,
        api.create(SERVICES, router_id=site.router_id),
        api.create(SERVICES, router_id=site.router_id, subnet_id=second),
        api.create(IKE_POLICIES),
        api.create(IPSEC_POLICIES),
        api.create(GROUPS, type="subnet", endpoints=[first]),
        api.create(GROUPS, type="cidr", endpoints=["10.2.0.0/24"]),
    )
