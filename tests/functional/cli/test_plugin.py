"""The commands that client/ adds, on live tunnels."""

import codecs

from tests.functional import selection
from tests.functional.cli import test_commands
from tests.functional.tunnels import case
from tools.lab import cli

_ON = "vpn ipsec site connection"


@selection.ci("The openstack command is slow to start.")
class PluginTest(case.TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.cli = test_commands.session(self.cloud)

    def fails(self, command):
        result = self.cli.run(command, check=False)
        self.assertEqual(1, result.returncode)
        return result.stderr

    def test_break_look_and_mend(self):
        ours, theirs = self.join(self.a, self.b)
        self.update(ours, name="office")
        key = self.cli.json(f"{_ON} rotate key office --generate")["psk"]
        self.wait_for("DOWN", ours)
        self.assertRegex(
            self.fails(f"{_ON} wait office --timeout 2"),
            r"After \d+ s, office is DOWN \(AUTHENTICATION_FAILED\)\. The",
        )
        listed = self.cli.json(f"{_ON} status -c ID -c Reason")
        self.assertIn({"ID": ours, "Reason": "AUTHENTICATION_FAILED"}, listed)
        service = self.cli.json(f"vpn service show {self.a.service['id']}")
        self.assertIn("pre-shared key", service["status_detail"])
        saved = codecs.BOM_UTF16_LE + f"{key}\r\n".encode("utf-16-le")
        (self.cloud.controller.folder / "key.txt").write_bytes(saved)
        self.cli.run(f"{_ON} rotate key {theirs} --file /lab/key.txt")
        waited = self.cli.run(f"{_ON} wait office {theirs} -f value -c Status")
        self.assertEqual(["ACTIVE"] * 2, waited.stdout.split())
        self.assertIn("office is ACTIVE", waited.stderr)
        sheet = self.cli.run(
            f"--debug {_ON} peer config office -f value -c text"
        )
        self.assertIn(key, sheet.stdout)
        self.assertNotIn(key, sheet.stderr)
        self.cli.run(f"{_ON} reset office")
        self.assert_carries_all(self.a, ours, self.b)
        table = self.cli.run(f"{_ON} diagnose office").stdout
        self.assertIn(f"{self.a.cidrs[0]} <-> {self.b.cidrs[0]}: UP", table)
        self.assertIn("reset through the API", table)
        self.assertEqual(
            "There is no connection 'nowhere'.\n",
            self.fails(f"{_ON} diagnose nowhere"),
        )

    def test_key_file_that_may_have_been_altered_is_refused(self):
        ours = self.connect(self.a, self.b)
        command = f"{_ON} rotate key {ours} --file /lab/key.txt"
        save = (self.cloud.controller.folder / "key.txt").write_bytes

        def stored():
            return self.api.show(case.CONNECTIONS, ours)["psk"]

        for content, words in (
            (b"new\nsecond\n", "more than one line"),
            ("new".encode("utf-16-le"), "UTF-16"),
            (b"new \r\n", "with a space"),
        ):
            save(content)
            self.assertIn(words, self.fails(command))
        self.assertEqual(case.KEY, stored())
        self.cli.run(f"{command} --verbatim")
        self.assertEqual("new ", stored())
        save(b"\r\nnew\r\n")
        self.cli.run(command)
        self.assertEqual("new", stored())

    def test_key_is_asked_for_twice_and_never_shown(self):
        ours, key = self.connect(self.a, self.b), "typed schlüssel"

        def rotate(again):
            answers = {"New key: ": key, "Again: ": again}
            command = f"{_ON} rotate key {ours}"
            screen = cli.converse(self.cloud.controller, command, answers)
            self.assertNotIn("typed", screen)
            return screen, self.api.show(case.CONNECTIONS, ours)["psk"]

        end_of_input = "\x04"
        for again, words in (("typo", "differ"), (end_of_input, "No key")):
            screen, stored = rotate(again)
            self.assertIn(words, screen)
            self.assertEqual(case.KEY, stored)
        self.assertEqual(key, rotate(key)[1])

    @selection.long("Neutron is slow to build its routers and networks.")
    def test_agent_commands(self):
        self.join(self.a, self.b)
        router, home = self.a.site.router["name"], self.chassis(self.a).name
        away = self.other_than(self.chassis(self.a)).name
        placed = self.cli.json("vpn agent router list")

        def hosts(command):
            rows = self.cli.json(f"vpn agent router {command}")
            return [row["Host"] for row in rows]

        self.assertEqual([away], hosts(f"move {away} {router}"))
        self.assertIn(
            "HTTP 409", self.fails(f"vpn agent router add {home} {router}")
        )
        self.assertEqual([None], hosts(f"remove {away} {router}"))
        self.assertEqual([home], hosts(f"add {home} {router}"))
        drained = self.cli.json(f"vpn agent drain --disable {home}")
        row = {"Host": home, "Enabled": False, "Routers": 0}
        row["Quick Failover"] = False
        columns = " ".join(f"-c '{name}'" for name in row)
        self.assertIn(row, self.cli.json(f"vpn agent list {columns}"))
        self.assertIn("Stop it first", self.fails(f"vpn agent retire {home}"))
        (shown,) = self.cli.json(f"vpn agent set --enable {home}")
        self.assertTrue(shown["Enabled"])
        self.assertIn(self.a.router_id, [row["Router ID"] for row in drained])
        self.assertEqual([], hosts(f"list --agent {home}"))
        self.assertEqual([away], hosts(f"list --router {router}"))
        for row in placed:
            path = f"agents/{row['Agent ID']}/vpn-routers/{row['Router ID']}"
            self.api.call("PUT", path)


def assert_all_need_an_extension(test):
    """For a cloud whose servers are upstream's."""
    commands = [
        *(
            f"{_ON} {verb} x"
            for verb in ("status", "diagnose", "reset", "wait")
        ),
        *(f"{_ON} peer config x", "vpn ipsec policy disable pfs x"),
        *("vpn agent drain x", "vpn agent router move x y"),
        *("vpn agent list", "vpn agent set x --disable", "vpn agent retire x"),
    ]
    if test.spec.profile == "l3":
        commands.append("vpn agent router list")
        commands += [f"vpn agent router {v} x y" for v in ("add", "remove")]
    with cli.Session(test.cloud.controller) as session:
        for command in commands:
            result = session.run(command, check=False)
            test.assertEqual(1, result.returncode)
            test.assertRegex(
                result.stderr, r"\AThis cloud lacks the vpn-.*\n\Z"
            )
