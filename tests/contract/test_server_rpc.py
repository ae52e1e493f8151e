"""The server against frames recorded from neutron-vpnaas 29.0.0.

Each test stores the rows behind a recorded reply, and compares ours to it.
"""

import unittest

from neutron.db import models_v2
from neutron_lib.db import model_base
import sqlalchemy as sa
from sqlalchemy import orm

from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.server import rpc
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.ovn import rpc as ovn_rpc
from neutron_vpnaas.server.status import rules
from tests.contract import test_agent_rpc as recording
from tests.unit.server import test_status as rows

_ADDED = {"strict": False, "status_reason": None, "status_detail": None}


class RecordingTestCase(unittest.TestCase):
    maxDiff = None

    def open_database(self):
        engine = sa.create_engine("sqlite://")
        self.addCleanup(engine.dispose)
        model_base.BASEV2.metadata.create_all(engine)
        self.session = self.enterContext(orm.Session(engine))

    def store(self, model, fields, **more):
        table = model.__table__
        row = {k: v for k, v in (fields | more).items() if k in table.columns}
        self.session.execute(table.insert().prefix_with("OR IGNORE"), row)

    def store_subnet(self, subnet_id, cidr):
        subnet = {
            "id": subnet_id,
            "cidr": cidr,
            "ip_version": 4,
            "network_id": "n",
        }
        self.store(models_v2.Subnet, subnet, standard_attr_id=hash(subnet_id))


class ServicesTest(RecordingTestCase):
    def _store_connection(self, connection):
        self.store(models.IPsecSiteConnection, connection)
        self.store(models.IKEPolicy, connection["ikepolicy"])
        self.store(models.IPsecPolicy, connection["ipsecpolicy"])
        for side in ("local", "peer"):
            for position, cidr in enumerate(connection[f"{side}_cidrs"]):
                self.store_subnet(f"local {cidr}", cidr)
                endpoint = {
                    "endpoint_group_id": connection[f"{side}_ep_group_id"],
                    "endpoint": cidr if side == "peer" else f"local {cidr}",
                }
                self.store(models.VPNEndpoint, endpoint, position=position)

    def test_reply_has_the_recorded_fields_and_values(self):
        recorded = list(
            filter(None, recording.results("get_vpn_services_on_host"))
        )
        self.assertEqual(3, len(recorded))
        for services in recorded:
            self.open_database()
            for service in services:
                self.store(models.VPNService, service)
                service["tenant_id"] = service["project_id"]
                for connection in service["ipsec_site_connections"]:
                    self._store_connection(connection)
                    connection |= _ADDED
            tunnels = hosting.connections(self.session, sa.true())
            reply = replies.build(tunnels, lambda networks: None)
            self.assertEqual(services, reply.services)


class TransitTest(RecordingTestCase):
    def _assert_part_of(self, ours, recorded):
        self.assertEqual({key: recorded[key] for key in ours}, ours)

    def test_transit_details_are_the_recorded_ones(self):
        (recorded,) = recording.results("get_vpn_transit_network_details")
        self.open_database()
        self.store(
            models_v2.Network,
            recorded["external_network"],
            availability_zone_hints=None,
        )
        ports = {key: recorded[key] for key in ("gw_port", "transit_port")}
        for port in ports.values():
            self.store(models_v2.Port, port)
            for address in port["fixed_ips"]:
                self.store(models_v2.IPAllocation, address)
        gateway = {f"{key}_id": port["id"] for key, port in ports.items()}
        self.store(models.VPNExtGW, gateway, router_id="r", status="ACTIVE")

        ours = ovn_rpc.transit_details(self.session, "r")
        self.assertEqual(recorded.keys(), ours.keys())
        self.assertEqual(
            recorded["transit_gateway_ip"], ours["transit_gateway_ip"]
        )
        for key, read_by_agents in (
            ("gw_port", {"id", "mac_address", "network_id", "fixed_ips"}),
            ("transit_port", {"id", "mac_address", "network_id", "fixed_ips"}),
            ("external_network", {"id", "mtu"}),
        ):
            self.assertLessEqual(read_by_agents, ours[key].keys())
            self._assert_part_of(ours[key], recorded[key])

    def test_subnets_are_the_recorded_ones(self):
        self.open_database()
        for recorded in recording.results("get_subnet_info"):
            self.store(models_v2.Subnet, recorded)
            ours = ovn_rpc.subnet_info(self.session, recorded["id"])
            self.assertLessEqual(
                {"cidr", "gateway_ip", "ip_version"}, ours.keys()
            )
            self._assert_part_of(ours, recorded)


class CallsTest(unittest.TestCase):
    def test_only_the_wire_methods_are_exposed(self):
        exposed = {
            name
            for endpoint in (rpc.Endpoint, ovn_rpc.Endpoint)
            for name in dir(endpoint)
            if not name.startswith("_") and name != "target"
        }
        recorded = {
            sample["method"]
            for sample in recording.SAMPLES
            if sample["direction"] == "agent to server"
        }
        added = {
            "report",
            "get_vpn_services_on_routers",
            "sync",
            "stepped_down",
            "report_usage",
        }
        self.assertEqual(recorded | added, exposed)

    def test_first_recorded_report_ends_pending_where_it_says_so(self):
        report = recording.arguments("update_status")[0]["status"]
        (entry,) = report
        (connection_id,) = entry["ipsec_site_connections"]
        stored = rows.stored(entry["id"], connection_id, "PENDING_CREATE")
        changes = rules.after_report(rules.by_service(report), stored)
        self.assertEqual({}, changes.services)
        self.assertEqual("DOWN", changes.connections[connection_id].status)
