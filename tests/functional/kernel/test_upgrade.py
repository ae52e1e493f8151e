"""An L3 agent with Libreswan goes from the first release to the checkout.

The servers are stand-ins here. They send the same to the agents of every
daemon, and faults/test_upgrade.py upgrades real ones under a released agent.
"""

import pathlib
import subprocess
import sys
import tempfile

from tests.functional import selection
from tests.functional.kernel import guest
from tests.functional.kernel import network
from tests.functional.kernel import test_router
from tests.functional.kernel import tunnels
from tools.lab import venvs
from tools.lab import waiting

_PRINT_CODE_PATH = "import neutron_vpnaas; print(neutron_vpnaas.__file__)"


@selection.long("It starts an L3 agent twice in user-mode Linux.")
@guest.in_guest
class LibreswanTest(test_router.RouterTestCase):
    release = 13
    driver = "libreswan_ipsec.LibreSwanDriver"

    def setUp(self):
        # Python imports from its working folder first, so the released agent
        # gets one that has the tests but not the checkout's package.
        self.working_folder = self.enterContext(tempfile.TemporaryDirectory())
        for name in ("tests", "tools"):
            link = pathlib.Path(self.working_folder, name)
            link.symlink_to(venvs.CHECKOUT / name)
        self.python = guest.RELEASED.resolve() / "bin/python"
        super().setUp()

    def test_tunnel_outlives_the_upgrade(self):
        kept, edited = tunnels.connection(), tunnels.connection(1)
        self.assert_runs_from(guest.RELEASED.resolve())
        self.far.accept(kept, edited)
        self.want(kept, edited)
        self.assert_carries(kept, edited)
        before = self.daemon_and_spis(kept)
        with self.no_gap(kept):
            self.check_key_change(kept, edited | {"psk": "before"})
            self.agent.kill()
            self.python, self.working_folder = sys.executable, None
            self.start_agent()
            self.check_key_change(kept, edited | {"psk": "after"})
        self.assert_runs_from(venvs.CHECKOUT)
        self.assertEqual(before, self.daemon_and_spis(kept))

    def check_key_change(self, kept, edited):
        """The SAs of the old key go, and the new key brings new ones."""
        old = self.spis(edited)
        self.assertTrue(old & self.our_spis())
        self.want(kept, edited)
        waiting.wait_until(lambda: not old & self.our_spis(), "the SAs to go")
        self.far.accept(edited)
        self.assertEqual([], self.not_carried(edited, timeout=60))

    def assert_runs_from(self, folder):
        argv = [self.python, "-c", _PRINT_CODE_PATH]
        path = subprocess.check_output(
            argv, cwd=self.working_folder, text=True
        )
        self.assertIn(folder, pathlib.Path(path.strip()).parents)

    def daemon_and_spis(self, row):
        plutos = network.shell("pgrep --exact pluto", self.namespace).split()
        here = network.ip(f"netns pids {self.namespace}").split()
        (pluto,) = set(plutos) & set(here)
        return pluto, self.spis(row)

    def spis(self, row):
        return {state.spi for state in self.far_states(row)}

    def our_spis(self):
        return {state.spi for state in network.states(self.namespace)}
