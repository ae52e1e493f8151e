"""What only the backends that write an ipsec.conf do, and the templates."""

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.model.reasons import Cause
from tests.unit.agent.daemons import case
from tests.unit.agent.daemons.case import ROUTER

A, B = case.connection("a"), case.connection("b", 1)
LOOP = "{%% for c in vpnservice.ipsec_site_connections %%}\n%s\n{%% endfor %%}"
GOOD = LOOP % "conn {{ c.id }}\n  x={{ c.name }}"
MISTAKE = LOOP % "{{ c.ikepolcy.auth }}"


class _Files:
    def use_template(self, text):
        """Return the path of the text, which the operator's file includes."""
        path = self.scratch / "main.j2"
        path.write_text("{% include 'part.j2' %}")
        path.with_name("part.j2").write_text(text)
        self.start_agent(**{self.group: {"ipsec_config_template": path}})
        return path.with_name("part.j2")

    def test_template_error_changes_no_loaded_connection(self):
        part = self.use_template(GOOD)
        self.settle(A, B)
        sas = dict(self.daemon.children)
        self.skip(60)
        for text in (MISTAKE, f"config setup\n{MISTAKE}"):
            part.write_text(text)
            self.conf.mutate_config_files()
            with self.assertRaisesRegex(protocols.Failure, "ikepolcy"):
                self.apply(A, B)
            self.assertEqual(sas, self.daemon.children)
        self.manager.keep_only(ROUTER, [A], force=True)
        self.assertEqual({"a"}, self.manager.observe(ROUTER))

    def test_template_is_read_again_only_on_sighup(self):
        part = self.use_template(GOOD)
        self.settle(A)
        sas = self.daemon.sas("a")
        part.write_text(GOOD.replace("x=", "y="))
        # A field that the template does not use makes it render again.
        same = case.connection("a", description="new")
        self.apply(same)
        self.assertEqual(sas, self.daemon.sas("a"))
        self.conf.mutate_config_files()
        self.assertEqual(ROUTER, self.woken.get_nowait())
        self.apply(same)
        self.assertFalse(sas & self.daemon.sas("a"))

    def test_unreadable_template_is_tried_again(self):
        with self.assertLogs(level="ERROR"):
            part = self.use_template("{% for %}")
        part.write_text(GOOD)
        self.assertEqual({"a"}, self.settle(A).up)

    def test_field_that_only_a_template_uses_takes_effect(self):
        self.use_template(GOOD)
        self.settle(A)
        sas = self.daemon.sas("a")
        self.apply(case.connection("a", name="renamed"))
        self.assertFalse(sas & self.daemon.sas("a"))

    def test_daemon_without_a_record_is_replaced(self):
        self.settle(A, B)
        (self.folder / "loaded.json").write_text("?")
        self.apply(A, B)
        self.start_agent()
        self.apply(A, B)
        self.assertEqual(1, self.daemon.launches)
        (self.folder / "loaded.json").write_text("?")
        self.start_agent()
        self.apply(A)
        self.assertEqual(
            (2, {"a"}), (self.daemon.launches, self.daemon.loaded())
        )

    def test_sas_end_while_the_record_cannot_be_saved(self):
        self.settle(A, B)
        (self.folder / "loaded.json.new").mkdir()
        self.manager.keep_only(ROUTER, [A], force=True)
        self.assertEqual({"a"}, self.manager.observe(ROUTER))
        self.daemon.establish("b", "b")
        self.skip(3)
        with self.assertLogs(level="WARNING"):
            self.manager.keep_only(ROUTER, [A], force=True)
        self.assertFalse(self.daemon.is_running)

    def test_quiet_pass_runs_one_command(self):
        self.settle(A)
        self.daemon.commands.clear()
        self.apply(A)
        self.assertEqual(1, len(self.daemon.commands))

    def test_log_line_wakes_the_router_and_gives_the_cause(self):
        self.daemon.peer_listens, self.follows_logs = False, True
        self.start_agent()
        self.apply(A)
        with (self.folder / self.manager.backend.log).open("a") as log:
            print(self.refusal, file=log, flush=True)
            self.assertEqual(ROUTER, self.woken.get(timeout=30))
        self.assertEqual({"a": Cause.SUBNETS}, self.apply(A).causes)


class LibreswanTest(_Files, case.HostTestCase):
    kind = group = "libreswan"
    refusal = '"a/1x1" #2: CREATE_CHILD_SA failed with TS_UNACCEPTABLE'


class StrokeTest(_Files, case.HostTestCase):
    kind, group = "stroke", "strongswan"
    refusal = "2026-01-01 10:00:00 05[IKE] <a|1> received TS_UNACCEPTABLE"

    def test_mistake_in_the_settings_template_stops_no_daemon(self):
        self.settle(A)
        path = self.scratch / "settings.j2"
        path.write_text(MISTAKE)
        self.start_agent(strongswan={"strongswan_config_template": path})
        with self.assertRaisesRegex(protocols.Failure, "ikepolcy"):
            self.apply(A)
        self.assertTrue(self.daemon.sas("a"))


class ViciTest(case.HostTestCase):
    kind = "vici"

    def test_sighup_restarts_charon_only_for_a_new_setting(self):
        path = self.scratch / "settings.j2"
        path.write_text("a = 1")
        self.start_agent(strongswan={"strongswan_config_template": path})
        self.apply(A)
        self.skip(60)
        for text, launches in (("# Why.\na = 1", 1), ("a = 2", 2)):
            path.write_text(text)
            self.conf.mutate_config_files()
            self.apply(A)
            self.assertEqual(launches, self.daemon.launches)
        self.assertIn(
            "a = 2", (self.folder / "var/run/charon.conf").read_text()
        )
