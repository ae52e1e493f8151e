"""Where the names of earlier releases are now.

The package itself never uses an old name. `install` makes Python's import
system serve them to other programs. A thing whose shape has changed leads to
an adapter in `_released`. Paths in the tables are within this package.
"""

from collections.abc import Sequence
import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from typing import Any

_PACKAGE = f"{__package__}."
_VICI = "agent.daemons.strongswan.vici"

# The new path of each module that has moved.
MODULES = {
    "agent.daemons.charon": "agent.daemons.strongswan.vici.charon",
    "agent.daemons.charon_events": (
        "agent.daemons.strongswan.vici.charon_events"
    ),
    "agent.daemons.charon_log": "agent.daemons.strongswan.charon_log",
    "agent.daemons.charon_settings": (
        "agent.daemons.strongswan.charon_settings"
    ),
    "agent.daemons.conf_daemon": "agent.daemons.files.conf_daemon",
    "agent.daemons.conf_dialler": "agent.daemons.initiation",
    "agent.daemons.conf_record": "agent.daemons.files.conf_record",
    "agent.daemons.journal": "agent.daemons.ike_events",
    "agent.daemons.keys": "ike.keys",
    "agent.daemons.logwatch": "agent.daemons.files.logwatch",
    "agent.daemons.pluto_log": "agent.daemons.libreswan.pluto_log",
    "agent.daemons.pluto_status": "agent.daemons.libreswan.pluto_status",
    "agent.daemons.starter": "agent.daemons.strongswan.stroke.starter",
    "agent.daemons.starter_status": (
        "agent.daemons.strongswan.stroke.starter_status"
    ),
    "agent.daemons.strongswan_config": (
        "agent.daemons.strongswan.vici.strongswan_config"
    ),
    "agent.daemons.strongswan_dialler": (
        "agent.daemons.strongswan.vici.initiator"
    ),
    "agent.daemons.strongswan_dpd": (
        "agent.daemons.strongswan.vici.strongswan_dpd"
    ),
    "agent.daemons.strongswan_sas": "agent.daemons.strongswan.strongswan_sas",
    "agent.daemons.templating": "agent.daemons.files.templating",
    "agent.daemons.wrapper": "agent.daemons.strongswan.stroke.wrapper",
    "agent.fetcher": "agent.loop.fetcher",
    "agent.inquiries": "agent.diagnostics",
    "agent.readings": "agent.status.readings",
    "agent.reconciler": "agent.loop.reconciler",
    "agent.reporter": "agent.status.reporter",
    "agent.sites": "agent",
    "agent.sites.exemptions": "agent.l3.nat_exemptions",
    "agent.sites.flows": "agent.flows",
    "agent.sites.router": "agent.l3.namespace",
    "agent.sites.switch": "agent.ovn.switch",
    "agent.sites.transit": "agent.ovn.namespace",
    "agent.statusbook": "agent.status.tracker",
    "agent.workqueue": "agent.loop.workqueue",
    "dialects": "ike",
    "dialects.ipsec_conf": "ike.ipsec_conf",
    "dialects.libreswan": "ike.libreswan",
    "dialects.strongswan": "ike.strongswan",
    "privileged.guard": "privileged.leak_filter",
    "reasons": "model.reasons",
    "server.changes": "server.resources.changes",
    "server.connections": "server.resources.connections",
    "server.crypto_policies": "server.resources.policies",
    "server.groups": "server.resources.groups",
    "server.inquiries": "server.diagnostics.actions",
    "server.notifier": "server.desired.notifier",
    "server.outages": "server.status.control_plane",
    "server.ovn.claims": "server.ovn.gateway.lease",
    "server.ovn.failover": "server.ovn.hosts.failover",
    "server.ovn.hosting": "server.ovn.hosts.ports",
    "server.ovn.ipv6_link": "server.ovn.gateway.ipv6_link",
    "server.ovn.liveness": "server.ovn.hosts.liveness",
    "server.ovn.moves": "server.ovn.hosts.moves",
    "server.ovn.operations": "server.ovn.hosts.operations",
    "server.ovn.placement": "server.ovn.hosts.placement",
    "server.ovn.routes": "server.ovn.gateway.routes",
    "server.ovn.scheduler": "server.ovn.hosts.scheduler",
    "server.ovn.transit": "server.ovn.gateway.transit",
    "server.ovn.verdicts": "server.ovn.hosts.dead_agents",
    "server.peer_config": "server.diagnostics.peer_config",
    "server.peer_names": "server.addresses.peer_names",
    "server.public_addresses": "server.addresses.public_addresses",
    "server.reading": "server.resources.reading",
    "server.replies": "server.desired.replies",
    "server.resolver": "server.addresses.resolver",
    "server.services": "server.resources.services",
    "server.status_log": "server.status.store",
    "server.summary": "server.resources.summary",
    "server.unserved": "server.status.agent_down",
    "server.validation": "server.resources.validation",
    "server.views": "server.resources.views",
    "support": "ike.limits",
}

