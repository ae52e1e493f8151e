"""Our part of ``neutron-status upgrade check``."""

from collections.abc import Callable
from collections.abc import Iterable

from neutron_lib.db import api as db_api
from neutron_lib.utils import upgrade_checks
from oslo_config import cfg
from oslo_upgradecheck.upgradecheck import Code
from oslo_upgradecheck.upgradecheck import Result

from neutron_vpnaas import _neutron_release
from neutron_vpnaas.db import _path_changes
from neutron_vpnaas.db import audit
from neutron_vpnaas.server import _settings

MAX_LISTED = 100

_PLUGIN_ALIASES = (
    "vpnaas",
    "ovn-vpnaas",
    "neutron.services.vpn.plugin.VPNDriverPlugin",
)


class Checks(upgrade_checks.BaseChecks):
    def get_checks(self) -> list[tuple[str, Callable[[object], Result]]]:
        return [
            ("VPN algorithms", _check_algorithms),
            ("VPN resources", _check_resources),
            ("VPN switch back", _check_switch_back),
            ("VPN traffic paths", _check_paths),
            ("VPN compute nodes", _check_compute_nodes),
            ("VPN RPC workers", _check_rpc_workers),
            ("VPN Neutron release", _check_release),
            ("VPN external network", _check_flooding),
            ("VPN reply queues", _check_reply_queue),
        ]


def _check_algorithms(checker: object) -> Result:
    return _audit(
        audit.weak_policies,
        "Connections use weak algorithms. The upgrade leaves them as they "
        "are; move each to a stronger policy together with its remote "
        "gateway",
    )


def _check_resources(checker: object) -> Result:
    return _audit(
        audit.broken_rows,
        "Some VPN resources are broken. The upgrade keeps them; correct "
        "them, or delete them and create them again",
    )


def _check_switch_back(checker: object) -> Result:
    return _audit(
        audit.beyond_upstream,
        "This matters only for a switch back to neutron-vpnaas 29.0.0, which "
        "cannot run these connections as they are",
    )


def _check_paths(checker: object) -> Result:
    return _audit(
        _path_changes.changed_paths,
        "Traffic between a connection's subnets is now encrypted or dropped, "
        "and other traffic is routed as without a VPN. Under earlier "
        "releases this traffic took another path, so tell its owners",
    )


def _check_compute_nodes(checker: object) -> Result:
    return _audit(
        _path_changes.hosts_without_extension,
        "Distributed routers have VPNs, so compute nodes need the vpnaas "
        "extension too. Without it, VMs with floating IPs or IPv6 send "
        "their VPN traffic in clear. Add it to [agent] extensions of these "
        "L3 agents",
    )


def _check_release(checker: object) -> Result:
    why = _neutron_release.refusal()
    return Result(Code.FAILURE, f"{why}.") if why else Result(Code.SUCCESS)


def _check_flooding(checker: object) -> Result:
    is_ovn = any("ovn" in plugin for plugin in _vpn_plugins())
    return _warning(_settings.flooding() if is_ovn else None)


def _check_reply_queue(checker: object) -> Result:
    return _warning(_settings.shared_reply_queue() if _vpn_plugins() else None)


def _check_rpc_workers(checker: object) -> Result:
    if _vpn_plugins() and cfg.CONF.rpc_workers == 0:
        return Result(
            Code.FAILURE,
            "With rpc_workers = 0 nothing answers the VPN agents, so they "
            "cannot start or change a tunnel. Set it to 1 or more, and run "
            "neutron-rpc-server.",
        )
    return Result(Code.SUCCESS)


def _vpn_plugins() -> list[str]:
    return [
        plugin
        for plugin in cfg.CONF.service_plugins
        if plugin in _PLUGIN_ALIASES or plugin.startswith("neutron_vpnaas.")
    ]


def _warning(harm: str | None) -> Result:
    return Result(Code.WARNING, harm) if harm else Result(Code.SUCCESS)


def _audit(
    find: Callable[[audit.Tables], Iterable[str]], advice: str
) -> Result:
    if not cfg.CONF.database.connection:
        return Result(
            Code.WARNING, "Not checked: [database] connection is not set."
        )
    with db_api.CONTEXT_READER.get_engine().connect() as connection:
        findings = list(find(audit.Tables(connection)))
    if not findings:
        return Result(Code.SUCCESS)
    if len(findings) > MAX_LISTED:
        findings[MAX_LISTED:] = [f"and {len(findings) - MAX_LISTED} more"]
    return Result(Code.WARNING, f"{advice}: {'; '.join(findings)}.")
