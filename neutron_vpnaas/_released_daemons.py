"""Adapters that give the daemon manager the shapes of earlier releases."""

from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _manager
from neutron_vpnaas.agent.daemons.files import _control as files
from neutron_vpnaas.agent.daemons.files import conf_daemon
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import _control as vici
from neutron_vpnaas.agent.daemons.strongswan.vici import initiator
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_dpd
from neutron_vpnaas.ike import keys
from neutron_vpnaas.ike import strongswan as dialect


class StrongSwan(_manager.Manager):
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf, vici.Backend(conf))


class ConfDaemon(_manager.Manager):
    def __init__(
        self, conf: cfg.ConfigOpts, backend: conf_daemon.Backend
    ) -> None:
        super().__init__(conf, files.Backend(backend))


class Plan(strongswan_config.Plan):
    def __init__(
        self,
        tunnels: tuple[strongswan_config.Rendered, ...],
        refused: Mapping[str, str],
    ) -> None:
        super().__init__(tunnels, refused)


def plan(
    connections: Sequence[model.SiteConnection],
    salt: bytes,
    userspace_esp: bool,
    loaded_children: Collection[str],
) -> Plan:
    rendered, refused = {}, {}
    for each in connections:
        if reason := dialect.refusal(each, userspace_esp):
            refused[each.id] = reason
        else:
            rendered[each.id] = strongswan_config.render(each, salt)
    # Among equals, the earlier in the list wins a clash, as it used to.
    ordered = sorted(
        rendered.values(),
        key=lambda r: not any(c in loaded_children for c in r.children),
    )
    refused |= keys.clashes((r.connection for r in ordered), keys.by_peer)
    wanted = [each for id_, each in rendered.items() if id_ not in refused]
    made = strongswan_config.combine(wanted, loaded_children)
    return Plan(made.rendered, {**refused, **made.refused})


class Dialler(initiator.Initiator):
    def __init__(
        self, tunnel: strongswan_config.Rendered, now: float, jitter: float = 1
    ) -> None:
        super().__init__(tunnel, now, jitter)
        self.tunnel = tunnel


class Probes(strongswan_dpd.Probes):
    def step(
        self,
        tunnels: Sequence[strongswan_config.Rendered],
        sas: Sequence[strongswan_sas.IkeSa],
        now: float,
    ) -> initiator.Step:
        return super().step(tunnels, sas, now)
