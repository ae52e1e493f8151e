"""The requests that API tests make, with or without a cloud."""

import contextlib

from tests.api.harness.sites import CONNECTIONS
from tests.api.harness.sites import GROUPS
from tests.api.harness.sites import SERVICES
from tools.lab import rest

KEY = "a key that no log may hold"


class Shortcuts:
    """The test case supplies `admin`, `home`, `create` and `stored`."""

    def group(self, group_type, *endpoints, api=None):
        """Give the id of a new endpoint group."""
        fields = {"type": group_type, "endpoints": endpoints}
        return self.create(GROUPS, api, **fields)["id"]

    def connection_fields(self, **changes):
        """Give a valid request; with peer_cidrs, one of the older kind."""
        home = self.home
        fields = {
            "ikepolicy_id": home.ike["id"],
            "ipsecpolicy_id": home.ipsec["id"],
            "peer_address": "203.0.113.9",
            "peer_id": "203.0.113.9",
            "psk": KEY,
        }
        if "peer_cidrs" in changes:
            fields["vpnservice_id"] = home.subnet_service["id"]
        else:
            fields["vpnservice_id"] = home.service["id"]
            fields["local_ep_group_id"] = home.local["id"]
            fields["peer_ep_group_id"] = home.peer["id"]
        return fields | changes

    def connect(self, api=None, **changes):
        fields = self.connection_fields(**changes)
        return self.create(CONNECTIONS, api, **fields)

    def valid_fields(self, collection):
        """Give the least that creates an object of the collection."""
        return {
            SERVICES: {"router_id": self.home.router_id},
            GROUPS: {"type": "cidr", "endpoints": ["10.3.0.0/24"]},
            CONNECTIONS: self.connection_fields(),
        }.get(collection, {})

    def status_of(self, collection, row):
        return self.admin.show(collection, row["id"])["status"]

    @contextlib.contextmanager
    def refused(self, status, error_type, naming=""):
        """The block's request fails in this way, and changes nothing."""
        before = self.stored()
        with self.assertRaises(rest.ApiError) as caught:
            yield
        response = caught.exception.response
        self.assertEqual(
            (status, error_type),
            (response.status, response.error["type"]),
            response.error["message"],
        )
        self.assertIn(naming, response.error["message"])
        self.assertEqual(before, self.stored())
