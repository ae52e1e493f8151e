"""Agents that the tests play: registered for real, but running nothing."""

import json
import socket
import uuid

from tools.lab import broker
from tools.lab import nodes
from tools.lab import services
from tools.lab import venvs
from tools.lab import waiting

HOSTS = ("north", "south")
# What an agent sends when a member's change has woken it.
_CONTEXT = {"project_id": "someone", "roles": ["member"], "is_admin": False}
# Ahead of any ping that the server will send.
_ALWAYS_CURRENT = 10**9
ALWAYS_ALIVE, LONG_DEAD = "2099-01-01", "2020-01-01"


class Refused(Exception):
    """The server answered a call with the exception of this name."""


def agent_id(host):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, host))


class Agents:
    def __init__(self, cloud):
        self._socket = cloud.controller.folder / "relay.sock"
        argv = [
            "python3",
            f"{venvs.SOURCE}/tests/functional/api/guest/relay.py",
            f"{nodes.SHARED}/{self._socket.name}",
            broker.TRANSPORT_URL,
            *HOSTS,
        ]
        services.Service(
            cloud.controller, "relay", argv, ready=self._socket.exists
        ).start()

    def call(self, method, version="1.0", **arguments):
        request = {
            "version": version,
            "method": method,
            "arguments": arguments,
            "context": _CONTEXT,
        }
        with socket.socket(socket.AF_UNIX) as relay:
            relay.settimeout(90)
            relay.connect(str(self._socket))
            relay.sendall(json.dumps(request).encode() + b"\n")
            with relay.makefile() as stream:
                reply = json.load(stream)
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]

    def fetch(self, host):
        return self.call("get_vpn_services_on_host", host=host)

    def connections(self, *hosts):
        """What these hosts, or all, are told to run, by id."""
        return {
            connection["id"]: connection
            for host in hosts or HOSTS
            for service in self.fetch(host)
            for connection in service["ipsec_site_connections"]
        }

    def report(self, service_id, status, connections=(), ends_pending=True):
        def entry(value):
            return {"status": value, "updated_pending_status": ends_pending}

        listed = {
            key: entry(value) for key, value in dict(connections).items()
        }
        report = entry(status) | {
            "id": service_id,
            "ipsec_site_connections": listed,
        }
        self.call("update_status", status=[report])

    def casts(self, router_id):
        """The host of each cast about the router so far."""
        casts = self.call("casts")
        return [host for host, about in casts if about == router_id]

    def wait_for_casts(self, router_id, count):
        waiting.wait_until(
            lambda: len(self.casts(router_id)) >= count, f"{count} casts"
        )
        return self.casts(router_id)


def register_l3(sql, host):
    """Only the first looks alive, so Neutron gives it all the routers."""
    sql(
        "INSERT INTO agents (heartbeat_timestamp, id, host, agent_type,"
        " `binary`, topic, created_at, started_at, configurations)"
        " VALUES (%s, %s, %s, 'L3 agent', 'neutron-l3-agent', 'l3_agent',"
        " '2020-01-01', '2020-01-01', '{}')",
        ALWAYS_ALIVE if host == HOSTS[0] else LONG_DEAD,
        agent_id(host),
        host,
    )


class Chassis:
    """The Southbound rows that ovn-controller and a VPN agent would write."""

    def __init__(self, cloud, host):
        self._node = cloud.controller
        self._host = host

    def register(self, zones="", agent=_ALWAYS_CURRENT):
        name = self._host
        self._sbctl(
            *("--id=@encap", "create", "Encap", "type=geneve"),
            f"ip=198.51.100.{sum(name.encode()) % 250}",
            f"chassis_name={name}",
            *("--", "--id=@chassis", "create", "Chassis", f"name={name}"),
            *(f"hostname={name}", "encaps=@encap"),
            'other_config:ovn-bridge-mappings="public:br-ex"',
            f'other_config:ovn-cms-options="availability-zones={zones}"',
            *("--", "create", "Chassis_Private", f"name={name}"),
            *("chassis=@chassis", *self._progress(agent, _ALWAYS_CURRENT)),
            f'external_ids:"neutron:ovn-vpnagent-id"="{agent_id(name)}"',
        )

    def answer(self, agent=_ALWAYS_CURRENT, controller=_ALWAYS_CURRENT):
        """Set the last ping that each of the two has answered."""
        progress = self._progress(agent, controller)
        self._sbctl("set", "Chassis_Private", self._host, *progress)

    def delete(self):
        self._sbctl(
            *("destroy", "Chassis_Private", self._host),
            *("--", "chassis-del", self._host),
        )

    def _progress(self, agent, controller):
        key = 'external_ids:"neutron:ovn-vpnagent-sb-cfg"'
        return f"nb_cfg={controller}", f'{key}="{agent}"'

    def _sbctl(self, *arguments):
        self._node.run("ovn-sbctl", "--", *arguments)
