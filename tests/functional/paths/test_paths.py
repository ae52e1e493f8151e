"""The packet-path test on whole clouds, with ESP in user space."""

import dataclasses
import functools
import ipaddress
import itertools
import os

from tests.functional import selection
from tests.functional.paths import model
from tests.functional.paths import proof
from tests.functional.paths import routers
from tests.functional.tunnels import case
from tools.lab import errors
from tools.lab import fabric
from tools.lab import released
from tools.lab import services
from tools.lab import sites
from tools.lab import waiting

_LONG_ROUNDS = proof.rounds(25)
_FAR_END_SETUP = """
sysctl -qw net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0
for address; do ip address add "$address" dev lo; done
"""
_KILL = """
kill -s KILL "$(cat "$1/var/run/charon.pid")" || true
"""
_serials = itertools.count()


def _spec(shared):
    """PATH_CODE=released shows that the test fails on the first release."""
    if os.environ.get("PATH_CODE") != "released":
        return shared
    code = released.RELEASED
    return dataclasses.replace(shared, server=code, agents=code)


class Paths(proof.Proof):
    """The lab of the packet-path test, for a subclass of TunnelTestCase."""

    is_ovn = False
    router_fields = ()

    def setUp(self):
        super().setUp()
        site = sites.build(self.cloud, "paths", [], **dict(self.router_fields))
        # Neutron's default IPv6 gateway is an address that all routers answer.
        self.subnets = {
            cidr: site.add_subnet(
                cidr, gateway_ip=str(ipaddress.ip_network(cidr)[1])
            )
            for cidr in routers.SUBNETS
        }
        self.hosts = {
            cidr: site.add_vm(subnet, chassis)
            for (cidr, subnet), chassis in zip(
                self.subnets.items(), itertools.cycle(self.cloud.chassis)
            )
        }
        self.vms = {cidr: vm.address for cidr, vm in self.hosts.items()}
        self.end = case.add_service(self.api, site)
        self.addCleanup(self.remove_router)
        self.api.update(
            "ports",
            self.port(routers.C),
            security_groups=[],
            port_security_enabled=False,
        )
        self.peers = list(map(self.open_far_end, range(routers.PEERS)))
        self.connections, self.floating_ips = {}, {}

    def remove_router(self):
        self.api.update("routers", self.end.router_id, routes=[])
        for id_ in self.floating_ips.values():
            self.api.delete("floatingips", id_)
        own = {subnet["id"] for subnet in self.subnets.values()}
        for group in self.api.list(case.GROUPS, type="subnet"):
            if own.intersection(group["endpoints"]):
                self.api.delete(case.GROUPS, group["id"])
        self.api.delete(case.SERVICES, self.end.service["id"])
        self.end.site.delete()

    def add_targets(self, far):
        far.node.shell(_FAR_END_SETUP, *routers.BEHIND_PEERS)

    def open_far_end(self, number):
        far = self.far_end()
        self.add_targets(far)
        far.load(proof.FAR_END.replace("ADDRESS", far.address))
        return far

    def port(self, cidr):
        network = self.subnets[cidr]["network_id"]
        (port,) = self.api.list(
            "ports", network_id=network, device_owner="compute:lab"
        )
        return port["id"]

    def start_probe(self, place, mode, *arguments):
        places = {model.PLAIN: (self.cloud.fabric.switch, (), fabric.EXTERNAL)}
        for number, far in enumerate(self.peers):
            # Only packets that charon has decrypted come in on this device.
            places[model.at_peer(number)] = far.node, (), "ipsec0"
        for cidr, vm in self.hosts.items():
            inside = ("ip", "netns", "exec", vm.netns)
            places[model.in_subnet(cidr)] = vm.node, inside, "eth0"
        node, prefix, device = places[place]
        program = services.Service(
            node,
            f"probes{next(_serials)}",
            [*prefix, *proof.PROBES, mode, *(arguments or [device])],
            ready=lambda: program.log(),
        )
        self.addCleanup(program.delete_log)
        self.addCleanup(program.start().kill)
        return program.log

    def ping(self, subnet, target):
        return self.hosts[subnet].ping(target)

    def kill_daemon(self):
        chassis = self.chassis(self.end)
        chassis.node.shell(_KILL, chassis.router_folder(self.end.router_id))

    def change(self, before, after):
        """Send the requests for all differences at the same time."""
        jobs = [
            functools.partial(self.set_connection, number, old, new)
            for number, (old, new) in enumerate(
                zip(before.connections, after.connections, strict=True)
            )
            if old != new
        ]
        jobs += [
            functools.partial(self.toggle_floating_ip, cidr)
            for cidr in before.floating_ips ^ after.floating_ips
        ]
        waiting.together(
            *jobs, lambda: self.set_routes(before.routes, after.routes)
        )
        # Our rules must not keep Neutron from serving a floating IP.
        for id_ in self.floating_ips.values():
            self.wait_for("ACTIVE", id_, collection="floatingips")

    def set_connection(self, number, old, new):
        if new is None:
            self.api.delete(case.CONNECTIONS, self.connections.pop(number))
            return
        far = self.peers[number]
        local = [self.subnets[cidr]["id"] for cidr in new.local]
        key = "wrong" if new.state == model.WRONG_KEY else proof.KEY
        fields = self.tunnel_fields(number, key)
        fields["admin_state_up"] = new.state != model.DISABLED
        if not old or (old.local, old.peer) != (new.local, new.peer):
            fields["local_ep_group_id"] = self.group("subnet", local)
            fields["peer_ep_group_id"] = self.group("cidr", list(new.peer))
        if old:
            self.update(self.connections[number], **fields)
        else:
            far.cidrs = new.peer
            self.connections[number] = self.connect(self.end, far, **fields)
        if new.state == model.UNREADABLE:
            self.damage(self.connections[number])

    def tunnel_fields(self, number, key):
        return {"psk": key, "peer_id": self.peers[number].address}

    def damage(self, connection):
        self.cloud.database.sql(
            "UPDATE ipsec_site_connections SET peer_id = CHAR(7) "
            f"WHERE id = '{connection}'"
        )
        # Any edit makes the agents fetch it.
        mtu = self.api.show(case.CONNECTIONS, connection)["mtu"]
        self.update(connection, mtu=mtu - 1)

    def toggle_floating_ip(self, cidr):
        if cidr in self.floating_ips:
            self.api.delete("floatingips", self.floating_ips.pop(cidr))
        else:
            self.floating_ips[cidr] = self.api.create(
                "floatingips",
                floating_network_id=self.cloud.public_network["id"],
                port_id=self.port(cidr),
            )["id"]

    def set_routes(self, before, after):
        def next_hop(cidr, via):
            if via == routers.APPLIANCE:
                return self.vms[routers.C]
            return fabric.GATEWAY_V6 if ":" in cidr else fabric.GATEWAY_V4

        for verb, changes in (
            ("remove", before - after),
            ("add", after - before),
        ):
            routes = [
                {"destination": cidr, "nexthop": next_hop(cidr, via)}
                for cidr, via in sorted(changes)
            ]
            path = f"routers/{self.end.router_id}/{verb}_extraroutes"
            if routes:
                self.api.call("PUT", path, {"router": {"routes": routes}})


