"""VPN agents in the Southbound database, and which one gets a router."""

import functools
import json

from tests.functional import selection
from tests.functional.api import agents
from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import SERVICES
from tools.lab import waiting


class PlacementTestCase(case.OvnTestCase):
    def listed(self):
        found = self.admin.list("agents", agent_type="VPN Agent")
        return {agent["host"]: agent for agent in found}

    def wait_for_life(self, host, alive):
        agent_id = agents.agent_id(host)
        waiting.wait_until(
            lambda: self.admin.show("agents", agent_id)["alive"] is alive,
            f"{host} to read alive={alive}",
        )

    def silence(self, host, **progress):
        """Make an agent miss pings until the end of the test."""
        chassis = agents.Chassis(self.cloud, host)
        self.addCleanup(self.wait_for_life, host, True)
        self.addCleanup(chassis.answer)
        self.cloud.controller.run(
            "ovn-nbctl", "set", "NB_Global", ".", "nb_cfg=999"
        )
        chassis.answer(**progress or {"agent": 0})
        self.wait_for_life(host, False)

    def port_hosts(self, router_id):
        names = [f"vpn-{end}-{router_id}" for end in ("gw", "ns")]
        ports = self.admin.list("ports", name=names)
        return [port["binding:host_id"] for port in ports]

    def home_and_other_host(self):
        home, _ = self.port_hosts(self.home.router_id)
        (other,) = set(agents.HOSTS) - {home}
        return home, other


@selection.ci("It needs an OVN cloud of its own.")
class AgentTest(PlacementTestCase):
    def test_agent_is_listed(self):
        agent = self.listed()["north"]
        expected = {
            "id": agents.agent_id("north"),
            "binary": "neutron-ovn-vpn-agent",
            "topic": "n/a",
            "alive": True,
            "admin_state_up": True,
            "configurations": {
                "chassis_name": "north",
                "bridge-mappings": "public:br-ex",
            },
        }
        self.assertEqual(agent | expected, agent)

    def test_agent_is_dead_while_its_ovn_controller_is(self):
        self.silence("north", controller=0)
        self.assertTrue(self.listed()["south"]["alive"])

    @selection.long("It restarts Neutron's servers.")
    def test_restarted_servers_know_all_agents_at_once(self):
        connection = self.connect()
        home, other = self.home_and_other_host()
        self.silence(home)
        restarted = [self.cloud.servers[name] for name in ("api", "rpc")]
        for server in restarted:
            server.kill()
        waiting.together(*(server.start for server in restarted))
        self.assertIn(connection["id"], self.agents.connections(home))
        listed = self.listed()
        self.assertEqual(
            (False, True), (listed[home]["alive"], listed[other]["alive"])
        )

    def test_agent_whose_chassis_is_away_is_not_told_to_stop(self):
        connection = self.connect()
        home, _ = self.home_and_other_host()
        router_id = self.home.router_id
        chassis = agents.Chassis(self.cloud, home)
        self.addCleanup(self.wait_for_life, home, True)
        self.addCleanup(chassis.register, f"{home}:anywhere")
        chassis.delete()
        self.wait_for_life(home, False)
        error = self.assertRaises(agents.Refused, self.agents.fetch, home)
        self.assertEqual("AgentNotFoundByTypeHost", str(error))
        self.assertEqual([], self.agents.fetch("west"))
        casts = len(self.agents.casts(router_id))
        self.user.update(CONNECTIONS, connection["id"], psk="rotated")
        self.assertEqual(
            home, self.agents.wait_for_casts(router_id, casts + 1)[-1]
        )
        self.create(SERVICES, router_id=router_id)
        self.assertEqual([home] * 2, self.port_hosts(router_id))


@selection.ci("It needs an OVN cloud of its own.")
class PlacementTest(PlacementTestCase):
    def _router(self, *zones):
        router_id = self.new_site().router["id"]
        self.sql(
            "UPDATE router_extra_attributes SET availability_zone_hints = %s"
            " WHERE router_id = %s",
            json.dumps(zones),
            router_id,
        )
        return router_id

    def _place(self, router_id):
        service = self.create(SERVICES, router_id=router_id)
        first, second = self.port_hosts(router_id)
        self.assertEqual(first, second)
        self.user.delete(SERVICES, service["id"])
        return first

    @selection.long("Neutron is slow to build its routers and networks.")
    def test_router_goes_to_the_least_busy_live_agent(self):
        home, other = self.home_and_other_host()
        router_id = self._router()
        self.assertEqual(other, self._place(router_id))
        self.silence(other)
        self.assertEqual(home, self._place(router_id))

    def test_router_stays_within_its_zones(self):
        home, _ = self.home_and_other_host()
        router_id = self._router("elsewhere", home)
        self.assertEqual(home, self._place(router_id))
        self.silence(home)
        with self.refused(
            409, "RouterReschedulingFailed", "No live VPN agent"
        ):
            self.create(SERVICES, router_id=router_id)

    def test_one_fetching_agent_takes_an_unplaced_router_with_its_ports(self):
        connection = self.connect()
        router_id = self.home.router_id
        _, other = self.home_and_other_host()
        self.sql("DELETE FROM routervpnagentbindings")
        self.assertEqual(
            [],
            self.agents.call(
                "get_vpn_services_on_routers",
                version="1.1",
                host=other,
                router_ids=[router_id],
            ),
        )
        self.assertIn(connection["id"], self.agents.connections(other))
        self.assertEqual([other] * 2, self.port_hosts(router_id))

        self.sql("DELETE FROM routervpnagentbindings")
        fetches = [
            functools.partial(self.agents.fetch, host) for host in agents.HOSTS
        ]
        waiting.together(*fetches * 2)
        # Until the ports had left, their host was told of the router too.
        (winner,) = filter(self.agents.fetch, agents.HOSTS)
        self.assertEqual([winner] * 2, self.port_hosts(router_id))
