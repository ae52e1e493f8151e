"""neutron-status upgrade check, before and after the migrations."""

import json

from neutron_vpnaas.db import _path_changes
from neutron_vpnaas.db import audit
from tests.functional import selection
from tests.functional.migrations import databases
from tests.functional.migrations import releases

SUCCESS, WARNING, FAILURE = range(3)

DAMAGE = """
UPDATE ipsec_site_connections SET peer_address = 'a..b', psk = ''
  WHERE id = 'connection';
UPDATE ipsecpeercidrs SET cidr = '10.2.0.0/33' WHERE cidr = '10.2.0.0/24';
SET sql_mode = '';
UPDATE ikepolicies SET auth_algorithm = 'unknown' WHERE id = 'unused-0';
"""
DAMAGE_FOUND = [
    "IKE policy unused-0 has an empty algorithm",
    "connection connection has invalid address 'a..b'",
    "connection connection has an empty key",
    "connection connection has invalid CIDR '10.2.0.0/33'",
    "connection bare has no peer networks",
    "service failed (ERROR) has no gateway address",
]
GROUP_DAMAGE = """
INSERT INTO vpn_endpoints (endpoint, endpoint_group_id)
  VALUES ('deleted', 'local'), ('10.5\\n', 'peer');
UPDATE ipsec_site_connections SET local_ep_group_id = NULL
  WHERE id = 'with-groups';
"""
GROUP_DAMAGE_FOUND = [
    "endpoint group local names missing subnet 'deleted'",
    "endpoint group peer has invalid CIDR '10.5\\n'",
    "connection with-groups has no local networks",
]
WEAK_FOUND = [
    "IKE policy ike uses sha1, 3des",
    "IPsec policy ipsec uses sha1, 3des",
]
# A distributed router with a floating IP, a route and a second subnet.
BUSY_ROUTER = """
SET FOREIGN_KEY_CHECKS = 0;
INSERT INTO subnets (id, network_id, ip_version, cidr, standard_attr_id) VALUES
  ('public', 'network', 4, '203.0.113.0/24', 201),
  ('other', 'network', 4, '10.7.0.0/24', 202);
INSERT INTO ipallocations (port_id, ip_address, subnet_id, network_id) VALUES
  ('outside', '203.0.113.8', 'public', 'network'),
  ('inside', '10.7.0.1', 'other', 'network');
INSERT INTO routerports (router_id, port_id, port_type) VALUES
  ('router', 'outside', 'network:router_gateway'),
  ('router', 'inside', 'network:router_interface');
INSERT INTO routerroutes (router_id, destination, nexthop) VALUES
  ('router', '10.2.0.0/25', '10.7.0.5'),
  ('router', '10.3.0.0/24', '169.254.0.2');
INSERT INTO floatingips (id, floating_ip_address, floating_network_id,
    floating_port_id, fixed_ip_address, router_id, standard_attr_id)
  VALUES ('fip', '203.0.113.30', 'network', 'p', '10.1.0.5', 'router', 203);
INSERT INTO router_extra_attributes (router_id, distributed)
  VALUES ('router', 1);
UPDATE vpn_endpoints SET endpoint = '0.0.0.0/0'
  WHERE endpoint_group_id = 'peer';
"""
NESTED = (
    "its traffic to 10.2.0.0/24, 10.3.0.0/24 no longer falls back on "
    "connection with-groups"
)
ROUTED = "the tunnel now wins over the routes to 10.2.0.0/25"


def add_l3_agents(database, **configurations):
    for host, settings in configurations.items():
        database.sql(
            "INSERT INTO agents (id, host, configurations, agent_type,"
            " `binary`, topic, created_at, started_at, heartbeat_timestamp)"
            f" VALUES ('{host}', '{host}', '{json.dumps(settings)}',"
            " 'L3 agent', '', '', NOW(), NOW(), NOW())"
        )


def damage(database):
    """Break what this schema lets one break. Returns what should be found."""
    database.sql(DAMAGE)
    database.insert(
        "ipsec_site_connections", {**releases.CONNECTION, "id": "bare"}
    )
    database.insert(
        "vpnservices",
        {
            **releases.SERVICE,
            "id": "failed",
            "status": "ERROR",
            "router_id": "router-without-gateway",
            "external_v4_ip": None,
        },
    )
    expected = list(DAMAGE_FOUND)
    if "vpn_endpoints" in database.tables():
        database.sql(GROUP_DAMAGE)
        expected += GROUP_DAMAGE_FOUND
    if "vpn_ext_gws" in database.tables():
        database.sql("UPDATE vpn_ext_gws SET transit_port_id = NULL")
        expected.append(
            "router router lacks its VPN gateway port or transit port"
        )
    return expected


