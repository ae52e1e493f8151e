"""Stand-ins for Neutron's OVN driver and for its maintenance worker."""

import contextlib
import functools
import inspect
import itertools
import json
import threading
import time
import types
from unittest import mock
import uuid

from futurist import periodics
from neutron.plugins.ml2.drivers.ovn.agent import neutron_agent
from neutron.plugins.ml2.drivers.ovn.mech_driver import mech_driver
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory

from neutron_vpnaas.server.ovn.hosts import liveness
from tests.api.harness import northbound

_ID_KEY = "neutron:ovn-vpnagent-id"
_HEARTBEAT_KEY = "neutron:ovn-vpnagent-sb-cfg"
_VIEW_KEY = "neutron:ovn-vpnagent-bfd-view"
_CONFIRMED_KEY = "neutron:ovn-vpnagent-bfd-sb-cfg"


def agent_id(host):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, host))


class Southbound:
    def __init__(self):
        self.idl = northbound.Idl()
        # The Chassis_Private rows, by host.
        self.chassis = {}
        self.settings = northbound.Row(external_ids={})
        # The host whose ovn-controller has claimed a port, by the port's id.
        self.claims = {}
        self.listings = 0

    def db_list_rows(self, table):
        self.listings += 1
        rows = {"Chassis_Private": self.chassis}[table]
        return northbound.listing(rows.values())

    def db_find_rows(self, table, condition):
        host = {"Port_Binding": self.claims}[table].get(condition[2])
        chassis = self.chassis[host].chassis if host else []
        return northbound.listing([northbound.Row(chassis=chassis)])

    def db_remove(self, table, name, column, *keys, if_exists):
        for key in keys:
            self.lookup(table, name).external_ids.pop(key, None)
        return northbound.listing(())

    def db_set(self, table, name, change):
        self.lookup(table, name).external_ids.update(change[1])
        # Neutron's watcher of SB_Global does this.
        if agent := change[1].get("delete_agent"):
            neutron_agent.AgentCache().delete(agent)
        return northbound.listing(())

    def lookup(self, table, name, default=None):
        rows = {
            "Chassis_Private": self.chassis,
            "SB_Global": {".": self.settings},
        }
        return rows[table].get(name, default)


class _Finished(BaseException):
    """Ends a loop that catches every Exception."""


class Ovn:
    def __init__(self):
        self.nb_ovn = northbound.Northbound(self._answer_ping)
        self.sb_ovn = Southbound()
        self.client = northbound.Client(self.nb_ovn)
        self._cache = neutron_agent.AgentCache(self)

    def attach(self):
        """Join a server that has just started."""
        directory.get_plugin(plugin_constants.L3)._nb_ovn = self.nb_ovn
        self.client.subscribe()
        self._plugin = directory.get_plugin()
        real = mech_driver.OVNMechanismDriver
        real.patch_plugin_merge(self, "get_agents", mech_driver.get_agents)
        real.patch_plugin_choose(self, "get_agent", mech_driver.get_agent)
        self.sb_ovn.idl.watched.clear()
        registry.publish(resources.PROCESS, events.AFTER_INIT, self)

    def restore(self, saved):
        """Go back to a saved Northbound database, and to having no agents."""
        self.nb_ovn.restore(saved)
        self.sb_ovn.idl.connected = True
        self.sb_ovn.chassis.clear()
        self.sb_ovn.claims.clear()
        self._cache.agents.clear()

    def ping_all_chassis(self):
        """Live agents have answered already, and dead ones never will."""

    def _answer_ping(self):
        """Let each live ovn-controller answer, and give the ping's number."""
        ping = self.nb_ovn.nb_global.nb_cfg + 1
        for row in self.sb_ovn.chassis.values():
            if row.nb_cfg == ping - 1:
                row.nb_cfg = ping
        return ping

    def register(self, host, zones=(), mappings=""):
        """Write the rows of an ovn-controller and its VPN agent."""
        options = {"ovn-cms-options": f"availability-zones={':'.join(zones)}"}
        options["ovn-bridge-mappings"] = mappings
        chassis = northbound.Row(
            name=host, hostname=host, other_config=options, external_ids={}
        )
        self.sb_ovn.chassis[host] = northbound.Row(
            name=host,
            chassis=[chassis],
            nb_cfg_timestamp=1,
            external_ids={_ID_KEY: agent_id(host)},
        )
        self.set_alive(host, True)

    def set_alive(self, host, alive, controller=True):
        """Say whether the agent and its ovn-controller answer pings."""
        ping = self.nb_ovn.nb_global.nb_cfg
        row = self.sb_ovn.chassis[host]
        row.nb_cfg = ping if controller else 0
        for key in (_HEARTBEAT_KEY, _CONFIRMED_KEY):
            row.external_ids[key] = str(ping if alive else 0)
        self.sb_ovn.idl.announce("Chassis_Private", row)

    def set_view(self, host, up=(), down=(), isolated=False):
        """Publish the BFD sessions of the host to the other VPN hosts."""
        view = {"up": list(up), "down": list(down), "isolated": isolated}
        self.sb_ovn.chassis[host].external_ids[_VIEW_KEY] = json.dumps(view)

    def maintain(self, has_lock=True):
        """Start a maintenance worker, and let each task do one round."""
        plugin = directory.get_plugin(plugin_constants.VPN)
        for owner in plugin.ovn_maintenance_periodics(self.client):
            for _, task in inspect.getmembers(owner, periodics.is_periodic):
                for loop in _threads_of(task):
                    self._run_once(loop, has_lock)

    def _run_once(self, loop, has_lock):
        """Each round starts with a look at the lock. Stop at the second."""
        idl, looks = self.nb_ovn.idl, itertools.count()

        def look(_):
            if next(looks):
                raise _Finished
            # These wake a loop that waits for a change before its next round.
            liveness.views_changed.set()
            router = types.SimpleNamespace(name="neutron-none")
            idl.announce("Logical_Router", router, ports=[])
            return has_lock

        with (
            mock.patch.object(
                type(idl), "has_lock", property(look), create=True
            ),
            mock.patch.object(time, "sleep", lambda seconds: None),
            contextlib.suppress(_Finished),
        ):
            loop()


def _threads_of(task):
    """Run a task. Give the work of its daemon threads, without starting it."""
    loops, start = [], threading.Thread.start

    def hold_back(thread):
        if thread.daemon:
            loops.append(thread.run)
        else:
            start(thread)

    with (
        mock.patch.object(threading.Thread, "start", hold_back),
        contextlib.suppress(periodics.NeverAgain),
    ):
        task()
    return loops


@functools.cache
def shared():
    return Ovn()
