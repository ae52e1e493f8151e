"""What the tests of route-based connections in whole clouds share."""

from tests.functional.tunnels import case
from tests.functional.tunnels import test_reasons
from tools.lab import farend
from tools.lab import waiting

PEER_CIDR = "10.8.0.0/16"


class Routed(test_reasons.Asking):
    """A subclass of TunnelTestCase inherits this."""

    def routed_far_end(self, end, *cidrs, tunnels=1):
        """Give a far end whose gateway is not loaded yet."""
        cidrs = cidrs or ("10.8.0.0/24",)
        far = farend.RoutedFarEnd(self.cloud, cidrs, end.address, tunnels)
        self.addCleanup(far.delete)
        return far

    def connect_routed(self, end, far):
        plan = far.gateway.plan
        return self.connect(
            end,
            far,
            peer_ep_group_id=self.group("cidr", [PEER_CIDR]),
            psk=plan.tunnels[0].key,
            **plan.cloud_fields(),
        )

    def bgp_tunnel(self, end, tunnels=1):
        """Give a new far end and the connection to it, once that is up."""
        far = self.routed_far_end(end, tunnels=tunnels)
        far.gateway.load()
        ours = self.connect_routed(end, far)
        self.assert_routes_traffic(ours, end.hosts[0], far)
        return far, ours

    def learned(self, connection):
        """Give the tunnel that is in use for each learned prefix."""
        routes = self.act("GET", connection, "routes")["learned"]
        return {r["cidr"]: r["tunnel"] for r in routes if r["in_use"]}

    def wait_for_tunnels(self, connection, *statuses):
        def shown():
            row = self.api.show(case.CONNECTIONS, connection)
            return (
                statuses == tuple(t["status"] for t in row["tunnels"]) and row
            )

        return waiting.wait_until(shown, f"tunnels that are {statuses}", 45)

    def assert_routes_traffic(self, connection, source, far, host=0, tunnel=1):
        """Pings are answered, that tunnel counts them, and it is ACTIVE."""
        target = far.hosts[host].address
        # BGP's own packets move the counters too, but none is as large.
        ping = ("ping", "-nq", "-c2", "-i0.05", "-W0.3", "-s1000", target)

        def received():
            return sum(sa.bytes_in for sa in far.gateway.child_sas(tunnel))

        def carried():
            before = received()
            result = source.node.run(*ping, netns=source.netns, check=False)
            return not result.returncode and received() > before + 2000

        waiting.wait_until(carried, f"traffic to {target} in tunnel {tunnel}")
        self.wait_for("ACTIVE", connection)

    def assert_no_bird(self, chassis):
        waiting.wait_until(
            lambda: not chassis.node.pids("bird"),
            f"BIRD to leave {chassis.name}",
        )