def findings(database, find):
    with database.engine().connect() as connection:
        return list(find(audit.Tables(connection)))


def status(database, **options):
    """Our checks' (code, details) by title, from the real command."""
    report = database.status_json({"DEFAULT": options})
    return {
        check["check"]: (check["result"], check["details"])
        for check in report["checks"]
        if check["check"].startswith("VPN")
    }


class ChecksTest(databases.TestCase):
    @selection.long("It differs little from a quick test of the checks.")
    def test_findings_on_every_earlier_schema(self):
        for release in (releases.OLD_NEUTRON, *releases.EXPAND_HEADS):
            database = self.of_release(release)
            self.assertEqual(
                [] if release == "2026.2" else WEAK_FOUND,
                findings(database, audit.weak_policies),
                release,
            )
            self.assertEqual(
                [], findings(database, audit.broken_rows), release
            )
            paths = findings(database, _path_changes.changed_paths)
            self.assertEqual([], paths, release)
            expected = damage(database)
            paths = findings(database, _path_changes.changed_paths)
            self.assertEqual([], paths, release)
            self.assertCountEqual(
                expected, findings(database, audit.broken_rows), release
            )

    def test_command_before_and_after_the_upgrade(self):
        database = self.of_release("2025.1")
        broken = damage(database)
        options = {"service_plugins": "router,vpnaas", "rpc_workers": 0}
        before = status(database, **options)
        for title, code, phrases in (
            ("VPN algorithms", WARNING, WEAK_FOUND),
            ("VPN resources", WARNING, broken),
            ("VPN RPC workers", FAILURE, ["rpc_workers = 0"]),
        ):
            self.assertEqual(code, before[title][0])
            for phrase in phrases:
                self.assertIn(phrase, before[title][1])

        database.migrate("upgrade", "heads")
        self.assertEqual(before, status(database, **options))

    def test_changed_paths_and_compute_nodes(self):
        database = self.of_release("2026.2")
        add_l3_agents(
            database,
            bare={"agent_mode": "dvr", "extensions": ["fip_qos"]},
            ready={"agent_mode": "dvr", "extensions": ["vpnaas"]},
            legacy={"agent_mode": "legacy", "extensions": []},
        )
        self.assertEqual([], findings(database, _path_changes.changed_paths))
        database.sql(BUSY_ROUTER)
        self.assertEqual(
            [
                f"connection connection: {ROUTED}, and {NESTED}",
                "connection with-groups: its traffic to 0.0.0.0/0, "
                "203.0.113.0/24 now takes the tunnel, also that of floating "
                "IPs 203.0.113.30, and the router's 10.7.0.0/24 now reach "
                f"0.0.0.0/0 outside its tunnel, and {ROUTED}",
            ],
            findings(database, _path_changes.changed_paths),
        )
        hosts = findings(database, _path_changes.hosts_without_extension)
        self.assertEqual([], hosts)

        database.sql("DELETE FROM vpn_ext_gws")
        report = status(database, service_plugins="router,vpnaas")
        code, details = report["VPN traffic paths"]
        self.assertEqual(WARNING, code)
        self.assertIn(
            "connection connection: the VMs with floating IPs 203.0.113.30 "
            f"now use the tunnel, and {ROUTED}, and {NESTED};",
            details,
        )
        code, details = report["VPN compute nodes"]
        self.assertEqual(WARNING, code)
        self.assertTrue(details.endswith("L3 agents: bare."), details)

    @selection.long("It differs little from a quick test of the checks.")
    def test_command_before_the_first_install(self):
        report = status(self.with_neutron(), service_plugins="ovn-vpnaas")
        # This one is about an option whose default is wrong for a VPN.
        self.assertEqual(WARNING, report.pop("VPN external network")[0])
        self.assertEqual({(SUCCESS, None)}, set(report.values()))

    @selection.long("It differs little from a quick test of the checks.")
    def test_long_list_is_cut_and_other_plugins_need_no_workers(self):
        database = self.of_release("2026.2")
        database.insert(
            "vpn_endpoints",
            *(
                {"endpoint": f"gone-{number}", "endpoint_group_id": "local"}
                for number in range(130)
            ),
        )
        report = status(database, service_plugins="bgpvpn", rpc_workers=0)
        _, details = report["VPN resources"]
        self.assertEqual(100, details.count("missing subnet"))
        self.assertTrue(details.endswith("; and 30 more."), details)
        self.assertEqual((SUCCESS, None), report["VPN RPC workers"])
