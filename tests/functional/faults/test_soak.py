"""Random changes and faults, after which everything has to agree."""

import base64
import contextlib
import dataclasses
import itertools
import os
import random
import signal
import statistics
import time

from tests.functional import selection
from tests.functional.faults import case as fault_case
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import errors
from tools.lab import fabric
from tools.lab import waiting

_SEED = int(os.environ.get("SOAK_SEED", 1))
_KEYS = (case.KEY, "the soak's other key")
_KERNEL_STATE = "iptables-save; ip rule; ip route show table all"
# Only DPD tells of a peer that was killed and then lost its tunnel.
_DPD = {"action": "restart", "interval": 3, "timeout": 10}
_DIRECTIONS = (
    (fabric.SENT,),
    (fabric.RECEIVED,),
    (fabric.SENT, fabric.RECEIVED),
)


class _Soak:
    # The daemons of routers other than the three that change.
    other_daemons = 0

    def test_soak(self):
        self.random = random.Random(_SEED)
        self.ends = {"a": self.a, "b": self.b, "c": self.c}
        # By (end, peer). Each run starts with all six.
        self.rows = {
            (one, other): self.link(one, other)
            for one, other in itertools.permutations(self.ends, 2)
        }
        for _ in range(self.rounds):
            self.play_round()
        for row in self.rows.values():
            self.api.delete(case.CONNECTIONS, row)
        self.rows = {}
        self.check_agreement()
        logs = [chassis.agent.log() for chassis in self.cloud.chassis]
        logs += [server.log() for server in self.cloud.servers.values()]
        for key in map(str.encode, _KEYS):
            forms = (key.decode(), key.hex(), base64.b64encode(key).decode())
            self.assertEqual([], [f for f in forms for t in logs if f in t])

    def play_round(self):
        for _ in range(self.steps):
            self.change()
            self.random.choice(self.faults)(self)
        self.check_agreement()

    def link(self, one, other):
        return self.connect(self.ends[one], self.ends[other], dpd=_DPD)

    def change(self):
        link = tuple(self.random.sample(sorted(self.ends), 2))
        kind = self.random.choice(("delete", "psk", "admin_state_up", "mend"))
        if link not in self.rows:
            self.rows[link] = self.link(*link)
        elif kind == "delete":
            self.api.delete(case.CONNECTIONS, self.rows.pop(link))
        else:
            fields = {
                "psk": {"psk": _KEYS[1]},
                "admin_state_up": {"admin_state_up": False},
                "mend": {"psk": _KEYS[0], "admin_state_up": True},
            }[kind]
            self.update(self.rows[link], **fields)

    def kill_daemon(self):
        node = self.random.choice(self.cloud.chassis).node
        for pid in node.pids("charon")[:1]:
            node.run("kill", "-KILL", str(pid), check=False)

    def kill_agent(self):
        self.crash(self.random.choice(self.cloud.chassis).agent)

    def kill_service(self):
        names = ("rpc", "rabbitmq", "mariadb")
        self.crash(self.cloud.services[self.random.choice(names)])

    def freeze_service(self):
        service = self.cloud.services[self.random.choice(("rpc", "rabbitmq"))]
        service.signal(signal.SIGSTOP, group=True)
        time.sleep(self.random.uniform(0, 2))
        service.signal(signal.SIGCONT, group=True)

    def partition(self):
        """Cut some networks of one chassis, and change something meanwhile."""
        chassis = self.random.choice(self.cloud.chassis)
        count = self.random.choice((1, 1, 2, 3))
        networks = self.random.sample(fabric.NETWORKS, count)
        directions = self.random.choice(_DIRECTIONS)
        until = time.monotonic() + self.random.uniform(1, 7)
        waiting.say(f"Cutting {networks} {directions} of {chassis.name}")
        with self.cloud.fabric.cut(
            chassis.node, *networks, directions=directions
        ):
            self.change()
            time.sleep(max(until - time.monotonic(), 0))

    def crash(self, service):
        service.kill()
        service.start()

    def check_agreement(self):
        stored = {
            link: self.api.show(case.CONNECTIONS, row)
            for link, row in self.rows.items()
        }
        enabled = {
            k: v["psk"] for k, v in stored.items() if v["admin_state_up"]
        }
        up = {
            link
            for link, key in enabled.items()
            if enabled.get(link[::-1]) == key
        }
        expected = {
            "statuses": {
                row: "ACTIVE" if link in up else "DOWN"
                for link, row in self.rows.items()
            },
            "sas": {self.rows[link] for link in up},
            "in the kernel": set(enabled),
            "daemons": len({one for one, _ in enabled}) + self.other_daemons,
            "folders": {self.ends[one].router_id for one, _ in enabled},
        }
        with contextlib.suppress(errors.TimedOut):
            waiting.wait_until(lambda: self.observe() == expected, "calm", 120)
        self.assertEqual(expected, self.observe())
        for link in itertools.permutations(self.ends, 2):
            one, other = map(self.ends.get, link)
            if link in up:
                self.assert_carries_all(one, self.rows[link], other)
            else:
                self.assertFalse(
                    one.hosts[0].ping(other.hosts[0].address, 0.3)
                )

    def kernel_states(self, router_id):
        for each in self.cloud.chassis:
            if namespace := each.namespace(router_id):
                yield each.node.shell(_KERNEL_STATE, netns=namespace)

    def observe(self):
        routers = [end.router_id for end in self.ends.values()]
        chassis = self.cloud.chassis
        return {
            "statuses": {row: self.status(row) for row in self.rows.values()},
            "sas": {
                sa.name.partition("_")[0]
                for router_id in routers
                for sa in self.cloud.child_sas(router_id)
            },
            "in the kernel": {
                (one, other)
                for one, end in self.ends.items()
                for state in self.kernel_states(end.router_id)
                for other, peer in self.ends.items()
                if other != one and peer.cidrs[0] in state
            },
            "daemons": sum(len(each.node.pids("charon")) for each in chassis),
            "folders": {
                router_id
                for router_id, each in itertools.product(routers, chassis)
                if each.node.exists(each.router_folder(router_id))
            },
        }


