"""Reasons, diagnostics and reset, from the daemon up to the API.

kernel/test_reasons.py has every mismatch on every daemon.
"""

import json
import re

from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import fabric
from tools.lab import waiting


class Asking:
    def wait_for_reason(self, code, *ids):
        """Return the first of the connections."""

        def shown():
            rows = [self.api.show(case.CONNECTIONS, id) for id in ids]
            codes = [row["status_reason"] for row in rows]
            return codes == [code] * len(ids) and rows[0]

        return waiting.wait_until(shown, code)

    def act(self, method, connection, action):
        path = f"{case.CONNECTIONS}/{connection}/{action}"
        return self.api.call(method, path)[action]


class _Inquiring(Asking):
    def test_reason_follows_each_fault_until_it_is_mended(self):
        a, b = self.a, self.b
        ours = self.connect(a, b, subnets=2, initiator="response-only")
        shown = self.wait_for_reason("WAITING_FOR_PEER", ours)
        self.assertEqual("PENDING_CREATE", shown["status"])
        theirs = self.connect(b, a, psk="another")
        self.wait_for_reason("AUTHENTICATION_FAILED", ours, theirs)
        self.assertIn(
            "another pre-shared key",
            self.api.show(case.SERVICES, a.service["id"])["status_detail"],
        )
        self.update(theirs, psk=case.KEY, local_id="stranger.example")
        self.wait_for_reason("IDENTITY_MISMATCH", ours)
        events = str(self.act("GET", ours, "diagnostics")["events"])
        self.assertIn("stranger.example", events)
        elsewhere = self.group("cidr", ["10.77.0.0/24"])
        self.update(theirs, local_id="", peer_ep_group_id=elsewhere)
        self.wait_for_reason("SUBNET_MISMATCH", ours, theirs)
        self.update(theirs, peer_ep_group_id=self.group("cidr", a.cidrs[:1]))
        shown = self.wait_for_reason("PARTIALLY_UP", ours)
        self.assertEqual("ACTIVE", shown["status"])
        self.assertIsNone(self.wait_for_reason(None, theirs)["status_detail"])
        self.update(ours, admin_state_up=False)
        self.wait_for_reason("ADMIN_DOWN", ours)

    def test_diagnostics_and_reset_concern_one_connection(self):
        a, b = self.a, self.b
        ours, _ = self.join(a, b)
        far = self.far_end("10.9.0.0/24")
        other = self.connect(a, far, initiator="response-only")
        self.wait_for_reason("WAITING_FOR_PEER", other)
        far.load(self.act("GET", other, "peer_config")["swanctl"])
        self.assert_carries_all(a, other, far)
        before = self.act("GET", ours, "diagnostics")
        self.assert_carries_all(a, ours, b)
        found = self.act("GET", ours, "diagnostics")
        self.assertEqual(
            [
                {
                    "local_cidr": a.cidrs[0],
                    "peer_cidr": b.cidrs[0],
                    "state": "UP",
                }
            ],
            found["subnet_pairs"],
        )
        for counter in ("bytes_in", "bytes_out", "packets_in", "packets_out"):
            self.assertGreater(found[counter], before[counter])
        # ESP in user space always travels in UDP.
        self.assertIs(True, found["nat_traversal"])
        for secret in (case.KEY, other, far.address, far.cidrs[0]):
            self.assertNotIn(secret, json.dumps(found))
        spis, bystander = self.spis(a, ours), self.spis(a, other)
        with a.hosts[0].pinging(far.hosts[0].address) as stream:
            self.act("PUT", ours, "reset")
            self.assert_carries_all(a, ours, b)
        self.assert_lossless(stream)
        self.assertTrue(spis.isdisjoint(self.spis(a, ours)))
        self.assertEqual(bystander, self.spis(a, other))

    @selection.long("It waits for timeouts and restarts an agent.")
    def test_silent_peer_other_proposals_and_silent_agent(self):
        a, b, c = self.a, self.b, self.c
        if self.spec.profile == "l3":
            # oslo.reports fails on the zombies that HA routers leave behind.
            self.chassis(a).agent.kill()
            self.chassis(a).agent.start()
        address = fabric.SILENT_PEER
        silent = self.connect(c, b, peer_address=address, peer_id=address)
        weaker = {"encryption_algorithm": "aes-128"}
        ike = self.connect(a, b, ike=weaker), self.connect(b, a)
        ipsec = self.connect(a, c, ipsec=weaker), self.connect(c, a)
        self.wait_for_reason("IKE_PROPOSAL_MISMATCH", *ike)
        # Of two that reach the agent together, either may be refused.
        rival = self.connect(a, b, psk="another")
        self.wait_for_reason("UNSUPPORTED_CONFIGURATION", rival)
        self.wait_for_reason("IPSEC_PROPOSAL_MISMATCH", *ipsec)
        self.wait_for_reason("PEER_UNREACHABLE", silent)
        agent = self.chassis(a).agent
        # Neutron's L3 agent does its work in a child process.
        pid = re.findall(r"(\d+) INFO neutron_vpnaas", agent.log())[-1]
        agent.node.run("kill", "-USR2", pid)
        waiting.wait_until(
            lambda: f"{rival} = seen as ERROR" in agent.log(), "its report"
        )
        self.assertIn("seconds_until_due", agent.log())
        self.assertNotIn(case.KEY, agent.log())
        self.addCleanup(agent.start)
        agent.kill()
        path = f"{case.CONNECTIONS}/{ike[0]}/diagnostics"
        response = self.api.request("GET", path)
        self.assertEqual(503, response.status)
        self.assertIn("its agent", response.error["message"])


@selection.long("The same tests run on L3 agents in half the time.")
class OvnReasonTest(_Inquiring, case.TunnelTestCase):
    pass


class L3ReasonTest(_Inquiring, case.L3TestCase):
    pass