class Distributed:
    router_fields = (("distributed", True),)

    def setUp(self):
        super().setUp()
        # Neutron sends IPv6 to this namespace and gives it no way out, which
        # would hide a leak.
        namespace = f"fip-{self.cloud.public_network['id']}"
        route = ("route", "replace", "default", "via", fabric.GATEWAY_V6)
        for chassis in self.cloud.chassis:
            waiting.wait_until(
                functools.partial(
                    chassis.node.run, "ip", "-6", *route, netns=namespace
                ),
                "Neutron to build the namespace",
                ignore=(errors.CommandFailed,),
            )


class _Paths(Paths):
    @selection.ci("It builds a router and four far ends.")
    def test_briefly(self):
        self.prove(random_rounds=2)

    @selection.long("It takes many random rounds.")
    def test_at_length(self):
        self.prove(_LONG_ROUNDS)


class OvnTest(_Paths, case.TunnelTestCase):
    spec = _spec(case.TunnelTestCase.spec)
    is_ovn = True


@selection.long("CI runs it in kernel.test_paths.", "test_briefly")
class LegacyTest(_Paths, case.L3TestCase):
    spec = _spec(case.L3TestCase.spec)


@selection.long("CI runs it on a distributed router.", "test_briefly")
class HaTest(LegacyTest):
    router_fields = (("ha", True),)


class DistributedTest(Distributed, LegacyTest):
    pass
