"""The agent's machinery in the OVN profile's namespace, with any daemon."""

import contextlib
import ipaddress
import logging
import logging.handlers
import pathlib
import subprocess
import tempfile

from oslo_config import cfg

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import runtime
from neutron_vpnaas.agent.daemons import choice
from neutron_vpnaas.agent.ovn import namespace
from neutron_vpnaas.agent.ovn import switch
from neutron_vpnaas.conf import agent as options
from tests.functional.kernel import bed
from tests.functional.kernel import network
from tests.functional.kernel import tunnels
from tools.lab import errors
from tools.lab import waiting

ROUTER = "0a0a0a0a-0000-4000-8000-000000000001"

# This kernel's first namespace plays the OVN router.
_ROUTER = f"""
link add to-transit up type bridge
address add 169.254.0.1/28 dev to-transit
address add 10.1.0.1/24 dev inside
address add 10.1.1.1/24 dev inside
route add 10.8.0.0/15 via 169.254.0.2
address add {constants.TRANSIT_ROUTER_IP_V6}/64 dev to-transit nodad
address add fd00:1::1/64 dev inside nodad
route add fd00:9::/32 via {constants.TRANSIT_NAMESPACE_IP_V6}
"""


class Bridges:
    """Plugs ports into Linux bridges, in place of Open vSwitch."""

    def __init__(self):
        self.plugged = set()
        self.is_broken = False

    def watch(self, wake):
        pass

    def state(self, device):
        return switch.PortState(1, bound=True) if self.plugged else None

    def has(self, router_id, ports, mtu):
        return not self.is_broken and ports.keys() <= self.plugged

    def plug(self, router_id, ports, mtu):
        if self.is_broken:
            raise protocols.Failure("the switch is away")
        for device, bridge in zip(
            ports, ("outside", "to-transit"), strict=True
        ):
            if device not in self.plugged:
                peer = f"type veth peer name {device}"
                network.ip(f"link add to-{device} up master {bridge} {peer}")
                self.plugged.add(device)

    def unplug(self, router_id, devices):
        self.plugged.difference_update(devices)

    def router_ids(self):
        return set()


class Server:
    def __init__(self):
        self.services, self.statuses, self.reasons = [], {}, {}
        # Every status that was ever reported for a connection.
        self.history = set()
        # By connection id and by epoch, the last totals.
        self.usage = {}

    def fetch(self, router_ids):
        return protocols.Snapshot(
            wire.read_desired(self.services),
            wire.read_statuses(self.services) | self.statuses,
            reasons=dict(self.reasons),
        )

    def fetch_transit(self, router_id):
        def port(id, *addresses):
            mac = f"fa:16:3e:00:00:0{id}"
            return model.Port(
                id, mac, (*map(ipaddress.ip_interface, addresses),)
            )

        return model.Transit(
            port("1", f"{tunnels.GATEWAY[4]}/24", f"{tunnels.GATEWAY[6]}/64"),
            tuple(map(ipaddress.ip_address, tunnels.NEXT_HOP.values())),
            1500,
            port(
                "2",
                "169.254.0.2/28",
                f"{constants.TRANSIT_NAMESPACE_IP_V6}/64",
            ),
            tuple(
                map(
                    ipaddress.ip_address,
                    ["169.254.0.1", constants.TRANSIT_ROUTER_IP_V6],
                )
            ),
        )

    def report(self, reports):
        for report in reports:
            self.statuses.update(report.connections)
            self.history.update(status for _, status in report.connections)
            self.reasons.update(report.reasons)

    def report_usage(self, usage):
        for id, each in usage.items():
            self.usage.setdefault(id, {})[each.epoch] = each.traffic

    def release(self, router_ids):
        pass


def configuration(state_path):
    conf = cfg.ConfigOpts()
    options.register_ovn_options(conf)
    conf.register_opt(cfg.StrOpt("state_path", default=str(state_path)))
    conf.register_opt(cfg.StrOpt("root_helper", default=""), "AGENT")
    for name in ("ipsec_status_check_interval", "resync_interval"):
        conf.set_override(name, 3600, "ipsec")
    conf.set_override("usage_report_interval", 3600, "ipsec")
    conf.set_override("enable_detailed_logging", True, "ipsec")
    return conf


class TransitTestCase(bed.BedTestCase):
    namespace = f"qvpn-{ROUTER}"
    # "vici", "stroke" or "libreswan".
    daemon = None

    def setUp(self):
        super().setUp()
        network.ip(_ROUTER)
        for setting in ("ipv4.ip_forward", "ipv6.conf.all.forwarding"):
            subprocess.run(["sysctl", "-q", f"net.{setting}=1"], check=True)
        self.base = pathlib.Path(
            self.enterContext(tempfile.TemporaryDirectory())
        )
        self.server, self.bridges = Server(), Bridges()
        self._records = logging.handlers.BufferingHandler(10**6)
        logging.getLogger().addHandler(self._records)
        self.addCleanup(logging.getLogger().removeHandler, self._records)
        self.agent = None
        self.addCleanup(self._remove_router)

    def start_agent(self, **templates):
        """Replace the agent. Its timers are out of reach."""
        if self.agent:
            self.agent.stop()
        conf = configuration(self.base)
        group, make = "libreswan", choice.make_libreswan
        if self.daemon != "libreswan":
            group, make = "strongswan", choice.make_strongswan
            if not templates:
                conf.set_override("interface", self.daemon, group)
        for option, path in templates.items():
            conf.set_override(option, str(path), group)
        daemon = make(conf)
        steps = namespace.TransitNamespace(self.bridges, False, daemon.observe)
        self.agent = runtime.Runtime(conf, self.server, steps, daemon)
        self.agent.start()

    @property
    def folder(self):
        return self.base / "ipsec" / ROUTER

    def log(self):
        return "\n".join(each.getMessage() for each in self._records.buffer)

    def want(self, *rows):
        self.server.services = [tunnels.service(ROUTER, *rows)] if rows else []
        self.agent.fetcher.refresh(ROUTER)

    def wait_for(self, status, *rows, timeout=40):
        def others():
            found = {r["id"]: self.server.statuses.get(r["id"]) for r in rows}
            return {id: each for id, each in found.items() if each != status}

        with contextlib.suppress(errors.TimedOut):
            waiting.wait_until(lambda: not others(), status, timeout)
        self.assertEqual({}, others())

    def bring_up(self, *rows, timeout=40):
        """Start these tunnels from whichever side may. Name the failures."""
        self.far.accept(*rows)
        self.want(*rows)
        answering = [r for r in rows if r["initiator"] == "response-only"]
        if answering:
            # Once another has come up, the daemon holds these too.
            waiting.wait_until(
                lambda: "ACTIVE" in self.server.statuses.values(),
                "a start",
                timeout,
            )
            self.far.initiate(*answering)
        failed = self.not_carried(*rows, timeout=timeout)
        # Until then, the check of PFS may still replace their SAs.
        self.wait_for("ACTIVE", *(r for r in rows if r["id"] not in failed))
        return failed

    def _remove_router(self):
        if self.agent:
            for log in self.folder.glob("**/*.log"):
                with open("/lab/daemon.log", "ab") as kept:
                    kept.write(f"== {self.id()}\n".encode() + log.read_bytes())
            self.agent.remove(ROUTER, timeout=30)
            self.agent.stop()
