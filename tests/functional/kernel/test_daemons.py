"""What each IKE daemon has to do, on each release. See also matrix.py."""

import base64
import os
import pathlib
import signal
import socket
import subprocess
import sys
import threading

from tests.functional import selection
from tests.functional.kernel import bed
from tests.functional.kernel import farends
from tests.functional.kernel import guest
from tests.functional.kernel import network
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tools.lab import waiting

V1 = {"ike_version": "v1"}
ODD_KEY = "\"a\" 'b' #\\ {ü} 0x41\n: PSK \N{KEY}"
SAMPLE = (
    {"subnets": 2, "psk": ODD_KEY, "peer_id": "@far.example"},
    {"subnets": 2, "ike": V1, "local_id": "us@cloud.example"},
    {"ike": V1 | {"phase1_negotiation_mode": "aggressive"}, "inner": 6},
    {"ipsec": {"transform_protocol": "ah"}},
    {"ipsec": {"encapsulation_mode": "transport"}},
    {
        "outer": 6,
        "local_id": "O=Example Cloud, CN=gateway",
        "ike": {"encryption_algorithm": "aes-128-gcm-16", "pfs": "group19"},
        "ipsec": {"encryption_algorithm": "aes-256-gcm-12", "pfs": "group31"},
    },
)
_DPD_ACTIONS = ("hold", "clear", "restart", "restart-by-peer", "disabled")
_TEMPLATES = pathlib.Path(__file__).parent / "templates"


def sample(cases, first_initiates):
    """Connections that each side starts in turn, and one behind NAT."""
    rows = [tunnels.connection(slot, **c) for slot, c in enumerate(cases)]
    rows.append(tunnels.behind_nat(tunnels.connection(len(rows))))
    for slot, row in enumerate(rows):
        if row["peer_id"].startswith("@"):
            row["peer_id"] += str(slot)
        if slot % 2 == first_initiates:
            row["initiator"] = "response-only"
    return rows


class _Negotiation:
    def check_sample(self, far_end, first_initiates):
        self.start_far_end(far_end)
        self.start_agent()
        rows = sample(SAMPLE, first_initiates)
        with self.nothing_in_clear():
            self.assertEqual([], self.bring_up(*rows))
        self.wait_for("ACTIVE", *rows)
        for row, words in (
            (rows[3], "proto ah"),
            (rows[4], "mode transport"),
            (rows[5], r"rfc4106\(gcm\(aes\)\) \w+ \(288 bits\) 96"),
            (rows[6], "espinudp"),
        ):
            self.assertRegex(self.far_states(row)[0].text, words)
        self.assertRegex(self.log(), r"Tunnels run on \w+ [456]\.\d")

    @selection.ci("It boots user-mode Linux.")
    def test_against_strongswan(self):
        self.check_sample(farends.StrongSwan, self.release == 12)

    @selection.ci("It boots user-mode Linux.")
    def test_against_libreswan(self):
        self.check_sample(farends.Libreswan, self.release != 12)

    def test_what_cannot_or_may_not_run_harms_no_other(self):
        self.start_far_end()
        self.start_agent()
        weaker = {"encryption_algorithm": "aes-128"}
        healthy = tunnels.connection()
        strict = tunnels.connection(1, ipsec=weaker)
        adopted = tunnels.connection(2, ipsec=weaker, strict=False)
        odd = tunnels.connection(3, peer_id='@a "b"\nconn c\n right=%any #')
        small = tunnels.connection(4, ike={"pfs": "group2"})
        rival = tunnels.connection(5, peer_id=healthy["peer_id"], psk="other")
        both = tunnels.connection(6, ipsec={"transform_protocol": "ah-esp"})
        usual = {"ipsecpolicy": healthy["ipsecpolicy"]}
        self.far.accept(healthy, strict | usual, adopted | usual, odd, small)
        self.want(healthy, strict, adopted, odd, small, rival, both)
        self.wait_for("ERROR", rival, both)
        self.assert_carries(healthy)
        if self.daemon == "libreswan":
            self.wait_for("ERROR", odd, small)
            self.assertIn("its peer_id has characters", self.log())
            self.assertRegex(self.log(), "slot-4 cannot run: .*modp1024")
        else:
            self.assert_carries(odd, small, adopted)
        waiting.wait_until(
            lambda: any(
                sa["local-host"].decode() == strict["peer_address"]
                and sa["state"] == b"ESTABLISHED"
                for sa in self.far.ike_sas()
            ),
            "an IKE SA for the connection whose IPsec policy does not match",
        )
        self.assertEqual([], self.far_states(strict))


