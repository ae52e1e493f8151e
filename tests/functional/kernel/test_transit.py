"""The OVN profile's namespace with ESP in the kernel."""

import ipaddress
import subprocess
import tempfile

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import runtime
from neutron_vpnaas.agent.daemons import strongswan
from neutron_vpnaas.agent.sites import switch
from neutron_vpnaas.agent.sites import transit
from neutron_vpnaas.conf import agent as options
from tests.functional.kernel import bed
from tests.functional.kernel import guest
from tools.lab import waiting

ROUTER = "0a0a0a0a-0000-4000-8000-000000000001"

# This kernel's first namespace plays the OVN router.
_ROUTER = f"""
link add to-transit up type bridge
address add 169.254.0.1/28 dev to-transit
address add 10.1.0.1/24 dev inside
route add {bed.PEER_CIDR[4]} via 169.254.0.2
"""


class Bridges:
    """Plugs ports into Linux bridges, in place of Open vSwitch."""

    def __init__(self):
        self.plugged = set()

    def watch(self, wake):
        pass

    def state(self, device):
        return switch.PortState(1, bound=True) if self.plugged else None

    def plug(self, router_id, ports, mtu):
        for device, bridge in zip(
            ports, ("outside", "to-transit"), strict=True
        ):
            if device not in self.plugged:
                peer = f"type veth peer name {device}"
                bed.ip(f"link add to-{device} up master {bridge} {peer}")
                self.plugged.add(device)

    def unplug(self, router_id, devices):
        self.plugged.difference_update(devices)

    def router_ids(self):
        return set()


class Server:
    def __init__(self):
        self.services, self.statuses = [], {}

    def fetch(self, router_ids):
        return protocols.Snapshot(
            wire.read_routers(self.services),
            wire.read_statuses(self.services) | self.statuses,
        )

    def fetch_transit(self, router_id):
        def port(id, *addresses):
            mac = f"fa:16:3e:00:00:0{id}"
            return model.Port(
                id, mac, (*map(ipaddress.ip_interface, addresses),)
            )

        return model.Transit(
            port("1", f"{bed.GATEWAY[4]}/24", f"{bed.GATEWAY[6]}/64"),
            tuple(map(ipaddress.ip_address, bed.FAR_END.values())),
            1500,
            port("2", "169.254.0.2/28"),
            ipaddress.ip_address("169.254.0.1"),
        )

    def report(self, reports):
        for report in reports:
            self.statuses.update(report.connections)


@guest.in_guest
class TransitTest(bed.BedTestCase):
    def setUp(self):
        super().setUp()
        bed.ip(_ROUTER)
        subprocess.run(["sysctl", "-q", "net.ipv4.ip_forward=1"], check=True)
        self.base = self.enterContext(tempfile.TemporaryDirectory())
        conf = cfg.ConfigOpts()
        options.register_ovn_options(conf)
        conf.set_override("config_base_dir", self.base, "ipsec")
        self.server = Server()
        self.agent = runtime.Runtime(
            conf,
            self.server,
            transit.TransitSite(Bridges(), userspace_esp=False),
            strongswan.StrongSwan(conf),
        )
        self.agent.start()
        self.addCleanup(self.agent.stop)
        self.addCleanup(self.agent.remove, ROUTER, timeout=30)

    def want(self, connection, status):
        self.server.services = [bed.service(ROUTER, connection)]
        self.agent.fetcher.refresh(ROUTER)
        self.wait_for(connection, status)

    def wait_for(self, connection, status):
        waiting.wait_until(
            lambda: self.server.statuses.get(connection["id"]) == status,
            status,
        )

    def test_traffic_passes_in_the_tunnel_or_not_at_all(self):
        connection = bed.connection()
        heard_by_vm = self.echo("vm", bed.VM[4])
        inbound = self.flow(4, source="far", target=bed.VM)
        with self.nothing_in_clear():
            self.accept()
            self.want(connection, "ACTIVE")
            self.assert_carries(4)
            self.assertEqual(bed.PEER_HOST[4], inbound.answered(timeout=5))
            self.refuse()
            self.wait_for(connection, "DOWN")
            self.assertIsNone(self.flow(4).answered())
            self.assertIsNone(inbound.answered())
            self.assertEqual(1, len(heard_by_vm))
            self.accept()
            self.assert_carries(4)
            self.want(connection | {"admin_state_up": False}, "DOWN")
            self.assertIsNone(self.flow(4).answered())

    def test_killed_daemon_leaves_no_sa_behind(self):
        self.accept(outer=6)
        self.want(bed.connection(outer=6), "ACTIVE")
        with self.nothing_in_clear():
            self.assert_carries(4)
            (old,) = self.far_sas()
            bed.kill_daemon(self.base, ROUTER)
            waiting.wait_until(
                lambda: (
                    old["uniqueid"]
                    not in [sa["uniqueid"] for sa in self.far_sas()]
                ),
                "the far end to drop the old SA",
            )
            self.assert_carries(4)
        states = subprocess.check_output(
            ["ip", "-oneline", "-netns", f"qvpn-{ROUTER}", "xfrm", "state"]
        )
        self.assertEqual(2, len(states.splitlines()))
