"""A cloud for each plugin, and one project's VPN in it.

The API's rules are tested in tests/api, without a cloud. The tests here need
MariaDB's locks and collation, real workers, or OVN's databases.
"""

import base64
import dataclasses
import functools
import uuid

import pymysql

from tests.api.harness import shortcuts
from tests.functional import cloud
from tests.functional.api import agents
from tools.lab import sites
from tools.lab import spec
from tools.lab import waiting

SERVICES = "vpn/vpnservices"
IKE_POLICIES = "vpn/ikepolicies"
IPSEC_POLICIES = "vpn/ipsecpolicies"
GROUPS = "vpn/endpoint-groups"
CONNECTIONS = "vpn/ipsec-site-connections"
COLLECTIONS = (SERVICES, IKE_POLICIES, IPSEC_POLICIES, GROUPS, CONNECTIONS)

UNKNOWN_ID = "00000000-0000-4000-8000-000000000000"
KEY = shortcuts.KEY
_SCHEDULERS = "neutron_vpnaas.scheduler.vpn_agent_scheduler"
_QUICK = {"housekeeping_interval": 1, "peer_dns_timeout": 2}
SECRET_KEY = base64.urlsafe_b64encode(
    b"a key for the tests' own cloud.."
).decode()

L3 = spec.Spec(
    profile="l3",
    chassis=0,
    notifications=True,
    server_options={
        "DEFAULT": {"agent_down_time": 4, "rpc_response_timeout": 1},
        "vpnaas": _QUICK | {"secret_keys": SECRET_KEY},
    },
)
OVN = spec.Spec(
    chassis=0,
    notifications=True,
    server_options={
        "DEFAULT": {
            "vpn_scheduler_driver": f"{_SCHEDULERS}.AZLeastRoutersScheduler"
        },
        "vpnaas": _QUICK,
        # A sole provider needs no ":default".
        "service_providers": {"service_provider": f"VPN:x:{spec.OVN_DRIVER}"},
    },
)

_TABLES = (
    *("vpnservices", "ikepolicies", "ipsecpolicies", "vpn_endpoint_groups"),
    *("vpn_endpoints", "ipsec_site_connections", "ipsecpeercidrs"),
    *("vpn_ext_gws", "routervpnagentbindings", "providerresourceassociations"),
    *("networks", "subnets", "ipallocations", "routerports", "routerroutes"),
)


@dataclasses.dataclass
class Home:
    """A router with two IPv4 subnets and an IPv6 one, and its VPN objects."""

    site: sites.Site
    service: dict
    # Of the older kind, which names the router's second subnet itself.
    subnet_service: dict
    ike: dict
    ipsec: dict
    local: dict
    peer: dict

    @property
    def router_id(self):
        return self.site.router["id"]

    @property
    def subnets(self):
        return self.site.subnets


@functools.cache
def _connection(on):
    return pymysql.connect(
        unix_socket=str(on.database.server.socket),
        user="root",
        database=on.database.name,
        autocommit=True,
        cursorclass=pymysql.cursors.DictCursor,
    )


def run_sql(on, statement, *values):
    with _connection(on).cursor() as cursor:
        cursor.execute(statement, values or None)
        return list(cursor.fetchall())


@functools.cache
def _start_agents(on):
    for host in agents.HOSTS:
        if on.spec.profile == "l3":
            agents.register_l3(functools.partial(run_sql, on), host)
        else:
            agents.Chassis(on, host).register(zones=f"{host}:anywhere")
    return agents.Agents(on)


def _build_site(on, api, cidrs):
    site = sites.build(on, "site", cidrs, api=api)
    if on.spec.profile == "l3":
        run_sql(
            on,
            "INSERT IGNORE INTO routerl3agentbindings (router_id, l3_agent_id)"
            " VALUES (%s, %s)",
            site.router["id"],
            agents.agent_id("north"),
        )
    return site


@functools.cache
def build_home(on):
    api = on.api.as_project("alice")
    site = _build_site(on, api, ["10.1.0.0/24", "10.1.1.0/24", "fd00:1::/64"])
    first, second, _ = (subnet["id"] for subnet in site.subnets)
    router_id = site.router["id"]
    return Home(
        site,
        api.create(SERVICES, router_id=router_id),
        api.create(SERVICES, router_id=router_id, subnet_id=second),
        # Upstream fails on its own default, which is sha1.
        api.create(IKE_POLICIES, auth_algorithm="sha256"),
        api.create(IPSEC_POLICIES, auth_algorithm="sha256"),
        api.create(GROUPS, type="subnet", endpoints=[first]),
        api.create(GROUPS, type="cidr", endpoints=["10.2.0.0/24"]),
    )


class ApiTestCase(shortcuts.Shortcuts, cloud.CloudTestCase):
    """Requests are made by `self.user` unless `api` names another client."""

    def setUp(self):
        super().setUp()
        self.admin = self.api
        self.user = self.api.as_project("alice")
        self.agents = _start_agents(self.cloud)
        self.sql = functools.partial(run_sql, self.cloud)

    @property
    def home(self):
        return build_home(self.cloud)

    def new_project(self):
        return self.api.as_project(uuid.uuid4().hex)

    def new_site(self, *cidrs, api=None):
        return _build_site(self.cloud, api or self.user, cidrs)

    def create(self, collection, api=None, **fields):
        """Create an object that lasts until the end of the test at most."""
        created = (api or self.user).create(collection, **fields)
        self.addCleanup(self.discard, collection, created["id"])
        return created

    def discard(self, collection, object_id):
        response = self.admin.request("DELETE", f"{collection}/{object_id}")
        self.assertIn(response.status, (204, 404), response.body)

    def tamper(self, table, row_id, **columns):
        """Store what only an older server or a hand could have."""
        settings = ", ".join(f"{column} = %s" for column in columns)
        self.sql(
            f"UPDATE {table} SET {settings} WHERE id = %s",
            *columns.values(),
            row_id,
        )

    def stored(self):
        """A value that changes with any row that a request could leave."""
        # A gateway keeps the id of the last request that took its lease.
        self.sql(
            "UPDATE vpn_ext_gws SET claimed_by = NULL WHERE claimed_at IS NULL"
        )
        return self.sql(f"CHECKSUM TABLE {', '.join(_TABLES)}")

    def race(self, *requests):
        """Send (client, method, path, body) requests at once."""
        return waiting.together(
            *(
                functools.partial(client.request, *request)
                for client, *request in requests
            )
        )


class L3TestCase(ApiTestCase):
    spec = L3


class OvnTestCase(ApiTestCase):
    spec = OVN
