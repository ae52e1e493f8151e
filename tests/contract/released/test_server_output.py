"""Agents and far ends get all that the release gave them, unchanged."""

import unittest

from neutron_vpnaas.db import hosting
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.diagnostics import peer_config
from tests.contract.released import pinned
from tests.contract.released import routers


class ServerOutputTest(unittest.TestCase):
    maxDiff = None

    def test_fetch_reply_keeps_every_released_field(self):
        for case, released in pinned.cases("replies").items():
            with self.subTest(case):
                today = routers.todays_replies()[case]
                self.assertEqual(
                    released, pinned.without_additions(today, released)
                )

    def test_new_column_reaches_no_agent(self):
        for case, rows in pinned.cases("rows").items():
            tables = ("connection", "ikepolicy", "ipsecpolicy")
            first = rows["connections"][0]
            stored = hosting.StoredConnection(
                rows["service"] | {"private_key": "PEM"},
                *(first[name] | {"private_key": "PEM"} for name in tables),
                first["local_cidrs"],
                first["peer_cidrs"],
            )
            reply = replies.build([stored], lambda networks: None)
            with self.subTest(case):
                self.assertEqual(1, len(reply.services))
                self.assertNotIn("PEM", str(reply.services))

    def test_peer_config_keeps_every_released_text(self):
        released = pinned.load("peer-config")
        for server, case, connections in routers.connections():
            # Of two connections, the second shows what they share.
            today = peer_config.render(connections[-1])
            for kind, text in released[case].items():
                with self.subTest(case, server=server, kind=kind):
                    self.assertEqual(text, today[kind])
