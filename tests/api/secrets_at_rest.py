"""Encrypted secrets, their command, and the loss of their keys."""

import contextlib
import io
import json
import logging

from neutron_vpnaas.cmd import _secrets as command
from tests.api import credentials
from tests.api.case import CONNECTIONS
from tests.api.case import KEY
from tests.api.credentials import NEW
from tests.api.credentials import OLD
from tests.api.credentials import OWN
from tests.api.credentials import PPK
from tests.api.credentials import ROOT
from tests.api.credentials import WITH_PPK
from tests.api.harness.sites import CERTIFICATES
from tests.api.harness.upgrade_checks import problems
from tests.api.route_based import NEW_KEY
from tests.api.route_based import SECOND_KEY
from tests.api.route_based import tunnel


class SecretsAtRest(credentials.Credentials):
    def run_command(self, action):
        """Give its exit status and all that it prints."""
        with (
            contextlib.redirect_stdout(io.StringIO()) as output,
            contextlib.redirect_stderr(output),
        ):
            return command.run(action), output.getvalue()

    def rotated(self):
        """Create a connection that has four keys and a PPK."""
        row = self.routed(**WITH_PPK)
        for number in (1, 2):
            body = {"rotate_key": {"psk": NEW_KEY, "tunnel": number}}
            self.user.call(
                "PUT", f"{CONNECTIONS}/{row['id']}/rotate_key", body
            )
        return self.user.show(CONNECTIONS, row["id"])

    def in_clear(self):
        stored = "".join(self.stored())
        return [k for k in (KEY, SECOND_KEY, NEW_KEY, PPK) if k in stored]

    def test_secrets_that_need_a_key_are_refused_without_one(self):
        self.configure("vpnaas", secret_keys=[])
        for attempt in (self.upload, lambda: self.connect(**WITH_PPK)):
            with self.refused(409, "VPNSecretKeysMissing", "secret_keys"):
                attempt()
        self.upload(ROOT, private_key=None)
        for keys, cause in (([], "needs [vpnaas]"), ([OLD, KEY], "entry 2")):
            self.configure(
                "vpnaas", secret_keys=keys, encrypt_pre_shared_keys=True
            )
            status, output = self.run_command("encrypt")
            self.assertEqual(1, status)
            self.assertIn(cause, output)
            self.assertNotIn(KEY, output)

    def test_no_secret_is_stored_logged_or_announced(self):
        # These are the levels that the manual gives for debugging.
        for name, level in (
            ("neutron_vpnaas", logging.DEBUG),
            ("neutron", logging.DEBUG),
            ("neutron.api.v2.base", logging.INFO),
        ):
            logging.getLogger(name).setLevel(level)
            self.addCleanup(logging.getLogger(name).setLevel, logging.NOTSET)
        self.configure("vpnaas", encrypt_pre_shared_keys=True)
        row = self.rotated()
        self.as_agent_reads(row)
        body = {"ipsec_site_connection": {"ppk": PPK}}
        self.user.call("PUT", f"vpn/ipsec_site_connections/{row['id']}", body)
        with self.assertLogs("oslo_policy", logging.DEBUG) as checks:
            self.user.call("GET", f"{CONNECTIONS}/{row['id']}/peer_config")
        self.assertNotIn(NEW_KEY, str(checks.output))
        self.upload()
        with self.refused(400, "VPNInvalidField"):
            self.upload(certificate=OWN.private_key + OWN.chain)
        public = "".join(
            [*self.stored(), json.dumps(self.notifications()), self.log]
        )
        private_key = OWN.private_key.splitlines()[2]
        for secret in (KEY, SECOND_KEY, NEW_KEY, PPK, private_key, OLD):
            self.assertNotIn(secret, public)
        self.assertEqual([row], self.user.list(CONNECTIONS, psk=NEW_KEY))
        self.assertEqual([], self.user.list(CONNECTIONS, psk=KEY))
        self.report("north", row, "ACTIVE", row["generation"])
        (stored,) = self.sql("SELECT * FROM ipsec_site_connections")
        self.assertEqual(
            [], [n for n in stored if "previous" in n and stored[n]]
        )

    def test_command_changes_only_how_secrets_are_stored(self):
        row, certificate = self.rotated(), self.upload()
        before = self.as_agent_reads(row)
        self.assertIn(
            "clear: 4.\nThey stay so", self.run_command("encrypt")[1]
        )
        self.assertEqual([KEY, SECOND_KEY, NEW_KEY], self.in_clear())
        for keys, is_on, action, in_clear in (
            ([OLD], True, "encrypt", 0),
            ([NEW, OLD], False, "encrypt", 0),
            ([NEW], False, "write-back", 4),
        ):
            self.configure(
                "vpnaas", secret_keys=keys, encrypt_pre_shared_keys=is_on
            )
            self.assertEqual(
                (0, f"Rows: 2. Lost secrets: 0. Keys in clear: {in_clear}.\n"),
                self.run_command(action),
            )
            self.assertEqual(bool(in_clear), bool(self.in_clear()))
            self.assertEqual(
                not in_clear, "write-back" in problems()["VPN switch back"]
            )
            self.assertEqual(row, self.user.show(CONNECTIONS, row["id"]))
            self.assertEqual(before, self.as_agent_reads(row))
        self.user.delete(CERTIFICATES, certificate["id"])

    def test_key_that_upstream_writes_counts(self):
        self.configure("vpnaas", encrypt_pre_shared_keys=True)
        row = self.rotated()
        self.tamper("ipsec_site_connections", row["id"], psk="upstream's")
        auth = self.as_agent_reads(row).auth
        self.assertEqual(("upstream's", None), (auth.secret, auth.previous))

    def test_lost_key_fails_no_listing_and_destroys_no_secret(self):
        self.configure("vpnaas", encrypt_pre_shared_keys=True)
        row = self.rotated()
        certificates = self.with_certificates()
        other = self.connect_without_key(
            peer_cidrs=["10.3.0.0/24"], **certificates
        )
        self.configure("vpnaas", secret_keys=[NEW])
        self.assertEqual(
            [(None, None)] * 2,
            [
                (each["psk"], each["ppk"])
                for each in self.user.list(CONNECTIONS)
            ],
        )
        for each in (row, other):
            self.assertTrue(self.as_agent_reads(each).secrets_lost)
        with self.refused(409, "VPNConnectionNotRunning", "cannot decrypt"):
            self.user.call("GET", f"{CONNECTIONS}/{row['id']}/peer_config")
        shown = self.user.show(CONNECTIONS, row["id"])
        self.assertIsNone(shown["previous_key_expires_at"])
        with self.refused(400, "VPNInvalidField", "grace_period"):
            body = {"rotate_key": {"psk": KEY, "tunnel": 1}}
            self.user.call(
                "PUT", f"{CONNECTIONS}/{row['id']}/rotate_key", body
            )
        with self.refused(400, "VPNInvalidField", "cannot decrypt"):
            self.edit(row, **certificates)
        status, output = self.run_command("encrypt")
        self.assertEqual(1, status)
        self.assertIn(f"No key decrypts ppk of connection {row['id']}", output)
        self.edit(
            row, mtu=1400, tunnels=[tunnel(2, psk=None), tunnel(1, psk=KEY)]
        )
        older = [each for each in self.capabilities if each != "secrets_lost"]
        self.sync("north", None, older)
        self.assert_reads(row, "ERROR", "SECRET_UNAVAILABLE")
        self.configure("vpnaas", secret_keys=[NEW, OLD])
        found = self.as_agent_reads(row)
        self.assertFalse(found.secrets_lost)
        self.assertEqual(
            [(NEW_KEY, PPK), (KEY, PPK)],
            [(each.auth.secret, each.ppk.secret) for each in found.per_tunnel],
        )
