"""The network around the code under test: a VM, the outside, a far end."""

import contextlib
import ipaddress
import itertools
import socket
import subprocess
import threading
import unittest

from neutron_vpnaas import privileged
from tests.functional.kernel import farends
from tests.functional.kernel import network
from tests.functional.kernel import tunnels
from tools.lab import errors
from tools.lab import waiting

VM = {4: "10.1.0.5", 6: "fd00:1::5"}

_BUILD = """
link add outside up type bridge
link add inside up type bridge
netns add far
netns add vm
link add to-far up master outside type veth peer name eth0 netns far
link add to-vm up master inside type veth peer name eth0 netns vm
"""
# The far end is also the outside's router, and would answer in clear.
_FAR = f"""
link set lo up
link set eth0 up
address add {tunnels.NEXT_HOP[4]}/24 dev eth0
address add {tunnels.NEXT_HOP[6]}/64 dev eth0 nodad
route add 10.1.0.0/16 via {tunnels.GATEWAY[4]}
route add fd00:1::/64 via {tunnels.GATEWAY[6]}
"""
_VM = f"""
link set eth0 up
address add {VM[4]}/24 dev eth0
address add 10.1.1.5/24 dev eth0
address add {VM[6]}/64 dev eth0 nodad
route add default via 10.1.0.1
route add default via fd00:1::1
"""
_PEER_NETWORKS = {
    b"\x08\x00": (slice(30, 34), ipaddress.ip_network("10.8.0.0/15")),
    b"\x86\xdd": (slice(38, 54), ipaddress.ip_network("fd00:9::/32")),
}
_SO_RCVBUFFORCE = 33


class BedTestCase(unittest.TestCase):
    # Debian's release, which gives the kernel and all the daemons.
    release = 12
    # The namespace of our gateway.
    namespace = None

    def setUp(self):
        privileged.context.set_client_mode(False)
        network.ip(_BUILD)
        self.addCleanup(self._remove_everything)
        network.ip(_FAR, farends.NAMESPACE)
        network.ip(_VM, "vm")

    def start_far_end(self, kind=farends.StrongSwan):
        self.far = kind()
        self.addCleanup(self.far.stop)

    def flows(self, row):
        """One for each pair of subnets."""
        if row["ipsecpolicy"]["encapsulation_mode"] == "transport":
            ends = [(self.namespace, row["external_ip"], row["peer_address"])]
        else:
            pairs = itertools.product(row["local_cidrs"], row["peer_cidrs"])
            ends = [("vm", *map(tunnels.host_in, pair)) for pair in pairs]
        return [self.open_flow(*each) for each in ends]

    def open_flow(self, *ends):
        return self.enterContext(contextlib.closing(network.Flow(*ends)))

    def far_states(self, row):
        """The SAs on which the far end receives the connection's packets."""
        states = network.states(farends.NAMESPACE)
        return [s for s in states if s.target == farends.own_address(row)]

    def not_carried(self, *rows, timeout=30, flows=None):
        """Name those whose packets do not pass, untranslated, on their SAs."""
        left = {row["id"]: (row, flows or self.flows(row)) for row in rows}

        def count(row, states):
            address = farends.own_address(row)
            return sum(s.packets for s in states if s.target == address)

        def attempt():
            before = network.states(farends.NAMESPACE)
            answered = [
                (row, flows)
                for row, flows in left.values()
                if any(s.target == farends.own_address(row) for s in before)
                and all(flow.answered() == flow.source for flow in flows)
            ]
            after = network.states(farends.NAMESPACE)
            for row, flows in answered:
                if count(row, after) - count(row, before) >= len(flows):
                    del left[row["id"]]
            return not left

        with contextlib.suppress(errors.TimedOut):
            waiting.wait_until(attempt, "traffic", timeout, interval=0.3)
        return sorted(left)

    def assert_carries(self, *rows, flows=None):
        self.assertEqual([], self.not_carried(*rows, flows=flows))

    def assert_stopped(self, row):
        for flow in self.flows(row):
            self.assertIsNone(flow.answered())

    @contextlib.contextmanager
    def nothing_in_clear(self):
        """No packet for the peers' subnets crosses the outside network."""
        everything = socket.htons(3)
        with socket.socket(
            socket.AF_PACKET, socket.SOCK_RAW, everything
        ) as tap:
            tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24)
            tap.bind(("to-far", 0))
            yield
            tap.setblocking(False)
            frames = []
            with contextlib.suppress(BlockingIOError):
                while True:
                    frames.append(tap.recv(200))
        self.assertNotEqual([], frames)
        self.assertEqual([], [f.hex() for f in frames if _is_for_a_peer(f)])

    @contextlib.contextmanager
    def sending(self, row):
        """Yield the sources that the far end saw, with None for a loss.

        Each packet starts a flow, since NAT decides on a flow's first.
        """
        source, target = (
            tunnels.host_in(row[side][0])
            for side in ("local_cidrs", "peer_cidrs")
        )
        stop, seen = threading.Event(), []

        def keep_trying():
            while not stop.wait(0.1):
                flow = network.Flow("vm", source, target)
                with contextlib.closing(flow):
                    seen.append(flow.answered(timeout=3))

        thread = threading.Thread(target=keep_trying)
        thread.start()
        try:
            yield seen
        finally:
            stop.set()
            thread.join()

    @contextlib.contextmanager
    def no_gap(self, row):
        with self.nothing_in_clear(), self.sending(row) as seen:
            yield
        self.assertEqual({VM[4]}, set(seen))

    def _remove_everything(self):
        for _, name in socket.if_nameindex():
            if name.startswith("to-") or name in ("inside", "outside"):
                subprocess.run(["ip", "link", "delete", name])
        subprocess.run(["ip", "-all", "netns", "delete"], check=True)


def _is_for_a_peer(frame):
    if frame[12:14] not in _PEER_NETWORKS:
        return False
    target, peers = _PEER_NETWORKS[frame[12:14]]
    return ipaddress.ip_address(frame[target]) in peers
