"""OVN's Northbound database in memory, and Neutron's writes to it."""

import collections
import contextlib
import copy
import types

from neutron.common.ovn import utils as ovn_utils
from neutron_lib import context as neutron_context
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources
from neutron_lib.plugins import directory


class Row(types.SimpleNamespace):
    def verify(self, column):
        """Nobody else writes during a transaction."""

    def setkey(self, column, key, value):
        getattr(self, column)[key] = value

    def addvalue(self, column, row):
        getattr(self, column).append(row)

    def delvalue(self, column, row):
        rows = getattr(self, column)
        rows[:] = [each for each in rows if each is not row]


class Idl:
    """A connection to either of OVN's databases."""

    def __init__(self):
        self.connected = True
        self.watched = []
        self._session = self.notify_handler = self

    def is_connected(self):
        return self.connected

    def watch_event(self, event):
        self.watched.append(event)

    def watch_events(self, several):
        self.watched += several

    def announce(self, table, row, **old_columns):
        """Tell the watchers that these columns of a row have changed."""
        old = Row(**old_columns)
        for event in self.watched:
            if event.table == table and event.match_fn("update", row, old):
                event.run("update", row, old)


def listing(rows):
    """Wrap rows in a command, as ovsdbapp's db_list_rows does."""
    return types.SimpleNamespace(execute=lambda check_error: list(rows))


class _Transaction(list):
    add = list.append

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.commit()

    def insert(self, table):
        return Row(policy=[])

    def commit(self):
        for command in self:
            command.run_idl(self)


class Northbound:
    """The part of ovsdbapp's API that the plugin uses."""

    ovsdb_connection = types.SimpleNamespace(lock=contextlib.nullcontext())
    tables = collections.defaultdict(str)  # noqa: RUF012

    def __init__(self, on_ping):
        self._on_ping = on_ping
        self.restore(collections.defaultdict(dict))

    def save(self):
        return copy.deepcopy(self.rows)

    def restore(self, saved):
        # The rows by table, and then by name.
        self.rows = copy.deepcopy(saved)
        self.idl = Idl()
        self.nb_global = Row(nb_cfg=100, sb_cfg=100, options={})

    def router(self, router_id):
        return self.rows["Logical_Router"][ovn_utils.ovn_name(router_id)]

    def lookup(self, table, name, default):
        return self.rows[table].get(name, default)

    def db_list_rows(self, table):
        column = {"Logical_Router_Policy": "policies"}[table]
        routers = self.rows["Logical_Router"].values()
        return listing([r for each in routers for r in getattr(each, column)])

    def db_set(self, table, name, change):
        self._global(table, change[0]).update(change[1])
        return listing(())

    def db_remove(self, table, name, column, key, if_exists):
        self._global(table, column).pop(key, None)
        return listing(())

    def _global(self, table, column):
        return getattr({"NB_Global": self.nb_global}[table], column)

    def check_liveness(self):
        return types.SimpleNamespace(run_idl=lambda _: None)

    def create_transaction(self, bump_nb_cfg=False, **_):
        if bump_nb_cfg:
            self.nb_global.nb_cfg = self.nb_global.sb_cfg = self._on_ping()
        return _Transaction()


class Client:
    """Copies Neutron's resources to OVN, as Neutron's OVNClient does."""

    def __init__(self, northbound):
        self._nb_idl = northbound

    def subscribe(self):
        def on(resource, event, call):
            registry.subscribe(
                lambda *_, payload: call(payload), resource, event
            )

        for resource, create in (
            (resources.NETWORK, self.create_network),
            (resources.PORT, self.create_port),
            (resources.ROUTER, self._create_router),
        ):
            on(
                resource,
                events.AFTER_CREATE,
                lambda made, call=create: call(None, made.latest_state),
            )
        on(resources.ROUTER, events.AFTER_UPDATE, self._update_routes)
        on(resources.PORT, events.AFTER_DELETE, self._delete_port)
        on(
            resources.ROUTER_INTERFACE,
            events.AFTER_CREATE,
            lambda added: self.create_router_port(
                None,
                added.resource_id,
                {"port_id": added.metadata["port"]["id"]},
            ),
        )

    def _add(self, table, name, **columns):
        row = self._nb_idl.rows[table][name] = Row(name=name, **columns)
        return row

    def create_network(self, context, network):
        self._add("Logical_Switch", ovn_utils.ovn_name(network["id"]))

    def create_port(self, context, port):
        cidrs = (f"{ip['ip_address']}/28" for ip in port["fixed_ips"])
        self._add(
            "Logical_Switch_Port",
            port["id"],
            type="",
            options={},
            addresses=["unknown"],
            external_ids={
                "neutron:device_owner": port["device_owner"],
                "neutron:cidrs": " ".join(cidrs),
            },
        )

    def _create_router(self, context, router):
        name = ovn_utils.ovn_name(router["id"])
        self._add(
            "Logical_Router",
            name,
            ports=[],
            policies=[],
            static_routes=[],
            external_ids={},
        )

    def create_router_port(self, context, router_id, interface):
        core, admin = directory.get_plugin(), neutron_context.get_admin_context
        port = core.get_port(admin(), interface["port_id"])
        networks = []
        for address in port["fixed_ips"]:
            cidr = core.get_subnet(admin(), address["subnet_id"])["cidr"]
            networks.append(f"{address['ip_address']}/{cidr.split('/')[1]}")
        name = self._drop_router_port(port["id"])
        row = self._add(
            "Logical_Router_Port", name, networks=networks, external_ids={}
        )
        self._nb_idl.router(router_id).ports.append(row)
        self.update_router_port(context, port)

    def update_router_port(self, context, port):
        self._nb_idl.rows["Logical_Switch_Port"][port["id"]].type = "router"

    def _drop_router_port(self, port_id):
        name = ovn_utils.ovn_lrouter_port_name(port_id)
        self._nb_idl.rows["Logical_Router_Port"].pop(name, None)
        for router in self._nb_idl.rows["Logical_Router"].values():
            router.ports = [each for each in router.ports if each.name != name]
        return name

    def _delete_port(self, payload):
        self._nb_idl.rows["Logical_Switch_Port"].pop(payload.resource_id, None)
        self._drop_router_port(payload.resource_id)

    def _update_routes(self, payload):
        name = ovn_utils.ovn_name(payload.resource_id)
        router = self._nb_idl.lookup("Logical_Router", name, None)
        if router and self._nb_idl.idl.connected:
            revision = str(payload.latest_state["revision_number"])
            router.external_ids["neutron:revision_number"] = revision
            router.static_routes = [
                Row(
                    ip_prefix=str(route["destination"]),
                    nexthop=str(route["nexthop"]),
                    policy=[],
                )
                for route in payload.latest_state["routes"]
            ]
