"""Fetching from servers of several releases, through one queue."""

import types
import unittest
from unittest import mock

import oslo_messaging

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import rpc
from tests.functional.kernel import tunnels

WITHHELD = {
    "id": "c1",
    "router_id": "r",
    "admin_state_up": True,
    "local_cidrs": ["10.1.0.0/24"],
    "peer_cidrs": ["10.2.0.0/24"],
}


class Servers:
    """It stands in for oslo.messaging's client, as seen by a compute node."""

    conf = types.SimpleNamespace(rpc_response_timeout=1)

    def __init__(self):
        self.version, self.methods = "1.2", []

    def prepare(self, version, timeout):
        self._asked_for = version
        return self

    def call(self, context, method, **arguments):
        self.methods.append(method)
        if self._asked_for > self.version:
            raise oslo_messaging.RemoteError("UnsupportedVersion")
        if method != "sync":
            return []
        withheld = [WITHHELD] if "r" in arguments["forwarding"] else []
        return {"services": [], "withheld": withheld}


class ServerClientTest(unittest.TestCase):
    def setUp(self):
        self.servers, self.forwarding = Servers(), {"r"}
        # Making a context would read the policy files.
        contexts = types.SimpleNamespace(
            get_admin_context_without_session=dict
        )
        self.enterContext(mock.patch.object(rpc, "context", contexts))
        with mock.patch.object(rpc.rpc, "get_client", lambda _: self.servers):
            self.client = rpc.ServerClient("h", False, self.forwarding.copy)

    def test_each_refused_version_is_tried_only_once(self):
        self.servers.version = "1.0"
        scopes = [self.client.fetch(["r"]).scope for _ in range(2)]
        self.assertEqual([None, None], scopes)
        self.assertEqual(
            ["sync", "sync", "get_vpn_services_on_routers"]
            + ["get_vpn_services_on_host"] * 2,
            self.servers.methods,
        )

    def test_server_without_digests_is_asked_without_them(self):
        self.servers.version = "1.5"
        for _ in range(2):
            self.assertEqual({"r"}, self.client.fetch(None).routers.keys())
        self.assertEqual(["sync"] * 3, self.servers.methods)

    def test_unchanged_router_is_reused_unless_its_filter_changes(self):
        service = tunnels.service("r", tunnels.connection(0))
        (row,) = service["ipsec_site_connections"]
        revision = {"status_host": None}
        whole = {"services": [service], "digests": {"d": [service["id"]]}}
        whole |= {"revisions": {row["id"]: revision}, "unchanged": []}
        short = {"services": [], "digests": {}}
        short |= {"revisions": {}, "unchanged": ["d"]}

        def fetch(reply, *withheld):
            more = {"wiring": {}, "withheld": list(withheld)}
            self.servers.call = lambda *_, **__: reply | more
            return self.client.fetch(None).routers["r"]

        first = fetch(whole)
        self.assertIs(first, fetch(short))
        self.assertEqual(1, len(fetch(short, WITHHELD).withheld))
        self.assertEqual(first, fetch(short))
        row["admin_state_up"] = False
        self.assertEqual((), fetch(whole).enabled_connections)

    def test_router_that_has_lost_one_providers_service_is_read_anew(self):
        services = [
            tunnels.service("r", tunnels.connection(slot)) | {"id": id_}
            for slot, id_ in enumerate("ab")
        ]
        revisions = {f"slot-{n}": {"status_host": None} for n in (0, 1)}
        # Each provider's services have a digest of their own.
        both = {"services": services, "digests": {"A": ["a"], "B": ["b"]}}
        both |= {"revisions": revisions, "unchanged": []}
        one = {"services": [], "digests": {}}
        one |= {"revisions": {}, "unchanged": ["A"]}
        for reply, ids in ((both, ["a", "b"]), (one, ["a"])):
            whole = reply | {"wiring": {}, "withheld": []}
            self.servers.call = lambda *_, whole=whole, **__: whole
            router = self.client.fetch(None).routers["r"]
            self.assertEqual(ids, [each.id for each in router.services])

    def test_reports_go_to_an_old_server_without_the_hosts_name(self):
        for version, methods in (
            ("1.3", ["report", "report"]),
            ("1.2", ["report", "update_status"]),
        ):
            self.servers.version, self.servers.methods = version, []
            self.client.report([])
            self.client.release(["r"])
            self.assertEqual(methods, self.servers.methods)

    def test_agent_that_has_yet_to_register_is_told_so(self):
        def refuse(context, method, **arguments):
            raise oslo_messaging.RemoteError("AgentNotFoundByTypeHost")

        self.servers.call = refuse
        with self.assertRaisesRegex(protocols.Failure, "agent on h yet"):
            self.client.fetch(None)

    def test_old_server_does_not_lift_a_leak_filter(self):
        known = self.client.fetch(None).routers
        self.assertEqual(["c1"], [each.id for each in known["r"].withheld])
        self.servers.version = "1.1"
        for scope in (None, ["r"]):
            self.assertEqual(known, self.client.fetch(scope).routers)
        self.assertEqual({}, self.client.fetch(["other"]).routers)
        self.forwarding.clear()
        self.assertEqual({}, self.client.fetch(None).routers)
