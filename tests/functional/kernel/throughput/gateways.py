"""The agent's tunnel in each profile, with a strongSwan at the far end."""

import contextlib
import time

from neutron_vpnaas.agent import runtime
from neutron_vpnaas.agent.daemons import choice
from neutron_vpnaas.agent.ovn import namespace
from tests.functional.kernel import farends
from tests.functional.kernel import network
from tests.functional.kernel import test_router
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tests.functional.kernel.throughput import paths
from tools.lab import nodes
from tools.lab import routed
from tools.lab import waiting

# No cipher of the API costs this kernel less, or hides less of the rest.
_CIPHER = {"encryption_algorithm": "aes-128", "auth_algorithm": "sha1"}
_FAR_CIPHER = "aes128-sha1-modp2048"
_QUIET_SECONDS = 2


class Ovn(transit_bed.TransitTestCase):
    # The VPN's namespace has no rules but the agent's.
    neutrons_rules = ""

    def setUp(self):
        super().setUp()
        # The VM takes the router's place, so that the path has no more hops
        # than a bare one.
        network.ip(
            "address flush inside\naddress flush to-transit\n"
            "link set to-vm master to-transit"
        )
        network.ip(
            "address add 169.254.0.1/28 dev eth0\n"
            "route replace default via 169.254.0.2",
            "vm",
        )
        conf = transit_bed.configuration(self.base)
        conf.clear_override("enable_detailed_logging", "ipsec")
        daemon = choice.make_strongswan(conf)
        steps = namespace.TransitNamespace(self.bridges, False, daemon.observe)
        self.agent = runtime.Runtime(conf, self.server, steps, daemon)
        self.agent.start()


class L3(test_router.RouterTestCase):
    driver = "strongswan_ipsec.StrongSwanDriver"

    def setUp(self):
        super().setUp()
        self.neutrons_rules = network.shell("iptables-save", self.namespace)

    def start_far_end(self):
        """Each tunnel brings its own."""

    def first_router(self):
        outside = tunnels.GATEWAY[4], "172.24.4.0/24", tunnels.NEXT_HOP[4]
        own = {cidr: cidr.replace("0/24", "1") for cidr in paths.LOCAL_CIDRS}
        inside = [(address, cidr, address) for cidr, address in own.items()]
        return test_router.router() | {
            "gw_port": test_router.port(1, "outside", None, outside),
            "_interfaces": [test_router.port(2, "inside", None, *inside)],
        }


class _PolicyBased(farends.StrongSwan):
    def add_hosts(self, *rows):
        """The path has its host already."""


def path_through(gateway):
    path = paths.Path("vm", gateway.namespace, farends.NAMESPACE, "host")
    network.ip(f"address add {paths.PEER}/24 dev eth0", path.far)
    path.add_host()
    return path


@contextlib.contextmanager
def tunnel(gateway, path, local_cidrs, peer_cidrs, is_routed):
    """Have the agent run one connection, whose pairs share an SA."""
    # A lenient connection is not rekeyed at once, which takes long here.
    row = tunnels.connection(
        strict=False,
        ipsec=_CIPHER,
        local_cidrs=local_cidrs,
        peer_cidrs=peer_cidrs,
    )
    if is_routed:
        plan = routed.Plan(
            tunnels.GATEWAY[4],
            routed.tunnels_at([paths.PEER]),
            bgp=None,
            cloud_cidrs=local_cidrs,
            esp=_FAR_CIPHER,
        )
        far = routed.Gateway(nodes.Local(), plan, path.far, kernel_esp=True)
        far.load()
        row |= plan.cloud_fields()
    else:
        far = _PolicyBased()
        far.accept(row | {"far_children": [(peer_cidrs, local_cidrs)]})
    gateway.want(row)
    path.wait_for_traffic()
    time.sleep(_QUIET_SECONDS)
    yield
    gateway.want()
    waiting.wait_until(lambda: not network.states(path.far), "its end", 90, 1)
    far.stop()
    devices = far.devices if is_routed else ()
    network.ip(
        "".join(f"link delete {name}\n" for name in devices)
        + "xfrm policy flush",
        path.far,
    )
