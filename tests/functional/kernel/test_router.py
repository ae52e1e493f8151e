"""An L3 agent's router with kernel ESP, which encrypts only after NAT."""

import json
import pathlib
import subprocess
import sys
import tempfile

from tests.functional import selection
from tests.functional.kernel import bed
from tests.functional.kernel import guest
from tests.functional.kernel import network
from tests.functional.kernel import tunnels
from tools.lab import waiting

ROUTER = "0b0b0b0b-0000-4000-8000-000000000002"
NAMESPACE = f"qrouter-{ROUTER}"
FLOATING_IP = {
    "id": "floating",
    "port_id": "vm",
    "status": "ACTIVE",
    "floating_ip_address": "172.24.4.30",
    "fixed_ip_address": bed.VM[4],
    "fixed_ip_address_scope": "private",
}
_DRIVERS = "neutron_vpnaas.services.vpn.device_drivers"
_OPTIONS = f"""
[DEFAULT]
transport_url = fake:/
state_path = {{folder}}
log_file = /lab/agent.log
enable_metadata_proxy = false
interface_driver = tests.functional.kernel.l3_agent.BridgeDriver
[agent]
extensions = vpnaas
root_helper =
[oslo_concurrency]
lock_path = {{folder}}
[vpnagent]
vpn_device_driver = {_DRIVERS}.{{driver}}
"""


def port(number, network, scope, *subnets):
    """Each subnet is (our address, its CIDR, its gateway)."""
    return {
        "id": f"port{number}",
        "network_id": network,
        "mac_address": f"fa:16:3e:00:00:0{number}",
        "admin_state_up": True,
        "mtu": 1500,
        "address_scopes": {"4": scope, "6": scope},
        "fixed_ips": [
            {
                "ip_address": address,
                "prefixlen": int(cidr.partition("/")[2]),
                "subnet_id": cidr,
            }
            for address, cidr, _ in subnets
        ],
        "subnets": [
            {
                "id": cidr,
                "cidr": cidr,
                "gateway_ip": gateway,
                "ipv6_ra_mode": None,
                "ipv6_address_mode": None,
                "dns_nameservers": [],
                "subnetpool_id": None,
            }
            for _, cidr, gateway in subnets
        ],
    }


def router(floating_ips=(), routes=(), ipv6_gateway=False, snat=True):
    """Describe a router whose gateway is outside the VM's address scope."""
    outside = [
        (tunnels.GATEWAY[version], cidr, tunnels.NEXT_HOP[version])
        for version, cidr in ((4, "172.24.4.0/24"), (6, "2001:db8:e::/64"))
        if version == 4 or ipv6_gateway
    ]
    inside = [
        (address, tunnels.LOCAL_CIDRS[version][0], address)
        for version, address in ((4, "10.1.0.1"), (6, "fd00:1::1"))
    ]
    return {
        "id": ROUTER,
        "project_id": "project",
        "distributed": False,
        "ha": False,
        "enable_snat": snat,
        "external_gateway_info": {"network_id": "outside"},
        "gw_port": port(1, "outside", "public", *outside),
        "_interfaces": [port(2, "inside", "private", *inside)],
        "_floatingips": list(floating_ips),
        "routes": list(routes),
    }


