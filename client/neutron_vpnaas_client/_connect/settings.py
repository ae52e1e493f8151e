"""The settings that the far end needs, from fields that every cloud has."""

from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client._connect import router
from neutron_vpnaas_client._connect.plan import Parts
from neutron_vpnaas_client._rest import Resource

_OF_TUNNEL = (
    *("peer_address", "peer_id", "local_inside_address"),
    *("peer_inside_address", "psk"),
)


def describe(cloud: _rest.Client, parts: Parts, keys: list[str]) -> Resource:
    """Show the tunnels' keys as given, and no others."""
    row = parts.connection
    address = router.public_address(parts.service, row["peer_address"])
    subnets = cloud.list("subnets", id=parts.local["endpoints"])
    shown = {
        "id": row["id"],
        "name": row["name"],
        "route_mode": row.get("route_mode"),
        "local_address": address,
        "local_id": row["local_id"] or address,
        "local_cidrs": ", ".join(sorted(each["cidr"] for each in subnets)),
        "peer_cidrs": ", ".join(parts.peer["endpoints"]),
        "ike_version": parts.ike["ike_version"],
        **_policy("ike", parts.ike),
        **_policy("ipsec", parts.ipsec),
        "ppk_id": row.get("ppk_id"),
    }
    if bgp := row.get("bgp"):
        shown |= {name: bgp[name] for name in ("local_asn", "peer_asn")}
    tunnels = row.get("tunnels") or [row]
    for index, tunnel in enumerate(tunnels):
        values = tunnel | {"psk": keys[index] if keys else None}
        prefix = f"tunnel{index + 1}_" if len(tunnels) > 1 else ""
        shown |= {prefix + name: values.get(name) for name in _OF_TUNNEL}
    return {name: value for name, value in shown.items() if value}


def _policy(prefix: str, policy: Resource) -> Resource:
    fields = (*_options.PROPOSAL_FIELDS, "additional_key_exchange")
    words = filter(None, map(policy.get, fields))
    return {
        f"{prefix}_algorithms": ", ".join(words),
        f"{prefix}_lifetime": policy["lifetime"]["value"],
    }