class _Life:
    def daemon_pid(self):
        names = ("charon", "charon-systemd", "pluto")
        for pid in network.ip(f"netns pids {self.namespace}").split():
            if pathlib.Path(f"/proc/{pid}/comm").read_text().strip() in names:
                return int(pid)
        return None

    def spis(self, row):
        return {state.spi for state in self.far_states(row)}

    def test_changes_restarts_and_crashes(self):
        self.start_far_end()
        self.start_agent()
        bystander, row = tunnels.connection(), tunnels.connection(1)
        self.assertEqual([], self.bring_up(bystander))
        pid, spis = self.daemon_pid(), self.spis(bystander)
        with self.no_gap(bystander):
            self.far.accept(row)
            self.want(bystander, row)
            self.assert_carries(row)
            self.wait_for("ACTIVE", row)
            self.start_agent()
            row |= {"psk": "another"}
            self.want(bystander | {"name": "renamed"}, row)
            self.wait_for("DOWN", row)
            self.assert_stopped(row)
            self.far.accept(row)
            self.assert_carries(row)
            self.want(bystander)
            waiting.wait_until(lambda: not self.spis(row), "the SA to go")
        self.assertEqual(
            (pid, spis), (self.daemon_pid(), self.spis(bystander))
        )
        self.check_guard_and_pushed_status(bystander)
        self.check_crash(bystander)
        # The far end may also keep the SAs of the daemon that was killed.
        current = self.our_spis()
        self.want()
        waiting.wait_until(lambda: not self.folder.exists(), "the removal")
        waiting.wait_until(
            lambda: not current & self.spis(bystander),
            "the far end to be told",
        )
        for key in (
            tunnels.KEY,
            base64.b64encode(tunnels.KEY.encode()).decode(),
        ):
            self.assertNotIn(key, self.log())

    def check_guard_and_pushed_status(self, row):
        heard = network.echo("vm", bed.VM[4])
        peer = tunnels.host_in(row["peer_cidrs"][0])
        inbound = self.open_flow("far", peer, bed.VM[4])
        self.assertEqual(peer, inbound.answered(timeout=5))
        with self.nothing_in_clear():
            self.far.refuse(row)
            self.wait_for("DOWN", row)
            self.assert_stopped(row)
            self.assertIsNone(inbound.answered())
            self.far.accept(row)
            self.assert_carries(row)
        self.assertEqual([peer], heard)

    def our_spis(self):
        return {state.spi for state in network.states(self.namespace)}

    def check_crash(self, row):
        old = self.our_spis()
        with self.nothing_in_clear(), self.sending(row):
            os.kill(self.daemon_pid(), signal.SIGKILL)
            waiting.wait_until(lambda: not old & self.our_spis(), "a flush")
            self.assert_carries(row)

    @selection.long("Its faults are slow, so CI runs it on one daemon.")
    def test_ending_while_the_switch_the_disk_and_the_daemon_fail(self):
        self.start_far_end()
        self.start_agent()
        rows = list(map(tunnels.connection, range(4)))
        self.assertEqual([], self.bring_up(*rows))

        def end_one(kill_daemon=False):
            spis = self.spis(rows.pop())
            self.assertTrue(spis & self.our_spis())
            if kill_daemon:
                os.kill(self.daemon_pid(), signal.SIGKILL)
            self.want(*rows)
            waiting.wait_until(lambda: not spis & self.our_spis(), "its end")

        self.bridges.is_broken = True
        end_one()
        # A folder in the place of its draft keeps the record from being saved.
        (self.folder / "loaded.json.new").mkdir()
        end_one()
        self.assert_carries(*rows)
        end_one(kill_daemon=True)
        (self.folder / "loaded.json.new").rmdir()
        self.bridges.is_broken = False
        self.assertEqual([], self.not_carried(*rows, timeout=60))

    @selection.long("It waits for rekeying and for dead peer detection.")
    def test_rekey_dead_peers_and_mtu(self):
        self.start_far_end()
        self.start_agent()
        short = tunnels.connection(
            ike={"lifetime_value": 14}, ipsec={"lifetime_value": 10}
        )
        narrow, usual = tunnels.connection(1, mtu=1000), tunnels.connection(2)
        watched = [
            tunnels.connection(
                slot,
                # With stroke, dpd_timeout counts only in IKEv1.
                ike=V1 if slot % 2 or self.daemon == "stroke" else {},
                dpd_action=action,
                dpd_interval=1,
                dpd_timeout=4,
            )
            for slot, action in enumerate(_DPD_ACTIONS, start=3)
        ]
        self.assertEqual([], self.bring_up(short, narrow, usual, *watched))
        first = self.spis(short)
        ike_sas = {sa["initiator-spi"] for sa in self.far.ike_sas()}
        with self.sending(short) as seen:
            self.assertEqual(1000 - 52, self.transfer(narrow))
            self.assertEqual(1399 - 52, self.transfer(usual))
            self.check_dead_peers(*watched)
            waiting.wait_until(
                lambda: (
                    self.spis(short) - first
                    and any(
                        sa["initiator-spi"] not in ike_sas
                        for sa in self.far.ike_sas()
                        if sa["local-host"].decode() == short["peer_address"]
                    )
                ),
                "both kinds of rekey",
            )
        self.assertEqual({bed.VM[4]}, set(seen))

    def transfer(self, row):
        """Send much each way, with no help from ICMP. Return the MSS."""
        peer, data = tunnels.host_in(row["peer_cidrs"][0]), bytes(100_000)
        for namespace in ("vm", "far"):
            network.shell("iptables -A INPUT -p icmp -j DROP", namespace)
        with (
            network.socket_at("far", peer, socket.SOCK_STREAM) as listener,
            network.socket_at("vm", bed.VM[4], socket.SOCK_STREAM) as client,
        ):
            listener.listen()
            client.settimeout(20)
            client.connect(listener.getsockname())
            with listener.accept()[0] as server:
                server.settimeout(20)
                for sender, receiver in ((client, server), (server, client)):
                    threading.Thread(
                        target=sender.sendall, args=[data]
                    ).start()
                    with receiver.makefile("rb") as stream:
                        self.assertEqual(data, stream.read(len(data)))
            return client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)

    def check_dead_peers(self, *rows):
        *probing, disabled = rows
        self.wait_for("ACTIVE", *rows)
        lost = f"{rows[0]['peer_address']}-{disabled['peer_address']}"
        rule = f"INPUT -m iprange --dst-range {lost} -j DROP"
        network.shell(f"iptables -A {rule}", "far")
        self.wait_for("DOWN", *probing, timeout=30)
        self.wait_for("ACTIVE", disabled, timeout=0)
        network.shell(f"iptables -D {rule}", "far")
        self.assert_carries(*rows)


