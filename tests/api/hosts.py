"""Agents that use RPC 1.3, and the passing of time between their calls."""

import datetime

from oslo_utils import timeutils

from neutron_vpnaas import wire
from neutron_vpnaas.ike import _capabilities
from tests.api.harness.sites import CONNECTIONS


class Hosts:
    """These methods are for a subclass of ApiTestCase."""

    def sync(self, host, router_ids=None, capabilities=()):
        return self.agents.call(
            "sync",
            "1.3",
            host=host,
            router_ids=router_ids,
            capabilities=capabilities,
            resync_interval=60,
        )

    def fetched(self):
        """Give the connections as today's agent reads them, by id."""
        reply = self.sync("north", None, sorted(_capabilities.OF_EVERY_DAEMON))
        return {
            each.id: each
            for router in wire.read_desired(reply["services"]).values()
            for each in router.enabled_connections
        }

    def report(self, host, connection, status, generation=1, **more):
        entry = {"status": status, "updated_pending_status": True}
        own = {connection["id"]: entry | {"generation": generation} | more}
        service = {"id": connection["vpnservice_id"], **entry}
        self.agents.call(
            "report",
            "1.3",
            host=host,
            status=[service | {"ipsec_site_connections": own}],
        )

    def running(self, host="north", **fields):
        """Create a connection, and have the host report it ACTIVE."""
        connection = self.connect(**fields)
        self.sync(host)
        self.report(host, connection, "ACTIVE")
        self.forget_messages()
        return connection

    def wait(self, seconds):
        later = timeutils.utcnow() + datetime.timedelta(seconds=seconds)
        self.addCleanup(timeutils.clear_time_override)
        timeutils.set_time_override(later)

    def assert_reads(self, connection, status, reason=None):
        shown = self.user.show(CONNECTIONS, connection["id"])
        self.assertEqual(
            (status, reason), (shown["status"], shown["status_reason"])
        )

    def assert_expired(self, connection):
        self.assert_reads(connection, "DOWN", "AGENT_DOWN")
