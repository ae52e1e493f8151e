"""The settings that the far end needs, from fields that every cloud has."""

from collections.abc import Container
from collections.abc import Sequence

from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client._connect import router
from neutron_vpnaas_client._connect.plan import Parts
from neutron_vpnaas_client._rest import Resource

_OF_TUNNEL = (
    *("peer_address", "peer_id"),
    *("local_inside_address", "peer_inside_address"),
)


def describe(cloud: _rest.Client, parts: Parts) -> Resource:
    """Give all but the keys."""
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
    return _without_blanks(shown | _of_each_tunnel(row, _OF_TUNNEL))


def keys(row: Resource, generated: Container[str]) -> Resource:
    """Give the keys that the command has made. The user has the others."""
    shown = _of_each_tunnel(row, ["psk"]) if "psk" in generated else {}
    shown["ppk"] = row.get("ppk") if "ppk" in generated else None
    return _without_blanks(shown)


def _of_each_tunnel(row: Resource, fields: Sequence[str]) -> Resource:
    tunnels = row.get("tunnels") or [row]
    return {
        f"tunnel{number}_{name}" if len(tunnels) > 1 else name: tunnel.get(
            name
        )
        for number, tunnel in enumerate(tunnels, 1)
        for name in fields
    }


def _without_blanks(shown: Resource) -> Resource:
    return {name: value for name, value in shown.items() if value}


def _policy(prefix: str, policy: Resource) -> Resource:
    fields = (*_options.PROPOSAL_FIELDS, "additional_key_exchange")
    words = filter(None, map(policy.get, fields))
    return {
        f"{prefix}_algorithms": ", ".join(words),
        f"{prefix}_lifetime": policy["lifetime"]["value"],
    }
