"""The base classes of the API tests, one for each plugin.

Each test starts from the same database. The project "alice" has two routers
with gateways: `self.home`, whose VPN lacks only connections, and
`self.spare`, which has the subnet 10.5.0.0/24 and no VPN. There are two live
agents, "north" and "south", and the home router is on "north".
"""

import contextlib
import copy
import io
import logging
import socket
import unittest
from unittest import mock

from oslo_config import cfg
from oslo_utils import timeutils

from tests.api.harness import agents
from tests.api.harness import ovn
from tests.api.harness import server
from tests.api.harness import shortcuts
from tests.api.harness import sites
from tests.api.harness.sites import CONNECTIONS
from tests.api.harness.sites import GROUPS
from tests.api.harness.sites import IKE_POLICIES
from tests.api.harness.sites import IPSEC_POLICIES
from tests.api.harness.sites import SERVICES

COLLECTIONS = (SERVICES, IKE_POLICIES, IPSEC_POLICIES, GROUPS, CONNECTIONS)
HOSTS = ("north", "south")
UNKNOWN_ID = "00000000-0000-4000-8000-000000000000"
KEY = shortcuts.KEY

_DRIVERS = "neutron_vpnaas.services.vpn.service_drivers"
L3_DRIVER = f"{_DRIVERS}.ipsec.IPsecVPNDriver"
OVN_DRIVER = f"{_DRIVERS}.ovn_ipsec.IPsecOvnVPNDriver"

_TABLES = (
    *("vpnservices", "ikepolicies", "ipsecpolicies", "vpn_endpoint_groups"),
    *("vpn_endpoints", "ipsec_site_connections", "ipsecpeercidrs"),
    *("vpn_ext_gws", "routervpnagentbindings", "providerresourceassociations"),
    *("networks", "subnets", "ipallocations", "routerports", "routerroutes"),
    *("vpn_certificates", "vpn_connection_history", "vpn_connection_traffic"),
)
# What a test starts from, by plugin. The key None has the empty database.
_SAVED = {}


