"""Tunnels on each supported Neutron, installed under its upper-constraints."""

from tests.functional import pki
from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import cli
from tools.lab import series
from tools.lab import spec
from tools.lab import waiting


def _spec(profile, release):
    return spec.Spec(profile, 1, release.ours, release.ours)


class _Release:
    def test_tunnel_follows_an_edit_and_the_client_sees_it(self):
        end = self.new_end("10.1.0.0/24")
        far, ours = self.connect_far_end(end)
        self.update(ours, psk="another key")
        self.wait_for("DOWN", ours)
        self.assert_cut(end.hosts[0], far.hosts[0])
        self.update(ours, psk=case.KEY)
        with cli.Session(self.cloud.controller, self.release.client) as client:
            client.run(f"vpn ipsec site connection wait {ours}")
            shown = client.run(f"vpn ipsec site connection diagnose {ours}")
            # Each release of cryptography words its errors differently.
            self.cloud.controller.write("/root/ca", pki.authority("ca").chain)
            client.run("vpn certificate create ca --file /root/ca")
        self.assertIn("10.1.0.0/24 <-> 10.9.0.0/24: UP", shown.stdout)
        self.assert_far_end_counts(end, far)
        if self.spec.profile == "ovn":
            self.assert_maintenance_worker_repairs(end)

    def assert_maintenance_worker_repairs(self, end):
        def policies(verb):
            argv = (
                "ovn-nbctl",
                f"lr-policy-{verb}",
                f"neutron-{end.router_id}",
            )
            return self.cloud.controller.run(*argv).stdout

        before = policies("list")
        self.assertIn("10.9.0.0/24", before)
        policies("del")
        waiting.wait_until(lambda: policies("list") == before, "the repair")


@selection.ci("It installs and boots another Neutron.")
class OldestOvnTest(_Release, case.TunnelTestCase):
    release = series.OLDEST
    spec = _spec("ovn", release)


@selection.long("CI boots this Neutron with OVN.")
class OldestL3Test(_Release, case.L3TestCase):
    release = series.OLDEST
    spec = _spec("l3", release)


@selection.long("The network node of CI runs under the same constraints.")
class NewestOvnTest(_Release, case.TunnelTestCase):
    release = series.NEWEST
    spec = _spec("ovn", release)