class _Templates:
    def test_operators_templates_saved_on_windows(self):
        options = {}
        for option, name in (
            ("ipsec_config_template", f"{self.daemon}.conf.j2"),
            ("ipsec_secret_template", "secrets.j2"),
        ):
            source = _TEMPLATES / name
            path = options[option] = self.base / name
            path.write_text(source.read_text(), "utf-8-sig", newline="\r\n")
        self.start_far_end()
        self.start_agent(**options)
        row = tunnels.connection(psk=ODD_KEY, name="a\n    left=%any")
        weaker = tunnels.connection(1, ike=V1, ipsec={"pfs": "group5"})
        self.assertEqual([], self.bring_up(row, weaker))
        self.wait_for("ACTIVE", row, weaker)
        self.assertIn(
            "replay-window 17", network.ip("xfrm state", self.namespace)
        )

        options["ipsec_config_template"].write_text("\n{% for %}")
        self.start_agent(**options)
        waiting.wait_until(
            lambda: (
                "ipsec_config_template" in self.log().partition("No tunnel")[2]
            ),
            "the error",
        )
        self.assertIn(f"{self.daemon}.conf.j2: line 2: ", self.log())
        self.assert_carries(row, weaker)


class _Record:
    @selection.long("It restarts the agent in user-mode Linux.")
    def test_damaged_record_leaves_no_deleted_tunnel(self):
        self.start_far_end()
        self.start_agent()
        kept, deleted, added = map(tunnels.connection, range(3))
        self.assertEqual([], self.bring_up(kept, deleted))
        record = self.folder / "loaded.json"
        with self.no_gap(kept):
            record.write_text("?")
            self.far.accept(added)
            self.want(kept, deleted, added)
            self.assert_carries(added)
        self.agent.stop()
        record.write_text("?")
        gone = self.spis(deleted)
        self.want(kept)
        self.start_agent()
        waiting.wait_until(lambda: not gone & self.our_spis(), "its SA to go")
        self.assert_carries(kept)