# By old module, the names that its new path lacks or uses for something else.
NAMES: dict[str, dict[str, str]] = {
    "agent.daemons.journal": {"Journal": "agent.daemons.ike_events:EventLog"},
    "agent.daemons.conf_dialler": {
        "Dialler": "agent.daemons.initiation:Initiator"
    },
    "agent.daemons.conf_daemon": {"ConfDaemon": "_released:ConfDaemon"},
    "agent.daemons.strongswan_config": {
        "Plan": "_released:Plan",
        "Tunnel": f"{_VICI}.strongswan_config:Rendered",
        "plan": "_released:plan",
    },
    "agent.daemons.strongswan_dialler": {"Dialler": "_released:Dialler"},
    "agent.daemons.strongswan_dpd": {"Probes": "_released:Probes"},
    "agent.backoff": {"MAX_DIAL_DELAY": "agent.backoff:MAX_INITIATION_DELAY"},
    "agent.fetcher": {"Fetcher": "_released:Fetcher"},
    "agent.reconciler": {"Reconciler": "_released:Reconciler"},
    "agent.protocols": {"Site": "agent._site:Site"},
    "agent.sites.router": {"RouterSite": "_released:RouterSite"},
    "agent.sites.transit": {"TransitSite": "_released:TransitSite"},
    "agent.reporter": {"Reporter": "_released:Reporter"},
    "agent.statusbook": {"StatusBook": "agent.status.tracker:StatusTracker"},
    "constants": {"INQUIRY_TOPIC": "constants:DIAGNOSTICS_TOPIC"},
    "db.hosting": {
        "Tunnel": "db.hosting:StoredConnection",
        "contents": "db._contents:read",
        "tunnels": "db.hosting:connections",
        "tunnels_of_router": "db.hosting:connections_of_router",
    },
    "model": {
        name: f"_released:{name}"
        for name in ("Connection", "End", "IkePolicy", "IpsecPolicy")
    },
    "privileged.guard": {
        old: f"privileged.leak_filter:{new}"
        for old, new in (
            ("lower", "remove"),
            ("raise_on_distributed_router", "write_on_distributed_router"),
            ("raise_on_router", "write_on_gateway"),
            ("raise_on_transit", "write_on_transit"),
        )
    },
    "wire": {"read_routers": "_released:read_routers"},
    "server.inquiries": {
        "Inquiries": "server.diagnostics.actions:Diagnostics"
    },
    "server.ovn.verdicts": {
        "Judge": "server.ovn.hosts.dead_agents:DeadAgentTracker",
        "Verdict": "server.ovn.hosts.dead_agents:DeadAgents",
    },
    "agent.ovn.heartbeat": {"Heartbeat": "_released:Heartbeat"},
    "agent.daemons.libreswan": {
        "Libreswan": "agent.daemons.libreswan.backend:Libreswan",
    },
    "agent.daemons.strongswan": {
        "LOG": f"{_VICI}._control:LOG",
        "StrongSwan": "_released:StrongSwan",
    },
    "agent.l3": {
        name: f"agent.l3.extension:{name}"
        for name in ("Data", "LOG", "REMOVAL_TIMEOUT", "VpnExtension")
    },
    "server.services": {"notify_after": "_released:notify_after"},
    "server.status": {
        name: f"server.status.rules:{name}"
        for name in (
            *("Changes", "LOG", "after_reply", "after_report"),
            *("by_service", "without_agent"),
        )
    },
}