class RouterTestCase(bed.BedTestCase):
    namespace = NAMESPACE
    driver = None
    # The interpreter and the working folder decide whose code the agent runs.
    python, working_folder = sys.executable, None

    def setUp(self):
        super().setUp()
        self.start_far_end()
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        self.options = pathlib.Path(self.folder, "agent.conf")
        self.options.write_text(
            _OPTIONS.format(folder=self.folder, driver=self.driver)
        )
        self.state = {"id": ROUTER, "services": []}
        self.state["router"] = self.first_router()
        self.start_agent()

    def first_router(self):
        return router()

    def start_agent(self):
        program = "tests.functional.kernel.l3_agent"
        self.agent = self.enterContext(
            subprocess.Popen(
                [
                    self.python,
                    "-Wignore",
                    "-m",
                    program,
                    "--config-file",
                    self.options,
                ],
                cwd=self.working_folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        self.addCleanup(self.agent.kill)
        self.tell()

    def tell(self, **changes):
        self.state |= changes
        print(json.dumps(self.state), file=self.agent.stdin, flush=True)
        self.assertEqual("done\n", self.agent.stdout.readline())

    def want(self, *rows):
        self.tell(services=[tunnels.service(ROUTER, *rows)] if rows else [])

    def our_rules(self):
        script = "iptables-save; ip6tables-save; ip xfrm policy; ip rule"
        words = ("ipsec", "500,4500", "priority", "lookup 221", "vpnaas")
        return [
            line
            for line in network.shell(script, NAMESPACE).splitlines()
            if any(word in line for word in words)
        ]


class _Life:
    """The checks share a test, as an L3 agent is slow to start here."""

    def test_tunnel_traffic_escapes_nat_from_first_to_last(self):
        self.v4, self.v6 = tunnels.connection(), tunnels.connection(1, inner=6)
        self.far.accept(self.v4, self.v6)
        self.check_flow_that_began_under_snat()
        self.check_router_updates_and_restart()
        self.check_guard()
        self.check_wide_peer_cidr()
        self.check_removal()

    def check_flow_that_began_under_snat(self):
        (early,) = self.flows(self.v4)
        waiting.wait_until(
            lambda: early.answered() == tunnels.GATEWAY[4], "SNAT"
        )
        self.want(self.v4, self.v6)
        self.assert_carries(self.v4, flows=[early])
        self.assert_carries(self.v6)
        ports = {sa["remote-port"] for sa in self.far.ike_sas()}
        self.assertEqual({b"500"}, ports)

    def check_router_updates_and_restart(self):
        route = {"destination": "10.7.0.0/24", "nexthop": bed.VM[4]}
        with self.no_gap(self.v4):
            self.tell(router=router([FLOATING_IP]))
            self.tell(router=router([FLOATING_IP], [route]))
            self.agent.kill()
            self.start_agent()
            self.tell(router=router(snat=False, ipv6_gateway=True))
            self.tell(router=router([FLOATING_IP], ipv6_gateway=True))
        self.assert_carries(self.v6)

    def check_guard(self):
        inbound = []
        for version, row in ((4, self.v4), (6, self.v6)):
            network.echo("vm", bed.VM[version])
            peer = tunnels.host_in(row["peer_cidrs"][0])
            inbound.append(self.open_flow("far", peer, bed.VM[version]))
            self.assertEqual(peer, inbound[-1].answered(timeout=5))
        with self.nothing_in_clear():
            self.far.refuse(self.v4, self.v6)
            for row, flow in zip((self.v4, self.v6), inbound, strict=True):
                self.assert_stopped(row)
                self.assertIsNone(flow.answered())
            self.far.accept(self.v4)
            self.assert_carries(self.v4)

    def check_wide_peer_cidr(self):
        """The VM still reaches its router, whose address the CIDR holds."""
        wide = self.v4 | {"peer_cidrs": ["10.0.0.0/8"]}
        flows = self.flows(self.v4)
        self.far.refuse(self.v4)
        self.far.accept(wide)
        self.want(wide)
        self.assert_carries(wide, flows=flows)
        network.echo(NAMESPACE, "10.1.0.1")
        at_home = self.open_flow("vm", bed.VM[4], "10.1.0.1")
        self.assertEqual(bed.VM[4], at_home.answered(timeout=5))

    def check_removal(self):
        self.assertNotEqual([], self.our_rules())
        self.want()
        waiting.wait_until(lambda: not self.our_rules(), "our rules to go")
        (flow,) = self.flows(self.v4)
        self.assertEqual(FLOATING_IP["floating_ip_address"], flow.answered(5))


@selection.long("CI runs it with Libreswan.")
@guest.in_guest
class StrongSwan12Test(_Life, RouterTestCase):
    release = 12
    driver = "strongswan_ipsec.StrongSwanDriver"


@selection.long("CI runs it with Libreswan.")
@guest.in_guest
class StrongSwanTest(_Life, RouterTestCase):
    release = 13
    driver = "strongswan_ipsec.StrongSwanDriver"


@selection.ci("It starts an L3 agent twice in user-mode Linux.")
@guest.in_guest
class LibreswanTest(_Life, RouterTestCase):
    release = 13
    driver = "libreswan_ipsec.LibreSwanDriver"