class ApiTestCase(shortcuts.Shortcuts, unittest.TestCase):
    """Requests are made by `self.user` unless `api` names another client."""

    settings: server.Settings
    maxDiff = None

    def setUp(self):
        self._capture_log()
        self._fake_dns()
        self.server = server.shared()
        self.broker = self.server.broker
        self.sql = self.server.database.sql
        self.admin = server.Client()
        self.user = self.admin.as_project("alice")
        self.stranger = self.admin.as_project("bob")
        self.agents = agents.Agents(self.broker)
        self.broker.clear()
        if self.settings.plugin not in _SAVED:
            _SAVED[self.settings.plugin] = self._build()
        saved, resources = _SAVED[self.settings.plugin]
        self._restore(saved)
        self.public_network, self.home, self.spare = copy.deepcopy(resources)
        if self.server.settings != self.settings:
            self.restart(self.settings)
        self.server.reset_timers()
        self.broker.clear()

    def _build(self):
        if None not in _SAVED:
            _SAVED[None] = self.server.database.save()
        self.server.database.restore(_SAVED[None])
        self.restart(self.settings)
        self._add_agents()
        public = sites.build_public_network(self.admin)
        home = sites.build_home(self.user, public)
        spare = sites.build(self.user, public, ["10.5.0.0/24"])
        return self._save(home, spare), (public, home, spare)

    def _capture_log(self):
        self._log = io.StringIO()
        root = logging.getLogger()
        self.addCleanup(root.setLevel, root.level)
        root.setLevel(logging.INFO)
        handlers = [logging.StreamHandler(self._log)]
        self.enterContext(mock.patch.object(root, "handlers", handlers))

    def _fake_dns(self):
        # The addresses of each name. No other name resolves.
        self.dns = {}

        def getaddrinfo(name, *_, **__):
            if name.lower() not in self.dns:
                raise socket.gaierror(socket.EAI_NONAME, name)
            return [(0, 0, 0, "", (ip, 0)) for ip in self.dns[name.lower()]]

        self.enterContext(mock.patch("socket.getaddrinfo", getaddrinfo))

    @property
    def log(self):
        return self._log.getvalue()

    def restart(self, settings):
        """Restart the server. The next test gets its own settings back."""
        self.server.start(settings)

    def configure(self, group=None, **options):
        """Set options that the server reads on use, for this test only."""
        for name, value in options.items():
            self.addCleanup(cfg.CONF.clear_override, name, group)
            cfg.CONF.set_override(name, value, group)

    def set_policy(self, rules):
        self.addCleanup(self.server.set_policy, {})
        self.server.set_policy(rules)

    def freeze_time(self):
        """Stop the clock by which the server judges the age of its rows."""
        timeutils.set_time_override(timeutils.utcnow().replace(microsecond=0))
        self.addCleanup(timeutils.clear_time_override)

    def advance_time(self, seconds):
        timeutils.advance_time_seconds(seconds)

    def new_project(self):
        return self.admin.as_project("carol")

    def new_site(self, *cidrs, api=None, **router_fields):
        api = api or self.user
        return sites.build(api, self.public_network, cidrs, **router_fields)

    def create(self, collection, api=None, **fields):
        return (api or self.user).create(collection, **fields)

    def spare_service(self, api=None):
        """Create a service for the subnet of the spare router."""
        return self.create(
            SERVICES,
            api,
            router_id=self.spare.router_id,
            subnet_id=self.spare.subnets[0]["id"],
        )

    def notifications(self, prefix=""):
        """Give the event type and the payload of those sent so far."""
        self.server.run_timer("VPN notifications")
        return [
            (each["event_type"], each["payload"])
            for each in self.broker.notifications
            if each["event_type"].startswith(prefix)
        ]

    def forget_messages(self):
        """Forget what has been sent, and what is still to be sent."""
        self.notifications()
        self.broker.clear()

    def tamper(self, table, row_id, **columns):
        """Store what only an older server or a hand could have."""
        settings = ", ".join(f"{column} = ?" for column in columns)
        statement = f"UPDATE {table} SET {settings} WHERE id = ?"
        self.sql(statement, *columns.values(), row_id)

    @contextlib.contextmanager
    def failing(self, event):
        """Make the database refuse, for example, each "INSERT ON ports"."""
        self.sql(
            f"CREATE TRIGGER fault BEFORE {event}"
            " BEGIN SELECT RAISE(ABORT, 'injected fault'); END"
        )
        try:
            yield
        finally:
            self.sql("DROP TRIGGER fault")

    def stored(self):
        """Give every row that a request could leave behind, as text."""
        return {
            # A free gateway still names the last request that held it.
            f"{table}: {row | {'claimed_by': None}}"
            for table in _TABLES
            for row in self.sql(f"SELECT * FROM {table}")
        }


class L3TestCase(ApiTestCase):
    """The spare router is on "north" too."""

    settings = server.Settings(
        "vpnaas", (f"VPN:OpenSwan:{L3_DRIVER}:default",)
    )

    @property
    def l3_agents(self):
        return agents.L3Agents(self.server.database)

    def _add_agents(self):
        for host in HOSTS:
            self.l3_agents.register(host)

    def _save(self, *built):
        for site in built:
            self.l3_agents.bind(site.router_id, "north")
        return self.server.database.save()

    def _restore(self, saved):
        self.server.database.restore(saved)


class OvnTestCase(ApiTestCase):
    """Each agent is in the availability zone that is named like its host."""

    # A sole provider needs no ":default".
    settings = server.Settings("ovn-vpnaas", (f"VPN:ovn:{OVN_DRIVER}",))

    @property
    def ovn(self):
        return ovn.shared()

    def restart(self, settings):
        super().restart(settings)
        self.ovn.attach()

    def port_hosts(self, router_id):
        """Give the hosts that the VPN's two ports are bound to."""
        names = [f"vpn-{end}-{router_id}" for end in ("gw", "ns")]
        ports = self.admin.list("ports", name=names)
        return [port["binding:host_id"] for port in ports]

    def _add_agents(self):
        for host in HOSTS:
            self.ovn.register(host, zones=[host])

    def _save(self, *built):
        return self.server.database.save(), self.ovn.nb_ovn.save()

    def _restore(self, saved):
        database, northbound = saved
        self.server.database.restore(database)
        self.ovn.restore(northbound)
        self._add_agents()
