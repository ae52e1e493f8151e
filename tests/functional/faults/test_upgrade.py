"""A live cloud goes from the release to the checkout, and keeps its SAs.

The servers are upgraded first, and the agent later. Libreswan needs kernel
ESP, so kernel/test_upgrade.py upgrades its agent.
"""

import contextlib
import dataclasses
import re

from tests.functional import cloud
from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import fabric
from tools.lab import farend
from tools.lab import neutron
from tools.lab import options
from tools.lab import released
from tools.lab import spec
from tools.lab import venvs

# The logs must show whose code each process runs. An agent's lines name their
# source file. The servers log nothing of ours, so they announce their imports.
_FORMAT = "%(asctime)s %(levelname)s <%(pathname)s> %(message)s"
_LOG_OPTIONS = {
    "DEFAULT": {
        "logging_context_format_string": _FORMAT,
        "logging_default_format_string": _FORMAT,
    }
}
_ANNOUNCE_IMPORTS = """
import sys

class Announcer:
    def find_spec(self, name, path, target=None):
        if name.rpartition(".")[0] == "neutron_vpnaas":
            print(f"Importing {name} <{path[0]}/>", file=sys.stderr)

sys.meta_path.insert(0, Announcer())
"""
_CODE_FOLDER = re.compile(r"<(/opt/\S+?)(?:/lib/\S+)?/neutron_vpnaas/\S*>")


@dataclasses.dataclass
class _Tunnel:
    end: case.End
    connection: str
    far: farend.FarEnd

    def pinging(self):
        return self.end.hosts[0].pinging(self.far.hosts[0].address)

    def packets_received(self):
        return sum(sa.packets_in for sa in self.far.child_sas())


class _Upgrade:
    def setUp(self):
        # An upgraded cloud no longer fits its spec, so no other test gets it.
        self.addCleanup(cloud.close_shared_lab)
        super().setUp()
        (self.host,) = self.cloud.chassis
        self.tunnels = []

    @selection.ci("It boots a cloud on the first release.")
    def test_tunnels_outlive_the_upgrade(self):
        self.before_upgrade()
        with self.assert_undisturbed(*self.tunnels):
            self.upgrade_servers()
            self.upgrade_agent()
        self.after_upgrade()

    def before_upgrade(self):
        """Create, on the release, what must outlive the upgrade."""
        self.end = self.new_end("10.1.0.0/24")
        self.add_tunnel(self.end)
        # On OVN, the release lets some of this tunnel's traffic out in clear.
        self.wide = self.new_end("10.2.0.0/24", "10.2.1.0/24")
        wide = self.group("cidr", ["10.0.0.0/8", "172.24.0.0/16"])
        self.add_tunnel(self.wide, peer_ep_group_id=wide)

    def after_upgrade(self):
        """Check the upgraded cloud. Tunnels may now be disturbed."""
        inside, other = self.wide.hosts
        with self.cloud.capture(f"icmp and host {fabric.GATEWAY_V4}") as seen:
            self.assertFalse(inside.ping(fabric.GATEWAY_V4))
        self.assertEqual([], seen.packets())
        other.wait_for_reply(fabric.GATEWAY_V4)
        inside.wait_for_reply(other.address)
        self.assert_follows_the_api(self.tunnels[0])

    def add_tunnel(self, end, **settings):
        """Connect to a new far end, and wait for traffic and for ACTIVE."""
        far = self.far_end(f"10.9.{len(self.tunnels)}.0/24")
        far.load(swanctl_conf.render(far, end))
        tunnel = _Tunnel(end, self.connect(end, far, **settings), far)
        self.tunnels.append(tunnel)
        self.assert_works(tunnel)
        return tunnel

    def upgrade_servers(self):
        servers = self.cloud.servers.values()
        self.assert_run_from(released.RELEASED.path, *servers)
        released.upgrade_servers(self.cloud)
        # The released agent must apply a new connection and edits of it, and
        # the new servers must accept the statuses that it reports.
        self.assert_follows_the_api(self.add_tunnel(self.end))
        self.assert_run_from(venvs.SOURCE, *servers)

    def upgrade_agent(self):
        self.assert_run_from(released.RELEASED.path, self.host.agent)
        released.install_checkout(self.host.node)
        self.restart_agent(self.host, {})
        # A new tunnel shows that the agent has reconciled the whole router.
        ends = {each.end.router_id: each.end for each in self.tunnels}
        for end in ends.values():
            self.add_tunnel(end)
        self.assert_run_from(venvs.SOURCE, self.host.agent)

    def assert_run_from(self, folder, *processes):
        """Each process last loaded our code from this folder."""
        for each in processes:
            folders = _CODE_FOLDER.findall(each.log())
            self.assertEqual([folder], folders[-1:], str(each))

    @contextlib.contextmanager
    def assert_undisturbed(self, *tunnels):
        """The daemons and the SAs stay the same, and carry every ping."""
        before = [self.daemon_and_spis(each) for each in tunnels]
        counts = [each.packets_received() for each in tunnels]
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(each.pinging()) for each in tunnels]
            yield
        self.assertEqual(before, [self.daemon_and_spis(t) for t in tunnels])
        for tunnel, count, stream in zip(
            tunnels, counts, streams, strict=True
        ):
            self.assert_lossless(stream)
            received = tunnel.packets_received() - count
            self.assertGreaterEqual(received, stream.sent)
            self.assertEqual("ACTIVE", self.status(tunnel.connection))

    def daemon_and_spis(self, tunnel):
        far = tunnel.far
        return {
            "daemon": self.daemon_pid(tunnel.end),
            "IKE SAs": {sa["initiator-spi"] for sa in far.ike_sas()},
            "our child SAs": self.spis(tunnel.end, tunnel.connection),
            "its child SAs": {sa.spi_in for sa in far.child_sas()},
        }

    def assert_works(self, tunnel):
        self.assert_carries_all(tunnel.end, tunnel.connection, tunnel.far)
        self.wait_for("ACTIVE", tunnel.connection)

    def assert_follows_the_api(self, tunnel):
        self.update(tunnel.connection, admin_state_up=False)
        self.wait_for("DOWN", tunnel.connection)
        self.assert_switched_off(tunnel.end.hosts[0], tunnel.far.hosts[0])
        self.update(tunnel.connection, admin_state_up=True)
        self.assert_works(tunnel)


def _spec(profile):
    return spec.Spec(
        profile,
        chassis=1,
        server=released.RELEASED,
        agents=released.RELEASED,
        agent_options=options.merge(case.AGENT_OPTIONS, _LOG_OPTIONS),
        files={
            neutron.SITECUSTOMIZE: neutron.RARE_COLLECTION + _ANNOUNCE_IMPORTS
        },
    )


class OvnUpgradeTest(_Upgrade, case.TunnelTestCase):
    spec = _spec("ovn")


class L3UpgradeTest(_Upgrade, case.L3TestCase):
    spec = _spec("l3")
