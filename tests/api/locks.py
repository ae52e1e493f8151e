"""The router's lock. SQLite has none, so these tests read the statements."""

import itertools
import re

from tests.api.case import CONNECTIONS
from tests.api.case import SERVICES


class Locks:
    def _assert_locks_the_router_first(self, table, change):
        with self.server.database.transactions() as transactions:
            change()
        write = re.compile(rf"(INSERT INTO|UPDATE|DELETE FROM) {table} ")
        (statements,) = (
            each
            for each in transactions
            if any(write.match(text) for text, _ in each)
        )
        # Any other statement would fix the snapshot before the lock is held.
        locks = itertools.takewhile(
            lambda each: each[0].endswith(("FOR UPDATE", "IN SHARE MODE")),
            statements,
        )
        exclusive = re.compile(r"SELECT .* FROM routers WHERE .* FOR UPDATE")
        self.assertIn(
            (self.home.router_id,),
            [values for text, values in locks if exclusive.fullmatch(text)],
        )

    def test_creating_a_connection_locks_the_router(self):
        self._assert_locks_the_router_first(
            "ipsec_site_connections", self.connect
        )

    def test_updating_a_connection_locks_the_router(self):
        row_id = self.connect()["id"]
        self._assert_locks_the_router_first(
            "ipsec_site_connections",
            lambda: self.user.update(CONNECTIONS, row_id, mtu=1400),
        )

    def test_deleting_a_connection_locks_the_router(self):
        row_id = self.connect()["id"]
        self._assert_locks_the_router_first(
            "ipsec_site_connections",
            lambda: self.user.delete(CONNECTIONS, row_id),
        )

    def test_creating_a_service_locks_the_router(self):
        self._assert_locks_the_router_first(
            "vpnservices",
            lambda: self.create(SERVICES, router_id=self.home.router_id),
        )
