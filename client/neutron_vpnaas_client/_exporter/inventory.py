"""Reading all VPNs in pages, with no request that would ask an agent."""

import dataclasses

from neutron_vpnaas_client import _rest
from neutron_vpnaas_client._rest import Resource

_CONNECTION_FIELDS = (
    *("id", "name", "project_id", "vpnservice_id", "admin_state_up"),
    *("status", "status_reason", "status_changed_at", "route_mode"),
    *("peer_address", "tunnels", "local_certificate_id", "peer_ca_id"),
)
_SERVICE_FIELDS = ("id", "router_id", "admin_state_up")
_CERTIFICATE_FIELDS = ("id", "name", "project_id", "expires_at")


@dataclasses.dataclass(frozen=True)
class Inventory:
    connections: list[Resource] = dataclasses.field(repr=False)
    # These two are by id.
    services: dict[str, Resource]
    statistics: dict[str, Resource]
    certificates: list[Resource]
    agents: list[Resource]


def read(cloud: _rest.Client, page_size: int) -> Inventory:
    """Leave out only what the cloud lacks, or the role may not see."""
    aliases = {extension["alias"] for extension in cloud.list("extensions")}
    if "vpnaas" not in aliases:
        cloud.require("vpnaas")

    def rows(alias: str, path: str, *fields: str) -> list[Resource]:
        if alias not in aliases:
            return []
        return list(cloud.list(path, fields=fields, limit=page_size))

    return Inventory(
        rows("vpnaas", _rest.CONNECTIONS, *_CONNECTION_FIELDS),
        _by_id(rows("vpnaas", _rest.SERVICES, *_SERVICE_FIELDS)),
        _by_id(rows("vpn-statistics", _rest.STATISTICS)),
        rows("vpn-certificates", _rest.CERTIFICATES, *_CERTIFICATE_FIELDS),
        _agents(cloud) if "vpn-agent-registrations" in aliases else [],
    )


def _agents(cloud: _rest.Client) -> list[Resource]:
    try:
        return list(cloud.list(_rest.AGENTS))
    except _rest.Refused as error:
        # A project's reader may not see agents.
        if error.status == 403:
            return []
        raise


def _by_id(rows: list[Resource]) -> dict[str, Resource]:
    return {row["id"]: row for row in rows}
