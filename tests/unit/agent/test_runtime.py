import tempfile
import threading
import unittest

from oslo_config import cfg

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import runtime
from neutron_vpnaas.conf import agent as options
from tests.unit.agent import fakes
from tools.lab import waiting


class StuckNamespace(fakes.Namespace):
    def __init__(self):
        super().__init__()
        self.release = threading.Event()

    def ensure(self, this):
        if this.router.id == "stuck":
            self.release.wait()
        return super().ensure(this)


class RuntimeTest(unittest.TestCase):
    def setUp(self):
        conf = cfg.ConfigOpts()
        options.register_ovn_options(conf)
        folder = self.enterContext(tempfile.TemporaryDirectory())
        conf.set_override("config_base_dir", folder, "ipsec")
        self.server = fakes.Server(
            fakes.router("stuck", fakes.connection("c1")),
            fakes.router("free", fakes.connection("c2")),
        )
        self.server.statuses = dict.fromkeys(("c1", "c2"), "PENDING_CREATE")
        self.namespace, self.daemon = StuckNamespace(), fakes.Daemon()
        self.daemon.answering_peers = {"c1", "c2"}
        self.runtime = runtime.Runtime(
            conf, self.server, self.namespace, self.daemon
        )
        self.addCleanup(self.runtime.stop)
        self.addCleanup(self.namespace.release.set)

    def wait_for_active(self, id):
        waiting.wait_until(
            lambda: self.server.statuses[id] == "ACTIVE", id, interval=0.01
        )

    def test_stuck_router_holds_up_no_other(self):
        self.runtime.start()
        self.wait_for_active("c2")
        self.assertEqual("PENDING_CREATE", self.server.statuses["c1"])
        self.namespace.release.set()
        self.wait_for_active("c1")

    def test_event_before_the_first_fetch_removes_nothing(self):
        self.namespace.built = {"free"}
        self.server.away = True
        self.runtime.start()
        self.namespace.wake("free")
        # This goes through the queue after the event would have.
        self.namespace.built.add("marker")
        self.runtime.fetcher.drop("marker")
        waiting.wait_until(
            lambda: "marker" not in self.namespace.built,
            "a pass",
            interval=0.01,
        )
        self.assertEqual({"free"}, self.namespace.built)

    def test_reset_of_a_failing_router_is_refused_and_not_kept(self):
        self.namespace.broken = True
        self.runtime.start()
        self.assertEqual(["free"], self.runtime.prepare(["free"], timeout=30))
        with self.assertRaises(protocols.Failure):
            self.runtime.reset("free", "c2")
        self.assertEqual([], self.daemon.resets)

    def test_hung_daemon_keeps_only_one_request_waiting(self):
        entered = threading.Event()

        def inspect(router_id, connection):
            if router_id == "stuck":
                entered.set()
                self.namespace.release.wait()
            return router_id

        self.daemon.inspect = inspect
        ask = self.runtime.inspect
        threading.Thread(target=ask, args=("stuck", None)).start()
        entered.wait(30)
        self.assertRaises(protocols.Failure, ask, "stuck", None)
        self.assertEqual("free", ask("free", None))
