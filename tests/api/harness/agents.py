"""The agents' side of RPC, and the heartbeats of L3 agents."""

import datetime

from neutron_lib import context
from neutron_lib import rpc
from neutron_lib.plugins import directory
import oslo_messaging

# An agent calls with the context of the member whose change has woken it.
_MEMBER = {"project_id": "someone", "roles": ["member"], "is_admin": False}
_HEARTBEATS = {
    True: datetime.datetime(2099, 1, 1),
    False: datetime.datetime(2020, 1, 1),
}


class Agents:
    RESYNC_INTERVAL = 60

    def __init__(self, broker):
        self._broker = broker

    def call(self, method, version="1.0", **arguments):
        """Call the server. Its exceptions are raised as they are."""
        target = oslo_messaging.Target(topic="ipsec_driver", version=version)
        caller = context.Context(user_id="someone", **_MEMBER)
        return rpc.get_client(target).call(caller, method, **arguments)

    def sync(self, host, **arguments):
        """Fetch as an agent of this release does."""
        usual = {"capabilities": [], "resync_interval": self.RESYNC_INTERVAL}
        return self.call("sync", "1.3", host=host, **usual | arguments)

    def fetch(self, host):
        """Fetch as upstream's agent does."""
        return self.call("get_vpn_services_on_host", host=host)

    def connections(self, host="north"):
        """Give the connections that the host is told to run, by id."""
        return {
            connection["id"]: connection
            for service in self.fetch(host)
            for connection in service["ipsec_site_connections"]
        }

    def report(
        self,
        service_id,
        status,
        connections=(),
        ends_pending=True,
        host=None,
        **fields,
    ):
        """Report a status for each connection id, each with the fields.

        Without a host, it is the report of an agent of an earlier release.
        """

        def entry(value):
            return {"status": value, "updated_pending_status": ends_pending}

        listed = {
            key: entry(value) | fields
            for key, value in dict(connections).items()
        }
        service = {"id": service_id, "ipsec_site_connections": listed}
        report = [entry(status) | service]
        if host:
            self.call("report", "1.3", host=host, status=report)
        else:
            self.call("update_status", status=report)

    def messages(self):
        """Take the method, host and arguments of what VPN agents were sent."""
        sent, self._broker.sent = self._broker.sent, []
        return [
            (each.method, each.host, each.arguments)
            for each in sent
            if each.topic == "ipsec_agent"
        ]

    def notified(self, router_id):
        """Take the messages, and name each host told to fetch the router."""
        return [
            host
            for method, host, arguments in self.messages()
            if method == "vpnservice_updated"
            and arguments["router"]["id"] == router_id
        ]


class L3Agents:
    def __init__(self, database):
        self._sql = database.sql

    def register(self, host, mode="legacy", **configurations):
        """Add a live agent, or change its configuration. Give its id."""
        state = {
            "agent_type": "L3 agent",
            "binary": "neutron-l3-agent",
            "topic": "l3_agent",
            "host": host,
            "configurations": {"agent_mode": mode} | configurations,
        }
        directory.get_plugin().create_or_update_agent(
            context.get_admin_context(), state
        )
        self.set_alive(host, True)
        return self.id_of(host)

    def id_of(self, host):
        (row,) = self._sql("SELECT id FROM agents WHERE host = ?", host)
        return row["id"]

    def set_alive(self, host, alive):
        self._sql(
            "UPDATE agents SET heartbeat_timestamp = ? WHERE host = ?",
            _HEARTBEATS[alive].isoformat(" "),
            host,
        )

    def bind(self, router_id, *hosts):
        """Put the router on exactly these hosts; several make it like HA."""
        table = "routerl3agentbindings"
        self._sql(f"DELETE FROM {table} WHERE router_id = ?", router_id)
        for index, host in enumerate(hosts, 1):
            self._sql(
                f"INSERT INTO {table} (router_id, l3_agent_id, binding_index)"
                " VALUES (?, ?, ?)",
                router_id,
                self.id_of(host),
                index,
            )
