"""Flavors, several providers, and other plugins that extend ours."""

import json

from tests.functional import selection
from tests.functional.api import case
from tests.functional.api.case import IKE_POLICIES
from tests.functional.api.case import SERVICES
from tools.lab import rest
from tools.lab import spec
from tools.lab import waiting


class ProviderTest(case.L3TestCase):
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
            " WHERE resource_id = %s",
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
        flavor_id = self._flavor(case.SECOND_PROVIDER)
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
        self.doCleanups()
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
                self._flavor(spec.L3_DRIVER, enabled=False),
                503,
                "FlavorDisabled",
            ),
            (self._flavor(), 404, "FlavorServiceProfileBindingNotFound"),
            (self._flavor(router_driver), 404, "NoProviderFoundForFlavor"),
        ):
            with self.refused(status, error_type):
                self._service(flavor_id=flavor_id)

    @selection.long("It restarts Neutron's servers.")
    def test_several_providers_without_a_default_need_a_flavor(self):
        lines = [
            f"VPN:OpenSwan:{spec.L3_DRIVER}",
            f"VPN:second:{case.SECOND_PROVIDER}",
        ]
        self.reconfigure(
            "api", {"service_providers": {"service_provider": lines}}
        )
        with self.refused(400, "DefaultServiceProviderNotFound"):
            self._service()
        service = self._service(flavor_id=self._flavor(spec.L3_DRIVER))
        self.assertEqual(["openswan"], self._provider(service))

    @selection.long("It restarts Neutron's servers.")
    def test_start_needs_every_stored_provider_and_fills_in_missing_ones(self):
        service = self._service()
        worker = self.cloud.servers["periodic"]
        worker.kill()
        self.addCleanup(worker.start)
        table = "providerresourceassociations"
        this = f"WHERE resource_id = '{service['id']}'"
        self.addCleanup(self.sql, f"DELETE FROM {table} {this}")
        self.sql(f"UPDATE {table} SET provider_name = 'gone' {this}")
        worker.start(wait=False)
        waiting.wait_until(
            lambda: not worker.running, "the server to stop", 90
        )
        self.assertIn(f"{service['id']} (gone)", worker.log())
        self.sql(f"DELETE FROM {table} {this}")
        worker.start()
        waiting.wait_until(lambda: self._provider(service), "a provider", 90)
        self.assertEqual(["openswan"], self._provider(service))


class ExtensionPointTest(case.L3TestCase):
    def test_another_plugin_adds_a_field(self):
        service = self.create(
            SERVICES, name="quiet", **self.valid_fields(SERVICES)
        )
        self.assertEqual("QUIET", service["shouted_name"])
        self.assertIn(service, self.user.list(SERVICES))

    def test_another_plugin_vetoes_a_change(self):
        for collection in case.COLLECTIONS:
            fields = self.valid_fields(collection)
            with self.refused(409, "Vetoed"):
                self.create(collection, description="veto", **fields)
        with self.refused(409, "Vetoed"):
            self.user.update(
                IKE_POLICIES, self.home.ike["id"], description="veto"
            )

    def test_events_surround_each_commit(self):
        expected = []
        for collection in case.COLLECTIONS:
            fields = self.valid_fields(collection)
            row = self.create(
                collection, name="old", description="watched", **fields
            )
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
        lines = self.cloud.controller.read("/run/vpn-events").splitlines()
        self.assertEqual(expected, list(map(json.loads, lines)))
