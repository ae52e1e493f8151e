"""Peers that are given as DNS names."""

from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import vpn as errors
from oslo_config import cfg
from oslo_log import log
import sqlalchemy as sa

from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.extensions.schema import parsers
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.addresses import resolver
from neutron_vpnaas.server.desired import notifier

LOG = log.getLogger(__name__)

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
_LOOKUPS_AT_ONCE = 64


def columns(peer: str, service: models.VPNService) -> dict[str, str | None]:
    """What to store for a peer_address. Call it outside any transaction."""
    if parsers.is_address(peer):
        return {"peer_address": peer, "peer_hostname": None}
    answers = resolver.resolve([peer], cfg.CONF.vpnaas.peer_dns_timeout)
    address = resolver.pick(answers.get(peer, []), _ip_versions(service))
    if not address:
        raise errors.VPNPeerAddressNotResolved(peer_address=peer)
    return {"peer_address": address, "peer_hostname": peer}


def refresh(context: Context, configured: providers.Providers) -> None:
    """Follow names that have moved. One that fails keeps its address."""
    with db_api.CONTEXT_READER.using(context) as session:
        peers = session.execute(
            sa.select(
                _Connection.id,
                _Connection.peer_hostname,
                _Connection.peer_address,
                _Connection.vpnservice_id,
                _Service.router_id,
                _Service.external_v4_ip,
                _Service.external_v6_ip,
            )
            .join(_Service)
            .where(_Connection.peer_hostname.is_not(None))
        ).all()
    for start in range(0, len(peers), _LOOKUPS_AT_ONCE):
        batch = peers[start : start + _LOOKUPS_AT_ONCE]
        answers = resolver.resolve(
            {peer.peer_hostname for peer in batch},
            cfg.CONF.vpnaas.peer_dns_timeout,
        )
        for peer in batch:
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
    with db_api.CONTEXT_WRITER.using(context) as session:
        # A user or another server may have changed it during the lookup.
        moved = session.execute(
            sa.update(_Connection)
            .filter_by(id=peer.id, peer_hostname=name, peer_address=current)
            .values(peer_address=address)
        ).rowcount
        driver = configured.driver_of(session, peer.vpnservice_id)
    if moved:
        LOG.info("Router %s: peer %r is now %s", peer.router_id, name, address)
        notifier.router_changed(context, driver, peer.router_id)


def _ip_versions(service: Any) -> list[int]:
    return [v for v in (4, 6) if getattr(service, f"external_v{v}_ip")]
