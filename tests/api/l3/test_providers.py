"""Flavors, several providers, and other plugins that extend ours."""

from unittest import mock

from neutron_lib import exceptions
from neutron_lib.api import attributes
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.db import resource_extend

from neutron_vpnaas.services.vpn.service_drivers import ipsec
from tests.api import case
from tests.api.case import IKE_POLICIES
from tests.api.case import SERVICES
from tests.api.harness import server
from tools.lab import rest

SECOND_DRIVER = f"{__name__}.SecondDriver"


class SecondDriver(ipsec.IPsecVPNDriver):
    pass


class Vetoed(exceptions.Conflict):
    message = "Another plugin objects"


class ProviderTest(case.L3TestCase):
    settings = server.Settings(
        "vpnaas",
        (*case.L3TestCase.settings.providers, f"VPN:second:{SECOND_DRIVER}"),
    )

    def _flavor(self, driver=None, **fields):
        fields = {"service_type": "VPN"} | fields
        flavor_id = self.create("flavors", self.admin, **fields)["id"]
        if driver:
            profile = self.admin.create("service_profiles", driver=driver)
            self.admin.create(
                f"flavors/{flavor_id}/service_profiles", id=profile["id"]
            )
        return flavor_id

    def _service(self, **fields):
        return self.create(SERVICES, router_id=self.home.router_id, **fields)

    def _provider(self, service):
        rows = self.sql(
            "SELECT provider_name FROM providerresourceassociations"
            " WHERE resource_id = ?",
            service["id"],
        )
        return [row["provider_name"] for row in rows]

    def test_providers_are_listed(self):
        listed = self.user.list("service-providers", service_type="VPN")
        self.assertEqual(
            {("openswan", True), ("second", False)},
            {(each["name"], each["default"]) for each in listed},
        )

    def test_flavor_picks_the_provider_and_agents_get_both(self):
        flavor_id = self._flavor(SECOND_DRIVER)
        service = self._service(flavor_id=flavor_id)
        self.assertEqual(flavor_id, service["flavor_id"])
        self.assertEqual(["second"], self._provider(service))
        self.assertEqual(["openswan"], self._provider(self.home.service))
        connections = (
            self.connect(),
            self.connect(
                vpnservice_id=service["id"], peer_address="192.0.2.9"
            ),
        )
        self.assertEqual(
            {each["id"] for each in connections},
            self.agents.connections("north").keys(),
        )
        with self.refused(409, "FlavorInUse"):
            self.admin.delete("flavors", flavor_id)
        self.user.delete(case.CONNECTIONS, connections[1]["id"])
        self.user.delete(SERVICES, service["id"])
        self.assertEqual([], self._provider(service))

    def test_unusable_flavor_is_refused(self):
        router_driver = (
            "neutron.services.l3_router.service_providers"
            ".single_node.SingleNodeDriver"
        )
        for flavor_id, status, error_type in (
            (case.UNKNOWN_ID, 404, "FlavorNotFound"),
            (
                self._flavor(service_type="L3_ROUTER_NAT"),
                400,
                "InvalidServiceType",
            ),
            (
                self._flavor(case.L3_DRIVER, enabled=False),
                503,
                "FlavorDisabled",
            ),
            (self._flavor(), 404, "FlavorServiceProfileBindingNotFound"),
            (self._flavor(router_driver), 404, "NoProviderFoundForFlavor"),
        ):
            with self.refused(status, error_type):
                self._service(flavor_id=flavor_id)

    def test_several_providers_without_a_default_need_a_flavor(self):
        lines = [
            f"VPN:OpenSwan:{case.L3_DRIVER}",
            f"VPN:second:{SECOND_DRIVER}",
        ]
        self.restart(server.Settings("vpnaas", tuple(lines)))
        with self.refused(400, "DefaultServiceProviderNotFound"):
            self._service()
        service = self._service(flavor_id=self._flavor(case.L3_DRIVER))
        self.assertEqual(["openswan"], self._provider(service))

    def test_start_needs_every_stored_provider_and_fills_in_missing_ones(self):
        service, table = self.home.service, "providerresourceassociations"
        self.sql(f"UPDATE {table} SET provider_name = 'gone'")
        with self.refused(400, "ServiceProviderNotFound", "gone"):
            self.connect()
        with self.assertRaisesRegex(SystemExit, rf"{service['id']} \(gone\)"):
            self.restart(self.settings)
        self.sql(f"DELETE FROM {table}")
        self.restart(self.settings)
        self.assertEqual(["openswan"], self._provider(service))

    def test_start_refuses_the_provider_of_the_other_plugin(self):
        providers = case.OvnTestCase.settings.providers
        with self.assertRaisesRegex(SystemExit, "needs ovn-vpnaas"):
            self.restart(server.Settings("vpnaas", providers))


class ExtensionPointTest(case.L3TestCase):
    def _subscribe(self, callback):
        for resource in map(rest.member_name, case.COLLECTIONS):
            for verb in ("CREATE", "UPDATE", "DELETE"):
                for phase in ("PRECOMMIT", "AFTER"):
                    event = getattr(events, f"{phase}_{verb}")
                    registry.subscribe(callback, resource, event)
        self.addCleanup(registry.unsubscribe_all, callback)

    def test_another_plugin_adds_a_field(self):
        def shout(view, row):
            view["shouted_name"] = row.name.upper()

        field = {"allow_post": False, "allow_put": False, "is_visible": True}
        self.addCleanup(self.restart, self.settings)
        fields = attributes.RESOURCES["vpnservices"]
        self.enterContext(mock.patch.dict(fields, shouted_name=field))
        self.enterContext(
            mock.patch.dict(resource_extend._resource_extend_functions)
        )
        resource_extend.register_funcs("vpnservices", [shout])
        self.restart(self.settings)
        service = self.create(
            SERVICES, name="quiet", **self.valid_fields(SERVICES)
        )
        self.assertEqual("QUIET", service["shouted_name"])
        self.assertIn(service, self.user.list(SERVICES))

    def test_another_plugin_vetoes_a_change(self):
        def veto(resource, event, trigger, payload):
            if payload.latest_state["description"] == "veto":
                raise Vetoed()

        self._subscribe(veto)
        for collection in case.COLLECTIONS:
            fields = self.valid_fields(collection)
            with self.refused(409, "Vetoed"):
                self.create(collection, description="veto", **fields)
        with self.refused(409, "Vetoed"):
            self.user.update(
                IKE_POLICIES, self.home.ike["id"], description="veto"
            )

    def test_events_surround_each_commit(self):
        expected, seen = [], []

        def observe(resource, event, trigger, payload):
            names = [state["name"] for state in payload.states]
            seen.append([resource, event, names])

        self._subscribe(observe)
        for collection in case.COLLECTIONS:
            fields = self.valid_fields(collection)
            row = self.create(collection, name="old", **fields)
            self.user.update(collection, row["id"], name="new")
            self.user.delete(collection, row["id"])
            expected += [
                [rest.member_name(collection), f"{phase}_{verb}", states]
                for verb, states in (
                    ("create", ["old"]),
                    ("update", ["old", "new"]),
                    ("delete", ["new"]),
                )
                for phase in ("precommit", "after")
            ]
        self.assertEqual(expected, seen)