@selection.ci("It restarts daemons and agents.")
class ShortSoakTest(_Soak, case.TunnelTestCase):
    """Its cloud never resyncs, so its faults are those that lose no call."""

    rounds, steps = 1, 5
    faults = (_Soak.kill_daemon, _Soak.kill_agent, _Soak.freeze_service)


class _LongSoak(_Soak):
    rounds, steps = int(os.environ.get("SOAK_ROUNDS", 2)), 6
    faults = (*ShortSoakTest.faults, _Soak.kill_service, _Soak.partition)


@selection.long("It takes minutes, and CI runs the short soak.")
class OvnSoakTest(_LongSoak, fault_case.OvnTestCase):
    pass


@selection.long("It takes minutes, and CI runs the short soak.")
class L3SoakTest(_LongSoak, fault_case.L3TestCase):
    pass


@selection.long("It takes minutes, and CI runs the short soak.")
class PartitionSoakTest(_LongSoak, fault_case.OvnTestCase):
    """A fourth router keeps one tunnel throughout, and shows the outages."""

    spec = dataclasses.replace(
        fault_case.OvnTestCase.spec,
        chassis=3,
        server_options={
            "DEFAULT": {"allow_automatic_vpnagent_failover": True}
        },
    )
    other_daemons = 1

    def test_soak(self):
        self.steady = self.new_end("10.4.0.0/24")
        self.far = self.far_end("10.9.0.0/24")
        self.far.load(swanctl_conf.render(self.far, self.steady))
        self.ours = self.connect(self.steady, self.far, dpd=_DPD)
        self.assert_far_end_counts(self.steady, self.far)
        self.outages = []
        super().test_soak()
        waiting.say(
            f"Outages in {len(self.outages)} rounds: median "
            f"{statistics.median(self.outages):.1f} s, worst "
            f"{max(self.outages):.1f} s"
        )

    def play_round(self):
        self.cloud.wait_for_quick_failover()
        target = self.far.hosts[0].address
        with (
            self.cloud.capture(f"host {target}") as clear,
            self.steady.hosts[0].pinging(target, 0.1) as stream,
        ):
            # An outage is measured from the last reply before it.
            time.sleep(0.2)
            self.partition()
            self.check_agreement()
            self.assert_far_end_counts(self.steady, self.far)
            self.wait_for("ACTIVE", self.ours)
        self.assertEqual([], clear.packets())
        self.outages.append(stream.longest_gap)
        waiting.say(f"Round {len(self.outages)}: {stream.longest_gap:.1f} s")
