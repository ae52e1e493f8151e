"""Two servers on Galera, quorum queues and clustered OVN databases."""

import collections
import functools
import itertools
import re
import signal
import time

from tests.functional import selection
from tests.functional.paths import proof
from tests.functional.tunnels import case
from tools.lab import production
from tools.lab import sites
from tools.lab import waiting

_DOWN_TIME, _CALL_TIME = 20, 20
_ROUTERS = 4
_REGISTRATIONS = "vpn/agent-registrations"


@selection.long("It boots three controllers.")
class ProductionTest(case.TunnelTestCase):
    kind = production.Cloud
    spec = production.Spec.with_server_options(
        {
            "DEFAULT": {
                "allow_automatic_vpnagent_failover": True,
                "agent_down_time": _DOWN_TIME,
                "rpc_response_timeout": _CALL_TIME,
            }
        }
    )

    def test_nothing_is_lost_or_done_twice(self):
        self.enterContext(waiting.for_slow_host(3))
        self.doomed, self.survivor = self.cloud.chassis
        self.assert_is_production()
        self.build_tunnels()
        self.race_edits()
        self.race_a_group_with_its_subnets_deletion()
        self.kill_the_lock_holder_during_a_failover()
        self.change_the_raft_leaders()
        self.retire_the_dead_agent()

    def assert_is_production(self):
        (size,) = self.cloud.database.sql(
            "SHOW STATUS LIKE 'wsrep_cluster_size'"
        )
        self.assertEqual("3", size["Value"])
        listeners = self.cloud.ovn_control("sb", "get-connection")
        self.assertIn('role="ovn-controller" pssl:6642', listeners)
        self.assertNotIn("ptcp", listeners)
        queues = self.cloud.controller.run(
            "/usr/lib/rabbitmq/bin/rabbitmqctl", "list_queues", "name", "type"
        )
        self.assertRegex(queues.stdout, r"(?m)^ipsec_driver\s+quorum$")

    def build_tunnels(self):
        """Put all routers on the doomed chassis, and the VMs on the other."""
        self.far = self.far_end("10.9.0.0/24")
        # The far end's charon needs an address in each subnet that it serves.
        for n in (*range(20, 24), 30):
            self.far.node.shell(f"ip address add 10.{n}.0.1 dev lo")
        self.far.load(proof.FAR_END.replace("ADDRESS", self.far.address))
        spared = self.cloud.agent_id(self.survivor)
        self.api.update(_REGISTRATIONS, spared, enabled=False)
        self.ends = [
            case.add_service(
                self.api,
                sites.build(
                    self.cloud, "site", [f"10.{n}.0.0/24"], self.survivor
                ),
            )
            for n in range(1, _ROUTERS + 1)
        ]
        self.api.update(_REGISTRATIONS, spared, enabled=True)
        self.tunnels = [self.connect(end, self.far) for end in self.ends]
        self.assert_all_run_on(self.doomed)

    def assert_all_run_on(self, chassis):
        self.wait_for("ACTIVE", *self.tunnels)
        for end in self.ends:
            self.assert_far_end_counts(end, self.far)
            (agent,) = self.api.list(f"routers/{end.router_id}/vpn-agents")
            names = [f"vpn-{side}-{end.router_id}" for side in ("gw", "ns")]
            ports = self.api.list("ports", name=names)
            self.assertEqual(
                [chassis.name] * 3,
                [agent["host"], *(port["binding:host_id"] for port in ports)],
            )

    def race(self, *requests):
        """Send them at once, to each server in turn."""
        clients = itertools.cycle((self.api, self.cloud.second_api))
        return waiting.together(
            *(functools.partial(next(clients).request, *r) for r in requests)
        )

    def policies(self, end):
        router = f"neutron-{end.router_id}"
        listing = self.cloud.ovn_control("nb", "lr-policy-list", router)
        return sorted(listing.splitlines())

    def race_edits(self):
        end, first = self.ends[0], self.tunnels[0]
        before, stored = (
            self.policies(end),
            self.api.show(case.CONNECTIONS, first),
        )
        fields = {
            name: stored[name]
            for name in (
                *("vpnservice_id", "ikepolicy_id", "ipsecpolicy_id", "psk"),
                *("local_ep_group_id", "peer_address", "peer_id"),
            )
        }
        cidrs = [f"10.{n}.0.0/24" for n in range(20, 24)]
        groups = [self.group("cidr", [cidr]) for cidr in cidrs]
        # Each is asked of both servers.
        replies = self.race(
            *(
                (
                    "POST",
                    case.CONNECTIONS,
                    {
                        "ipsec_site_connection": fields
                        | {"peer_ep_group_id": g}
                    },
                )
                for g in groups
                for _ in range(2)
            )
        )
        self.assertEqual(
            {201: 4, 409: 4}, collections.Counter(r.status for r in replies)
        )
        made = [
            r.body["ipsec_site_connection"]["id"]
            for r in replies
            if r.status == 201
        ]
        self.wait_for("ACTIVE", *made)
        routes = self.api.show("routers", end.router_id)["routes"]
        self.assertCountEqual(
            [*cidrs, *self.far.cidrs],
            [route["destination"] for route in routes],
        )
        path = f"{case.CONNECTIONS}/{first}"
        replies = self.race(
            *(
                ("PUT", path, {"ipsec_site_connection": {"mtu": 1400 + n}})
                for n in range(6)
            ),
            *(("DELETE", f"{case.CONNECTIONS}/{id_}") for id_ in made),
        )
        self.assertEqual([200] * 6 + [204] * 4, [r.status for r in replies])
        self.wait_for_generation(first, stored["generation"] + 6)
        waiting.wait_until(
            lambda: self.policies(end) == before, "the policies"
        )

    def wait_for_generation(self, connection, number):
        def generations():
            shown = self.api.show(case.CONNECTIONS, connection)
            return {shown["generation"], shown["observed_generation"]}

        waiting.wait_until(lambda: generations() == {number}, f"edit {number}")

    def race_a_group_with_its_subnets_deletion(self):
        network = self.api.create("networks")["id"]
        for number in range(12):
            subnet = self.api.create(
                "subnets",
                network_id=network,
                cidr=f"10.50.{number}.0/24",
                ip_version=4,
                enable_dhcp=False,
            )["id"]
            body = {
                "endpoint_group": {"type": "subnet", "endpoints": [subnet]}
            }

            def create_later(body=body, delay=number * 0.02):
                # The deletion takes longer, so the rounds vary this delay.
                time.sleep(delay)
                return self.cloud.second_api.request("POST", case.GROUPS, body)

            created, deleted = waiting.together(
                create_later,
                functools.partial(
                    self.api.request, "DELETE", f"subnets/{subnet}"
                ),
            )
            self.assertNotEqual((201, 204), (created.status, deleted.status))
            self.assertLess(max(created.status, deleted.status), 500)

    def kill_the_lock_holder_during_a_failover(self):
        holder = self.cloud.servers["maintenance"]
        before = list(map(self.policies, self.ends))
        spared = self.cloud.agent_id(self.survivor)
        self.doomed.node.crash()
        query = (
            "SELECT 1 FROM routervpnagentbindings "
            f"WHERE vpn_agent_id = '{spared}'"
        )
        waiting.wait_until(
            lambda: self.cloud.database.sql(query), "a first move", 60, 0
        )
        holder.signal(signal.SIGKILL, group=True)
        for server in self.cloud.servers.values():
            server.kill()
        moved = re.compile(r"Router (\S+): VPN is on")
        self.assertLess(len(moved.findall(holder.log())), _ROUTERS)
        self.api = self.cloud.second_api
        self.assert_all_run_on(self.survivor)
        logs = holder.log() + self.cloud.second_servers["maintenance"].log()
        self.assertCountEqual(set(moved.findall(logs)), moved.findall(logs))
        self.assertEqual(before, list(map(self.policies, self.ends)))
        waiting.together(*(each.start for each in self.cloud.servers.values()))

    def change_the_raft_leaders(self):
        end, target = self.ends[1], self.far.hosts[0].address
        spis = self.spis(end)
        leaders = [self.cloud.ovn_leader(side) for side in ("nb", "sb")]
        with end.hosts[0].pinging(target) as stream:
            for leader in leaders:
                leader.kill()
            added = self.connect(
                end,
                self.far,
                peer_ep_group_id=self.group("cidr", ["10.30.0.0/24"]),
            )
            self.wait_for("ACTIVE", added)
            waiting.wait_until(
                lambda: "10.30.0.0/24" in "".join(self.policies(end)),
                "the policy of the new connection",
            )
            for side, leader in zip(("nb", "sb"), leaders, strict=True):
                self.assertNotIn(self.cloud.ovn_leader(side), (None, leader))
                leader.start()
            # An agent that had lost the database would be dead by then.
            time.sleep(_DOWN_TIME + _CALL_TIME)
        self.assert_lossless(stream)
        self.assertLessEqual(spis, self.spis(end))
        self.assertCountEqual(set(self.policies(end)), self.policies(end))
        self.assert_all_run_on(self.survivor)
        agent = self.api.show("agents", self.cloud.agent_id(self.survivor))
        self.assertTrue(agent["alive"])

    def retire_the_dead_agent(self):
        def hosts(api):
            listed = api.list("agents", agent_type="VPN Agent")
            return [agent["host"] for agent in listed]

        self.api.delete(_REGISTRATIONS, self.cloud.agent_id(self.doomed))
        for api in (self.cloud.api, self.cloud.second_api):
            waiting.wait_until(
                lambda api=api: hosts(api) == [self.survivor.name],
                "each server to forget the agent",
            )
        self.assertIn(self.doomed.name, self.cloud.ovn_control("sb", "show"))
