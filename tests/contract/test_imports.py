"""Which part of the package may import which."""

import ast
import pathlib
import sys
import unittest

import neutron_vpnaas
from neutron_vpnaas import _moved

ROOT = pathlib.Path(neutron_vpnaas.__file__).parent

# Each part may also import itself, and these.
SHARED = (
    *("_neutron_release", "_source", "conf", "constants"),
    *("ike", "model", "wire"),
)
ALLOWED = {
    "__init__": ("_moved",),
    "_released": ("agent", "db", "privileged", "server"),
    "agent": ("privileged",),
    "agent.daemons": (
        *("agent._failures", "agent.backoff", "agent.protocols"),
        "privileged",
    ),
    "cmd": ("agent", "db"),
    "db": ("exceptions",),
    "extensions": (),
    "privileged": (),
    "scheduler": ("server",),
    "server": ("db", "exceptions", "extensions", "policies"),
    "services": ("agent", "server"),
}

# Within the agent, each imports only those that come after it.
AGENT_ORDER = (
    *("l3", "ovn", "_startup", "drivers", "meditation", "rpc", "diagnostics"),
    "runtime",
    *("loop", "routed", "status", "_leak_filter", "flows", "daemons", "_site"),
    *("_steps", "_failures", "backoff", "protocols"),
)

# Neutron's own modules change between releases, so only these may use them.
NEUTRON_USERS = ("agent.l3", "agent.ovn", "cmd", "db", "extensions", "server")

# Even so, the first of each pair may not import the second.
FORBIDDEN = (
    ("model", tuple(f"neutron_vpnaas.{part}" for part in ("ike", "wire"))),
    ("agent.loop.workqueue", ("neutron_vpnaas",)),
    ("agent.daemons", ("neutron", "neutron_lib")),
    # The privsep daemon would take seconds to start.
    ("privileged", ("neutron", "neutron_lib")),
)

# These decide without effects, and need no OpenStack library to do it.
PURE = (
    "agent._leak_filter",
    "agent.backoff",
    "agent.daemons._clashes",
    "agent.daemons._connection_log",
    "agent.daemons._diagnosis",
    "agent.daemons._identities",
    "agent.daemons._pfs_check",
    "agent.daemons._redial",
    "agent.daemons.ike_events",
    "agent.daemons.initiation",
    "agent.daemons.libreswan.pluto_log",
    "agent.daemons.libreswan.pluto_status",
    "agent.daemons.strongswan.charon_log",
    "agent.daemons.strongswan.stroke.starter_status",
    "agent.daemons.strongswan.strongswan_sas",
    "agent.daemons.strongswan.vici._sharing",
    "agent.daemons.strongswan.vici.initiator",
    "agent.daemons.strongswan.vici.strongswan_config",
    "agent.daemons.strongswan.vici.strongswan_dpd",
    "agent.loop",
    "agent.ovn._isolation",
    "agent.protocols",
    "agent.routed._bird_conf",
    "agent.routed._bird_replies",
    "agent.routed._layout",
    "agent.routed._listing",
    "agent.routed._sessions",
    "agent.status",
    "constants",
    "ike",
    "model",
    "privileged._filter_chains",
    "privileged._flows",
    "privileged._routed_chains",
    "server.ovn.gateway._router_policies",
    "server.resources._pair_limits",
    "wire",
)


def within(name, *parts):
    return any(f"{name}.".startswith(f"{part}.") for part in parts)


def imports():
    """Yield each module's name in the package, and a name that it imports."""
    for path in ROOT.rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = getattr(node, "module", None)
                for alias in node.names:
                    yield module, ".".join(filter(None, (origin, alias.name)))


class ImportTest(unittest.TestCase):
    def test_layers(self):
        wrong = []
        for module, name in imports():
            if within(name, "neutron_vpnaas"):
                part = max(
                    (part for part in ALLOWED if within(module, part)),
                    key=len,
                    default=module,
                )
                target = name.removeprefix("neutron_vpnaas.")
                if not within(target, part, *SHARED, *ALLOWED.get(part, ())):
                    wrong.append((module, target))
        self.assertEqual([], wrong)

    def test_order_within_the_agent(self):
        def rank(module):
            return AGENT_ORDER.index(module.split(".")[1])

        self.assertEqual(
            [],
            [
                (module, name)
                for module, name in imports()
                if within(module, "agent")
                and within(name, "neutron_vpnaas.agent")
                and rank(name.removeprefix("neutron_vpnaas.")) < rank(module)
            ],
        )

    def test_few_parts_use_neutron_itself(self):
        self.assertEqual(
            [],
            [
                (module, name)
                for module, name in imports()
                if within(name, "neutron")
                and not within(module, *NEUTRON_USERS)
            ],
        )

    def test_pure_modules(self):
        harmless = ("neutron_vpnaas", *sys.stdlib_module_names)
        self.assertEqual(
            [],
            [
                (module, name)
                for module, name in imports()
                if within(module, *PURE) and not within(name, *harmless)
            ],
        )

    def test_forbidden_imports(self):
        self.assertEqual(
            [],
            [
                (module, name)
                for module, name in imports()
                for part, targets in FORBIDDEN
                if within(module, part) and within(name, *targets)
            ],
        )

    def test_only_class_paths_lead_to_the_ovn_profile(self):
        self.assertEqual(
            [],
            [
                (module, name)
                for module, name in imports()
                if within(name, "neutron_vpnaas.server.ovn")
                and not within(
                    module, "server.ovn", "services", "scheduler", "_released"
                )
            ],
        )

    def test_no_module_is_imported_by_its_old_path(self):
        old = [f"neutron_vpnaas.{path}" for path in _moved.MODULES]
        self.assertEqual(
            [],
            [
                (module, name)
                for module, name in imports()
                if within(name, *old)
            ],
        )
