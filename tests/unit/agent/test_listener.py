"""The order in which an agent handles the server's messages."""

import queue
import threading
import types
import unittest
from unittest import mock

from oslo_config import cfg
import oslo_messaging

from neutron_vpnaas.agent import rpc

ROUTER = "11111111-1111-4111-8111-111111111111"
TIMEOUT = 30


class Machinery:
    """A Runtime in which no router ever gets ready."""

    def __init__(self):
        self.steps, self.ended = queue.Queue(), threading.Event()
        self.fetcher = types.SimpleNamespace(
            drop=lambda _: self.steps.put("drop"),
            refresh=lambda _: self.steps.put("refresh"),
        )

    def prepare(self, router_ids, timeout):
        self.steps.put("prepare")
        self.ended.wait()


class ListenerTest(unittest.TestCase):
    def setUp(self):
        transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "fake:")

        def get_server(target, endpoints):
            server = oslo_messaging.get_rpc_server(
                transport, target, endpoints
            )
            self.addCleanup(server.wait)
            self.addCleanup(server.stop)
            return server

        self.machinery = Machinery()
        with mock.patch.object(rpc.rpc, "get_server", get_server):
            rpc.listen("host", self.machinery)
        self.addCleanup(self.machinery.ended.set)
        target = oslo_messaging.Target(topic="ipsec_agent", server="host")
        self.client = oslo_messaging.get_rpc_client(transport, target)

    def steps(self, count):
        return [
            self.machinery.steps.get(timeout=TIMEOUT) for _ in range(count)
        ]

    def test_router_that_is_slow_to_arrive_holds_up_no_other_message(self):
        self.client.cast({}, "vpnservice_removed_from_agent", router_id=ROUTER)
        self.client.cast({}, "vpnservice_added_to_agent", router_ids=[ROUTER])
        self.assertEqual(["drop", "prepare"], self.steps(2))
        self.client.cast({}, "vpnservice_updated", router={"id": "other"})
        self.client.cast({}, "vpnservice_removed_from_agent", router_id=ROUTER)
        self.assertEqual(["refresh", "drop"], self.steps(2))
