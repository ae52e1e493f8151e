"""Letting tunnel traffic past a router's NAT and address-scope rules.

The rules live in Neutron's own iptables managers, which rewrite the kernel's
tables from memory. So they are put there before a manager first writes.
"""

from collections.abc import Callable
from collections.abc import Iterator
import functools
import logging
from typing import Any

from neutron.common import coordination

from neutron_vpnaas import constants
from neutron_vpnaas.agent.l3 import _router_info

LOG = logging.getLogger(__name__)

RouterInfo = Any

# Matches are spelt as iptables-save prints them, since the manager compares
# text. IKE is exempt because SNAT would give it a random source port, which
# many peers refuse.
_IKE = "-p udp -m addrtype --src-type LOCAL -m multiport --sports 500,4500"
_KERNEL = ("-m policy --dir in --pol ipsec", "-m policy --dir out --pol ipsec")
_USERSPACE = tuple(
    f"{option} {constants.USERSPACE_ESP_DEVICE}" for option in ("-i", "-o")
)


class Exemptions:
    def __init__(
        self, is_wanted: Callable[[str], bool], userspace_esp: bool
    ) -> None:
        self._is_wanted = is_wanted
        self._inbound, self._outbound = (
            _USERSPACE if userspace_esp else _KERNEL
        )

    @coordination.synchronized("router-lock-ns-{router.ns_name}")
    def prepare(self, router: RouterInfo) -> None:
        """Update the rules in memory, for Neutron to write with the router."""
        self._update(router)
        plug = router.external_gateway_added
        if is_distributed(router) and not hasattr(plug, "exempts_vpn"):
            # external_gateway_added() makes a new manager for the snat
            # namespace, and no hook comes before that manager's first write.
            @functools.wraps(plug)
            def plug_and_exempt(*args: Any, **kwargs: Any) -> None:
                plug(*args, **kwargs)
                try:
                    self._update(router)
                except Exception:
                    LOG.exception(
                        "Router %s: cannot add its NAT exemptions",
                        router.router_id,
                    )

            plug_and_exempt.exempts_vpn = True  # type: ignore[attr-defined]
            router.external_gateway_added = plug_and_exempt

    @coordination.synchronized("router-lock-ns-{router.ns_name}")
    def apply(self, router: RouterInfo) -> None:
        """Write the rules now. Neutron must have finished with the router."""
        self._update(router)
        if manager := _manager(router):
            manager.apply()

    def _update(self, router: RouterInfo) -> None:
        manager = _manager(router)
        if manager is None:
            return
        wanted = self._is_wanted(router.router_id)
        for table, chain, rule in self._rules(manager):
            # Neutron empties these chains at each update, but spares a rule
            # that names the chain in full. A rule in a built-in chain would
            # bypass the tenant's firewall, and would stay behind when the
            # agent restarts.
            chain = f"{manager.wrap_name}-{chain}"
            present = any(
                (each.chain, each.rule) == (chain, rule)
                for each in table.rules
            )
            if wanted and not present:
                table.add_rule(chain, rule, wrap=False, top=True)
            elif present and not wanted:
                table.remove_rule(chain, rule, wrap=False, top=True)
                # remove_rule() also queues a deletion, which would drop the
                # rule if we added it again before the next apply().
                table.remove_rules.pop()

    def _rules(self, manager: Any) -> Iterator[tuple[Any, str, str]]:
        for match in (self._outbound, _IKE):
            yield manager.ipv4["nat"], "POSTROUTING", f"{match} -j ACCEPT"
        for tables in (manager.ipv4, manager.ipv6):
            for match in (self._inbound, self._outbound):
                yield tables["filter"], "scope", f"{match} -j RETURN"


def is_distributed(router: RouterInfo) -> bool:
    return _router_info.is_distributed(router)


def _manager(router: RouterInfo) -> Any:
    if is_distributed(router):
        return getattr(router, "snat_iptables_manager", None)
    return router.iptables_manager