class _Unprivileged:
    def test_user_takes_over_a_log_folder_of_roots(self):
        self.start_far_end()
        self.start_agent()
        row = tunnels.connection()
        self.assertEqual([], self.bring_up(row))
        self.agent.stop()
        (self.folder / "started-with").unlink()
        subprocess.run(["chown", "-R", "nobody", self.base], check=True)
        for part in ("log", "var/nss", "var/run/pluto"):
            subprocess.run(
                ["chown", "-R", "root", self.folder / part], check=True
            )
        old = self.our_spis()
        program = "tests.functional.kernel.unprivileged"
        subprocess.run(
            [sys.executable, "-Wignore", "-m", program, self.base],
            check=True,
            timeout=120,
        )
        self.assertTrue(old.isdisjoint(self.our_spis()))
        self.assert_carries(row)
        self.start_agent()


class _AnyDaemon(_Negotiation, _Life):
    pass


class _ConfDaemon(_AnyDaemon, _Templates, _Record):
    pass


@selection.ci("CI runs most of strongSwan's tests on this release.")
@guest.in_guest
class Vici12Test(_AnyDaemon, transit_bed.TransitTestCase):
    daemon = "vici"


@selection.long("In CI, this daemon only has to negotiate.")
@guest.in_guest
class Vici13Test(_AnyDaemon, transit_bed.TransitTestCase):
    daemon, release = "vici", 13


@selection.long("In CI, this daemon only has to negotiate.")
@selection.long("CI tries one far end with stroke.", "test_against_libreswan")
@guest.in_guest
class Stroke12Test(_ConfDaemon, transit_bed.TransitTestCase):
    daemon = "stroke"


@selection.long("In CI, this daemon only has to negotiate.")
@selection.long("CI tries one far end with stroke.", "test_against_libreswan")
@guest.in_guest
class Stroke13Test(_ConfDaemon, transit_bed.TransitTestCase):
    daemon, release = "stroke", 13


@selection.long("In CI, this daemon only has to negotiate.")
@guest.in_guest
class Libreswan12Test(_ConfDaemon, _Unprivileged, transit_bed.TransitTestCase):
    daemon = "libreswan"


@selection.ci("CI runs most of Libreswan's tests on this release.")
@selection.ci(
    "CI runs it on this daemon only.",
    "test_ending_while_the_switch_the_disk_and_the_daemon_fail",
)
@guest.in_guest
class Libreswan13Test(_ConfDaemon, _Unprivileged, transit_bed.TransitTestCase):
    daemon, release = "libreswan", 13
