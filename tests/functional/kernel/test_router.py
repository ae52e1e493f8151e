"""An L3 agent's router with ESP in the kernel, where NAT comes first."""

import json
import pathlib
import subprocess
import sys
import tempfile

from tests.functional.kernel import bed
from tests.functional.kernel import guest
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
vpn_device_driver = {_DRIVERS}.strongswan_ipsec.StrongSwanDriver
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


def router(floating_ips=(), routes=()):
    """Its gateway is only IPv4, and in another address scope than the VM."""
    outside = (bed.GATEWAY[4], "172.24.4.0/24", bed.FAR_END[4])
    inside = [
        (address, bed.LOCAL_CIDR[version], address)
        for version, address in ((4, "10.1.0.1"), (6, "fd00:1::1"))
    ]
    return {
        "id": ROUTER,
        "project_id": "project",
        "distributed": False,
        "ha": False,
        "enable_snat": True,
        "external_gateway_info": {"network_id": "outside"},
        "gw_port": port(1, "outside", "public", outside),
        "_interfaces": [port(2, "inside", "private", *inside)],
        "_floatingips": list(floating_ips),
        "routes": list(routes),
    }


@guest.in_guest
class RouterTest(bed.BedTestCase):
    def setUp(self):
        super().setUp()
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        self.options = pathlib.Path(self.folder, "agent.conf")
        self.options.write_text(_OPTIONS.format(folder=self.folder))
        self.state = {"id": ROUTER, "router": router(), "services": []}
        self.start_agent()

    def start_agent(self):
        program = "tests.functional.kernel.l3_agent"
        self.agent = self.enterContext(
            subprocess.Popen(
                [sys.executable, "-m", program, "--config-file", self.options],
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

    def our_rules(self):
        script = "iptables-save; ip6tables-save; ip xfrm policy; ip rule"
        listing = subprocess.check_output(
            ["ip", "netns", "exec", NAMESPACE, "sh", "-c", script], text=True
        )
        words = ("ipsec", "500,4500", "priority", "lookup 221")
        return [
            line
            for line in listing.splitlines()
            if any(word in line for word in words)
        ]

    def test_tunnel_traffic_escapes_nat_from_first_to_last(self):
        early = self.flow(4)
        waiting.wait_until(
            lambda: early.answered() == bed.GATEWAY[4], "SNAT without a VPN"
        )
        self.accept()
        both = bed.service(ROUTER, bed.connection(4), bed.connection(6))
        self.tell(services=[both])
        self.assert_carries(4, early)
        self.assert_carries(6)
        self.assertEqual(
            {b"500"}, {sa["remote-port"] for sa in self.far_sas()}
        )

        route = {"destination": "10.7.0.0/24", "nexthop": bed.VM[4]}
        with self.no_gap():
            self.tell(router=router([FLOATING_IP]))
            self.tell(router=router([FLOATING_IP], [route]))
            self.agent.kill()
            self.start_agent()
            self.tell(router=router())
        self.assert_carries(6)
        self.tell(router=router([FLOATING_IP]))

        with self.nothing_in_clear():
            self.refuse()
            for version in (4, 6):
                self.assertIsNone(self.flow(version).answered())
            self.accept()
            self.assert_carries(4)

        self.assertNotEqual([], self.our_rules())
        self.tell(services=[])
        waiting.wait_until(lambda: not self.our_rules(), "our rules to go")
        self.assertEqual(
            FLOATING_IP["floating_ip_address"], self.flow(4).answered(5)
        )
