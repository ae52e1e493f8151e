"""A route-based connection between the agent and a strongSwan with BIRD."""

import contextlib
import os
import pathlib
import signal

from neutron_vpnaas.agent import diagnostics
from tests.functional.kernel import bed
from tests.functional.kernel import farends
from tests.functional.kernel import network
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tools.lab import errors
from tools.lab import nodes
from tools.lab import routed
from tools.lab import waiting

PEER_CIDR = {4: "10.8.0.0/16", 6: "fd00:9::/32"}
ANNOUNCED = {4: "10.8.0.0/24", 6: "fd00:9:1::/64"}
_OUTSIDE = ("172.24.4.100", "172.24.4.101")


class RoutedTestCase(transit_bed.TransitTestCase):
    daemon = "vici"

    def start(self, ip_version=4, edit=lambda plan: plan, load=True):
        """Start both ends. The connection is not yet wanted."""
        self.version = ip_version
        self.target = tunnels.host_in(ANNOUNCED[ip_version])
        lines = [f"address add {each}/24 dev eth0" for each in _OUTSIDE]
        lines.append(f"address add {self.target} dev lo")
        network.ip("\n".join(lines), farends.NAMESPACE)
        network.echo(farends.NAMESPACE, self.target)
        plan = routed.Plan(
            tunnels.GATEWAY[4],
            routed.tunnels_at(_OUTSIDE, ip_version),
            prefixes=[ANNOUNCED[ip_version]],
        )
        self.far = routed.Gateway(
            nodes.Local(), edit(plan), farends.NAMESPACE, kernel_esp=True
        )
        self.addCleanup(self.far.stop)
        if load:
            self.far.load()
        self.flow = self.open_flow("vm", bed.VM[ip_version], self.target)
        self.enterContext(self.nothing_in_clear())
        self.start_agent()

    def row(self, bgp=(), **changes):
        """Give the connection that matches the far end, but for these."""
        fields = self.far.plan.cloud_fields()
        if "bgp" in fields:
            fields["bgp"] |= dict(bgp)
        usual = {"peer_cidrs": [PEER_CIDR[self.version]]}
        return tunnels.connection(
            inner=self.version, **usual | fields | changes
        )

    def seen(self):
        """Give the status and code of the connection and of each tunnel."""
        reason = self.server.reasons.get("slot-0")
        found = [
            (self.server.statuses.get("slot-0", "PENDING_CREATE"), reason)
        ]
        found += (
            [(t.status, t.reason) for t in reason.tunnels] if reason else []
        )
        return [f"{status} {r.code}" if r else status for status, r in found]

    def assert_becomes(self, wanted, read=None, timeout=30):
        read = read or self.seen
        with contextlib.suppress(errors.TimedOut):
            waiting.wait_until(lambda: read() == wanted, "a change", timeout)
        self.assertEqual(wanted, read(), self.log())

    def carriers(self):
        """Name the tunnels whose SAs count our packets, if all arrive."""
        before = {n: self.far.packets_in(n) for n in (1, 2)}
        source = bed.VM[self.version]
        # BGP's and BFD's own packets are far fewer.
        if any(self.flow.answered() != source for _ in range(40)):
            return []
        return [n for n in before if self.far.packets_in(n) - before[n] >= 40]

    def ask(self, method):
        endpoint = diagnostics.Endpoint(self.agent)
        return getattr(endpoint, method)(None, transit_bed.ROUTER, "slot-0")

    def learned(self):
        found = self.ask("get_connection_routes")["learned"]
        return [(r["cidr"], r["tunnel"], r["in_use"]) for r in found]

    def our_birds(self):
        """Give the /proc folder of each BIRD in the VPN's namespace."""
        found = []
        for pid in network.ip(f"netns pids {self.namespace}").split():
            folder = pathlib.Path("/proc", pid)
            # The agent's short commands may have ended by now.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if (folder / "comm").read_text() == "bird\n":
                    found.append(folder)
        return found

    def signal_bird(self, number=signal.SIGKILL):
        [bird] = self.our_birds()
        os.kill(int(bird.name), number)
        return bird

    def streamed(self):
        return {
            "local_cidrs": tunnels.LOCAL_CIDRS[4],
            "peer_cidrs": [ANNOUNCED[4]],
        }