# By today's module and class, the members that were renamed or removed. A
# value is the new name, or an adapter that computes an attribute.
MEMBERS: dict[str, dict[str, dict[str, str]]] = {
    "agent.daemons.ike_events": {
        "Step": {"PEER_CALLS": "PEER_INITIATES", "WE_CALL": "WE_INITIATE"}
    },
    "agent.daemons.initiation": {
        "Initiator": {"should_dial": "should_initiate"}
    },
    "agent.daemons.strongswan.strongswan_sas": {
        "IkeSa": {"dialling": "initiating"}
    },
    f"{_VICI}.strongswan_config": {"Plan": {"tunnels": "rendered"}},
    "model.connection": {
        "Ike": {"proposal": "_released:first_proposal"},
        "Ipsec": {
            "algorithms": "_released:first_algorithms",
            "proposal": "_released:first_proposal",
        },
        "SiteConnection": {
            name: f"_released:connection_{name}"
            for name in ("local", "payload", "peer", "psk")
        },
    },
    "server.ovn.hosts.dead_agents": {"DeadAgentTracker": {"judge": "update"}},
    "server.plugin": {"VpnPlugin": {"inquiries": "diagnostics"}},
}

_OLD_PACKAGES = ("agent.sites", "dialects")


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self,
        name: str,
        path: Sequence[str] | None,
        target: types.ModuleType | None = None,
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith(_PACKAGE):
            return None
        key = name.removeprefix(_PACKAGE)
        if key in MODULES:
            return importlib.machinery.ModuleSpec(
                name, _OldPathLoader(), is_package=key in _OLD_PACKAGES
            )
        if key not in NAMES and key not in MEMBERS:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _ExtendingLoader(name, spec.origin)
        return spec


class _OldPathLoader(importlib.abc.Loader):
    def exec_module(self, module: types.ModuleType) -> None:
        key = module.__name__.removeprefix(_PACKAGE)
        new = importlib.import_module(_PACKAGE + MODULES[key])
        if key in NAMES:
            _serve_old_names(module, new)
        elif key not in _OLD_PACKAGES:
            sys.modules[module.__name__] = new


class _ExtendingLoader(importlib.machinery.SourceFileLoader):
    """Loads one of today's modules, and gives it its old names."""

    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        key = module.__name__.removeprefix(_PACKAGE)
        if key in NAMES:
            _serve_old_names(module, None)
        for class_name, members in MEMBERS.get(key, {}).items():
            owner = getattr(module, class_name)
            for old, new in members.items():
                setattr(owner, old, _member(owner, new))


def _serve_old_names(
    module: types.ModuleType, new: types.ModuleType | None
) -> None:
    names = NAMES[module.__name__.removeprefix(_PACKAGE)]

    def find(name: str) -> Any:
        if name in names:
            return _resolve(names[name])
        if new is None:
            raise AttributeError(f"{module.__name__} has no {name!r}")
        return getattr(new, name)

    vars(module)["__getattr__"] = find


def _member(owner: type, new: str) -> Any:
    if ":" in new:
        return property(lambda instance: _resolve(new)(instance))
    if hasattr(owner, new):
        return getattr(owner, new)
    return property(lambda instance: getattr(instance, new))


def _resolve(place: str) -> Any:
    path, _, name = place.partition(":")
    return getattr(importlib.import_module(_PACKAGE + path), name)
