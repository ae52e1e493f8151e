"""Peers that are given as DNS names, or as %any."""

from collections.abc import Collection
from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import vpn as errors
from oslo_config import cfg
from oslo_log import log
import sqlalchemy as sa

from neutron_vpnaas import constants
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.extensions.schema import parsers
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.addresses import resolver
from neutron_vpnaas.server.resources import _change_path

LOG = log.getLogger(__name__)

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
_LOOKUPS_AT_ONCE = 64
# A name that keeps failing is looked up in every eighth run.
_MOST_DOUBLINGS = 3


def columns(peer: str, service: models.VPNService) -> dict[str, str | None]:
    """Give what to store for a peer_address. Call it before a transaction."""
    if parsers.is_address(peer):
        return {"peer_address": peer, "peer_hostname": None}
    if versions := parsers.ANY_PEER.get(peer.lower()):
        usable = [v for v in versions if v in _ip_versions(service)]
        anywhere = "0.0.0.0" if (usable or versions)[0] == 4 else "::"
        return {"peer_address": anywhere, "peer_hostname": peer}
    answers = resolver.resolve([peer], cfg.CONF.vpnaas.peer_dns_timeout)
    address = resolver.pick(answers.get(peer, []), _ip_versions(service))
    if not address:
        raise errors.VPNPeerAddressNotResolved(peer_address=peer)
    return {"peer_address": address, "peer_hostname": peer}


class Backoff:
    """The runs that each name sits out after it has failed to resolve."""

    def __init__(self) -> None:
        self._failures: dict[str, int] = {}
        self._runs_to_skip: dict[str, int] = {}

    def due(self, names: Collection[str]) -> list[str]:
        """Start a run, and give the names to look up in it."""
        self._failures = {
            n: k for n, k in self._failures.items() if n in names
        }
        skipped = {n: k for n, k in self._runs_to_skip.items() if k}
        self._runs_to_skip = {n: k - 1 for n, k in skipped.items()}
        return sorted(set(names) - skipped.keys())

    def note(self, name: str, has_resolved: bool) -> None:
        failures = self._failures.pop(name, 0)
        if not has_resolved:
            self._failures[name] = min(failures + 1, _MOST_DOUBLINGS)
            self._runs_to_skip[name] = 2**failures - 1


def refresh(
    context: Context,
    configured: providers.Providers,
    backoff: Backoff | None = None,
) -> None:
    """Follow names that have moved. One that fails keeps its address.

    So does a tunnel that is up: a name may give another address at each
    lookup, and each change of address renegotiates the tunnel.
    """
    backoff = backoff or Backoff()
    with db_api.CONTEXT_READER.using(context) as session:
        peers = session.execute(
            sa.select(
                _Connection.id,
                _Connection.peer_hostname,
                _Connection.peer_address,
                _Service.router_id,
                _Service.external_v4_ip,
                _Service.external_v6_ip,
            )
            .join(_Service)
            .where(~_Connection.peer_hostname.startswith("%", autoescape=True))
            .where(_Connection.status != constants.ACTIVE)
        ).all()
    names = backoff.due({peer.peer_hostname for peer in peers})
    for start in range(0, len(names), _LOOKUPS_AT_ONCE):
        batch = set(names[start : start + _LOOKUPS_AT_ONCE])
        answers = resolver.resolve(batch, cfg.CONF.vpnaas.peer_dns_timeout)
        for name in batch:
            backoff.note(name, has_resolved=name in answers)
        for peer in peers:
            if peer.peer_hostname in batch:
                _follow(context, configured, peer, answers)


@retried
def _follow(
    context: Context,
    configured: providers.Providers,
    peer: Any,
    answers: dict[str, list[str]],
) -> None:
    name, current = peer.peer_hostname, peer.peer_address
    versions = _ip_versions(peer)
    address = resolver.pick(answers.get(name, []), versions, current)
    if address == current:
        return
    if not address or resolver.ip_version(address) not in versions:
        LOG.warning(
            "Router %s: peer %r has no usable address, keeping %s",
            peer.router_id,
            name,
            current,
        )
        return
    routers = [peer.router_id]
    with (
        _change_path.change(context, configured, routers=routers) as change,
        change.writing(may_refuse=False),
    ):
        # A user or another server may have changed it during the lookup.
        result: Any = change.session.execute(
            sa.update(_Connection)
            .filter_by(id=peer.id, peer_hostname=name, peer_address=current)
            .where(_Connection.status != constants.ACTIVE)
            .values(peer_address=address)
        )
    if result.rowcount:
        LOG.info("Router %s: peer %r is now %s", peer.router_id, name, address)


def _ip_versions(service: Any) -> list[int]:
    return [v for v in (4, 6) if getattr(service, f"external_v{v}_ip")]
