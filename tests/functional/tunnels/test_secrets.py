"""Certificates and a PPK carry traffic, and no secret shows anywhere."""

import base64
import contextlib
import json
import secrets
import threading

from cryptography import fernet
from oslo_log import log

from tests.functional import pki
from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import spec
from tools.lab import waiting

_CERTIFICATES = "vpn/certificates"
_FERNET_KEY = fernet.Fernet.generate_key().decode()
# The manual tells operators to silence this logger of Neutron's.
_LEVELS = [*log.get_default_log_levels(), "neutron.api.v2.base=INFO"]
_DEBUG = {"DEFAULT": {"debug": True, "default_log_levels": ",".join(_LEVELS)}}
_COMMAND_LINES = "cat /proc/[0-9]*/cmdline 2>/dev/null || true"


def _spellings(secret):
    """Give it as text, in hexadecimal, and in base64 at any offset."""
    raw = secret.encode()
    encoded = (base64.b64encode(raw[n:])[:-4].decode() for n in range(3))
    return [secret, raw.hex(), *encoded]


@selection.ci("It needs a cloud of its own, with debug logs.")
class SecretsTest(case.TunnelTestCase):
    spec = spec.Spec(
        "ovn",
        chassis=1,
        notifications=True,
        agent_options=case.AGENT_OPTIONS | _DEBUG,
        server_options=_DEBUG
        | {
            "vpnaas": {
                "secret_keys": _FERNET_KEY,
                "encrypt_pre_shared_keys": True,
            }
        },
    )

    def plant(self):
        self.planted.append(secrets.token_urlsafe(32))
        return self.planted[-1]

    def issue(self, end):
        holder = self.ca.issue(end.address)
        # This part of the PEM text holds only the private number.
        self.planted.append("".join(holder.private_key.split("\n")[1:])[48:64])
        number = holder.key.private_numbers().private_value
        self.planted += [f"{number:x}", holder.private_key.split("\n")[2]]
        return {"certificate": holder.chain, "private_key": holder.private_key}

    @contextlib.contextmanager
    def watching_command_lines(self):
        nodes = [self.cloud.controller, self.cloud.chassis[0].node]
        seen, stop = set(), threading.Event()

        def watch():
            while not stop.wait(0.1):
                seen.update(node.shell(_COMMAND_LINES) for node in nodes)

        thread = threading.Thread(target=watch)
        thread.start()
        try:
            yield seen
        finally:
            stop.set()
            thread.join()

    def join_with(self, own, ends, **fields):
        one, other = ends
        both = []
        for end, peer in (ends, ends[::-1]):
            both.append(
                self.connect(
                    end, peer, local_certificate_id=own[end.address], **fields
                )
            )
        self.wait_for("ACTIVE", *both)
        self.assert_carries_all(one, both[0], other)
        return both

    def test_no_secret_is_in_the_database_logs_or_command_lines(self):
        self.planted, self.ca = [_FERNET_KEY], pki.authority("Lab")
        ends = [self.new_end(f"10.{number}.0.0/24") for number in (1, 2)]
        with self.watching_command_lines() as command_lines:
            ca = self.api.create(
                _CERTIFICATES,
                name="a-harmless-name",
                certificate=self.ca.chain,
            )
            own = {
                end.address: self.api.create(_CERTIFICATES, **self.issue(end))[
                    "id"
                ]
                for end in ends
            }
            fields = {
                "auth_mode": "certificate",
                "peer_ca_id": ca["id"],
                "ppk": self.plant(),
                "ppk_id": "lab",
            }
            # The secrets also pass through refusals, and through a renewal.
            wrong = self.issue(ends[0]) | {"certificate": self.ca.chain}
            reply = self.api.request(
                "POST", _CERTIFICATES, {"certificate": wrong}
            )
            self.assertEqual(400, reply.status)
            both = self.join_with(own, ends, **fields)
            path = f"{case.CONNECTIONS}/{both[0]}/diagnostics"
            self.assertIs(
                True, self.api.call("GET", path)["diagnostics"]["ppk_used"]
            )
            spis = self.spis(ends[0])
            self.api.update(
                _CERTIFICATES, own[ends[0].address], **self.issue(ends[0])
            )
            waiting.wait_until(lambda: self.spis(ends[0]) - spis, "a new SA")
            self.assert_carries_all(ends[0], both[0], ends[1])
            for each in both:
                self.api.delete(case.CONNECTIONS, each)

            self.join_with(own, ends, route_mode="routed", **fields)
            third = self.new_end("10.3.0.0/24")
            self.wait_for(
                "DOWN", self.connect(third, ends[0], psk=self.plant())
            )

        chassis = self.cloud.chassis[0]
        processes = [*self.cloud.servers.values(), chassis.agent]
        daemon_logs = f"cat {chassis.router_folder('*')}/log/*.log"
        # Each place comes with a word that shows that it was really read.
        places = {
            "database": (self.cloud.database.dump(), ca["name"]),
            "notifications": (
                json.dumps(self.cloud.notifications()),
                ca["name"],
            ),
            "command lines": ("".join(command_lines), "charon"),
            "charon": (chassis.node.shell(daemon_logs), "using PPK"),
            **{each.name: (each.log(), " DEBUG ") for each in processes},
        }
        for place, (text, word) in places.items():
            self.assertTrue(word in text, f"{place} lacks {word}")
            found = [
                each
                for secret in self.planted
                for each in _spellings(secret)
                if each in text
            ]
            self.assertEqual([], found, place)
