"""Connections as the server sends them, each with addresses of its own."""

KEY = "the bed's key"
GATEWAY = {4: "172.24.4.20", 6: "2001:db8:e::20"}
NEXT_HOP = {4: "172.24.4.10", 6: "2001:db8:e::10"}
LOCAL_CIDRS = {4: ["10.1.0.0/24", "10.1.1.0/24"], 6: ["fd00:1::/64"]}

_POLICY = {
    "auth_algorithm": "sha256",
    "encryption_algorithm": "aes-256",
    "pfs": "group14",
    "lifetime_value": 3600,
}


def connection(slot=0, inner=4, outer=4, subnets=1, ike=(), ipsec=(), **more):
    """The far end gets an address and subnets for each slot, up to 150."""
    peer = {4: "172.24.4.", 6: "2001:db8:e::"}[outer] + str(100 + slot)
    peer_cidrs = {
        4: [f"10.{8 + number}.{slot}.0/24" for number in range(subnets)],
        6: [f"fd00:9:{slot + 1}::/64"],
    }[inner]
    if dict(ipsec).get("encapsulation_mode") == "transport":
        peer_cidrs = [f"{peer}/32"]
    return {
        "id": f"slot-{slot}",
        "name": "",
        "status": "PENDING_CREATE",
        "admin_state_up": True,
        "strict": True,
        "initiator": "bi-directional",
        "external_ip": GATEWAY[outer],
        "local_id": "",
        "local_cidrs": LOCAL_CIDRS[inner][:subnets],
        "peer_address": peer,
        "peer_id": peer,
        "peer_cidrs": peer_cidrs,
        "psk": KEY,
        "mtu": 1500,
        "dpd_action": "hold",
        "dpd_interval": 30,
        "dpd_timeout": 120,
        "ikepolicy": _POLICY
        | {"ike_version": "v2", "phase1_negotiation_mode": "main"}
        | dict(ike),
        "ipsecpolicy": _POLICY
        | {"transform_protocol": "esp", "encapsulation_mode": "tunnel"}
        | dict(ipsec),
    } | more


def behind_nat(row):
    """The far end then knows itself only by a private address."""
    private = row["peer_address"].replace("172.24.4.", "192.168.9.")
    return row | {"peer_id": private, "private_address": private}


def to_peer_of(first, row):
    return row | {name: first[name] for name in ("peer_address", "peer_id")}


def service(router_id, *connections):
    return {
        "id": "service",
        "router_id": router_id,
        "status": "PENDING_CREATE",
        "admin_state_up": True,
        "external_v4_ip": GATEWAY[4],
        "external_v6_ip": GATEWAY[6],
        "ipsec_site_connections": list(connections),
    }


def host_in(cidr):
    """The address of the one host in a subnet."""
    return cidr.partition("/")[0].removesuffix("0") + "5"
