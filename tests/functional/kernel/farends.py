"""Plain gateways, which are given the mirror image of our connections.

They borrow the agent's words for algorithms. The two daemons' words are
made apart, so a tunnel between the two checks both.
"""

import contextlib
import itertools
import pathlib
import re
import shutil
import socket
import subprocess
import threading

import vici

from neutron_vpnaas import wire
from neutron_vpnaas.ike import libreswan as libreswan_words
from neutron_vpnaas.ike import strongswan as strongswan_words
from neutron_vpnaas.privileged import programs
from tests.functional.kernel import network
from tests.functional.kernel import tunnels
from tools.lab import waiting

NAMESPACE = "far"
_FOLDER = pathlib.Path("/tmp/far")
_CHARON_SETTINGS = """
charon {
  load = random nonce x509 revocation pem pkcs1 pkcs8 openssl kdf hmac {}
  install_routes = no
  max_ikev1_exchanges = 100
  dos_protection = no
  delete_rekeyed_delay = 0
  i_dont_care_about_security_and_use_aggressive_mode_psk = yes
  filelog {
    stderr {
      time_format = %T
      ike_name = yes
    }
  }
}
""".replace("{}", "xcbc cmac ctr ccm gcm kernel-netlink socket-default vici")
_NAT = """
iptables -t nat -A POSTROUTING -p udp -s {private} -j SNAT --to {public}
iptables -t nat -A PREROUTING -p udp -d {public} -j DNAT --to {private}
"""


def own_address(row):
    return row.get("private_address", row["peer_address"])


def change_nat_ports(*rows):
    """Have the NAT in front of these far ends forget them, and pick anew."""
    for row in rows:
        private, public = own_address(row), row["peer_address"]
        network.shell(
            f"iptables -t nat -I POSTROUTING -p udp -s {private} "
            f"-j SNAT --to {public}:40000-40100\n"
            f"iptables -t nat -D PREROUTING -p udp -d {public} "
            f"-j DNAT --to {private}\n"
            f"iptables -A INPUT -p udp -d {public} -j DROP\n"
            f"conntrack --delete --orig-src {private}",
            NAMESPACE,
        )


def as_model(row):
    (router,) = wire.read_desired([tunnels.service("router", row)]).values()
    return router.services[0].connections[0]


class _FarEnd:
    def __init__(self, argv, namespace=NAMESPACE):
        self._addresses = set()
        self._folder = _FOLDER.with_name(namespace)
        # `ip netns exec` gives it a mount namespace of its own.
        script = f'mount --bind {self._folder} /run && exec "$@"'
        with open("/lab/far.log", "a") as log:
            self.process = subprocess.Popen(
                ["ip", "netns", "exec", namespace, "sh", "-c", script, *argv],
                stdout=log,
                stderr=log,
            )

    def stop(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._folder)

    def add_hosts(self, *rows):
        """Give it these connections' addresses, each with an echo."""
        wanted = {}
        for row in rows:
            wanted[row["peer_address"]] = "eth0"
            wanted[own_address(row)] = "eth0"
            for cidr in row["peer_cidrs"]:
                if not cidr.endswith("/32"):
                    wanted[tunnels.host_in(cidr)] = "lo"
            if own_address(row) not in {row["peer_address"], *self._addresses}:
                network.shell(
                    _NAT.format(
                        private=own_address(row), public=row["peer_address"]
                    ),
                    NAMESPACE,
                )
        new = wanted.keys() - self._addresses
        self._addresses |= new
        network.ip(
            "".join(
                f"address add {a} dev {wanted[a]} {'nodad' * (':' in a)}\n"
                for a in new
            ),
            NAMESPACE,
        )
        for address in new:
            network.echo(NAMESPACE, address)


class StrongSwan(_FarEnd):
    def __init__(self, namespace=NAMESPACE):
        """In another namespace, it can only `load` its connections."""
        folder = _FOLDER.with_name(namespace)
        folder.mkdir()
        (folder / "charon.conf").write_text(_CHARON_SETTINGS)
        settings = "STRONGSWAN_CONF=/run/charon.conf"
        super().__init__(["sh", "env", settings, programs.charon()], namespace)
        self._socket = socket.socket(socket.AF_UNIX)
        waiting.wait_until(
            lambda: not self._socket.connect_ex(f"{folder}/charon.vici"),
            "the far end",
        )
        self._session = vici.Session(self._socket)
        self._lock = threading.Lock()

    def stop(self):
        self._socket.close()
        super().stop()

    def accept(self, *rows):
        self.add_hosts(*rows)
        for row in rows:
            conn = self._conn(row)
            self._session.load_shared(
                {
                    "id": row["id"],
                    "type": "IKE",
                    "data": row["psk"],
                    "owners": [conn["local"]["id"], conn["remote"]["id"]],
                }
            )
            self._session.load_conn({row["id"]: self._with_more(conn, row)})

    def revoke(self, ca, holder):
        self._session.load_cert({"type": "X509", "data": ca.chain})
        self._session.load_cert({"type": "X509_CRL", "data": ca.crl(holder)})
        self._session.flush_certs()

    def _with_more(self, conn, row):
        """The row's certificate is the far end's, and its CA is ours."""
        if given := row.get("certificate"):
            own, *cas = re.findall(r"(?s)-+BEGIN.*?END.*?\n", given["chain"])
            for each in (*cas, given["ca"]):
                self._session.load_cert({"type": "X509", "data": each})
            self._session.load_key(
                {"type": "any", "data": given["private_key"]}
            )
            conn["local"] |= {"auth": "pubkey", "certs": [own]}
            conn["remote"]["auth"] = "pubkey"
            conn.setdefault("send_cert", "always")
        if row.get("ppk"):
            ppk = {
                "type": "PPK",
                "data": row["ppk"],
                "owners": [row["ppk_id"]],
            }
            self._session.load_shared({"id": row["ppk_id"], **ppk})
            conn |= {"ppk_id": row["ppk_id"], "ppk_required": "yes"}
        return conn

    def load(self, peer_configs, credentials=()):
        """Take the API's files as they are, and others by path and text."""
        folder = self._folder
        for path, text in credentials:
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text)
        for number, files in enumerate(peer_configs):
            (folder / f"{number}.swanctl").write_text(files["swanctl"])
        (folder / "swanctl.conf").write_text(f"include {folder}/*.swanctl\n")
        subprocess.run(
            [
                "swanctl",
                "--load-all",
                "--uri",
                f"unix://{folder}/charon.vici",
            ],
            env={"SWANCTL_DIR": str(folder), "PATH": "/usr/sbin"},
            capture_output=True,
            check=True,
        )

    def initiate(self, *rows):
        for row in rows:
            for child in self._conn(row)["children"].keys() - {"all"}:
                request = {"ike": row["id"], "child": child, "timeout": -1}
                self._session.request("initiate", request)

    def refuse(self, *rows):
        """Close these tunnels, and take them no more."""
        for row in rows:
            self._session.unload_conn({"name": row["id"]})
            with contextlib.suppress(vici.exception.CommandException):
                request = {"ike": row["id"], "timeout": 5000}
                self._session.request("terminate", request)

    def vanish(self, *rows):
        """Forget these tunnels, and let our end hear nothing of it."""
        for row in rows:
            rule = f"OUTPUT -s {own_address(row)} -j DROP"
            network.shell(f"iptables -A {rule}", NAMESPACE)
            request = {"ike": row["id"], "force": "yes", "timeout": -1}
            self._session.request("terminate", request)
        waiting.wait_until(lambda: not any(map(self.ike_sas, rows)), "the end")

    def call_again(self, *rows):
        """Do at once what its DPD does after minutes."""

        def serials():
            return {sa["uniqueid"] for r in rows for sa in self.ike_sas(r)}

        old = serials()
        for serial in old:
            request = {"ike-id": serial, "force": "yes", "timeout": -1}
            with (
                self._lock,
                contextlib.suppress(vici.exception.CommandException),
            ):
                self._session.request("terminate", request)
        waiting.wait_until(lambda: not old & serials(), "the end of its SAs")
        with self._lock:
            self.initiate(*rows)

    def rekey_ike(self, row):
        self._session.rekey({"ike": row["id"]})

    def rekey(self, row):
        for sa in self.ike_sas(row):
            for child in sa["child-sas"].values():
                if child["state"] == b"INSTALLED":
                    self._session.rekey({"child-id": child["uniqueid"]})

    def close_older_children(self, row):
        """Like ike_sas(), this may be called from a second thread."""
        serials = sorted(
            int(child["uniqueid"])
            for sa in self.ike_sas(row)
            for child in sa["child-sas"].values()
            if child["state"] == b"INSTALLED"
        )
        for serial in serials[:-1]:
            request = {"child-id": serial, "timeout": -1}
            with (
                self._lock,
                contextlib.suppress(vici.exception.CommandException),
            ):
                self._session.request("terminate", request)

    def spis(self, row=None):
        """Leave out the rekeyed SAs, which stay in the kernel for a time."""
        return {
            child["spi-in"]
            for sa in self.ike_sas(row)
            for child in sa["child-sas"].values()
            if child["state"] == b"INSTALLED"
        }

    def ike_sas(self, row=None):
        with self._lock:
            listed = list(self._session.list_sas(row and {"ike": row["id"]}))
        return [sa for each in listed for sa in each.values()]

    def _conn(self, row):
        """The row's far_ike, far_child and far_children set it apart."""
        ours = as_model(row)
        theirs, far = ([*map(str, side)] for side in ours.selectors)
        protocol = ours.ipsec.protocol

        def child(local, remote):
            return {
                "local_ts": local,
                "remote_ts": remote,
                "mode": ours.ipsec.mode,
                f"{protocol}_proposals": [strongswan_words.ipsec(ours.ipsec)],
            } | row.get("far_child", {})

        def identity(end):
            prefix = {"name": "fqdn", "email": "email"}.get(end.identity.kind)
            text = end.identity.text
            if end.identity.kind == "keyid":
                return f"keyid:#{text}"
            return f"{prefix}:#{text.encode().hex()}" if prefix else text

        pairs = [([a], [b]) for a, b in itertools.product(far, theirs)]
        children = {
            f"pair{number}": child(*sides)
            for number, sides in enumerate(row.get("far_children", pairs))
        }
        is_usual = "far_children" not in row
        if ours.ike.version == 2 and len(pairs) > 1 and is_usual:
            children["all"] = child(far, theirs)
        return {
            "version": ours.ike.version,
            "aggressive": "yes" if ours.ike.aggressive else "no",
            "local_addrs": [own_address(row)],
            "remote_addrs": [row["external_ip"]],
            "mobike": "no",
            "proposals": strongswan_words.ike_proposals(ours.ike)[:1],
            "local": {"auth": "psk", "id": identity(ours.tunnel.peer)},
            "remote": {"auth": "psk", "id": identity(ours.tunnel.local)},
            "children": children,
        } | row.get("far_ike", {})


class Libreswan(_FarEnd):
    def __init__(self):
        _FOLDER.mkdir()
        (_FOLDER / "setup").write_text("config setup\n ikev1-policy=accept\n")
        (_FOLDER / "secrets").touch(0o600)
        subprocess.run(
            ["certutil", "-N", "-d", f"sql:{_FOLDER}", "--empty-password"],
            check=True,
        )
        super().__init__(
            [
                # The `ipsec` that its scripts call lies there in a lab.
                *("sh", "env", "PATH=/usr/libexec/ipsec:/usr/sbin:/usr/bin"),
                *(programs.libreswan("pluto"), "--config", "/run/setup"),
                *("--nofork", "--stderrlog", "--no-dnssec", "--nhelpers", "0"),
                *(
                    "--rundir",
                    "/run",
                    "--nssdir",
                    "/run",
                    "--ipsecdir",
                    "/run",
                ),
                *("--secretsfile", "/run/secrets"),
            ]
        )
        waiting.wait_until(
            lambda: self._control("whack", "--trafficstatus") is None,
            "the far end",
            ignore=(subprocess.CalledProcessError,),
        )

    def accept(self, *rows):
        self.add_hosts(*rows)
        with (_FOLDER / "secrets").open("a") as secrets:
            for row in rows:
                ids = " ".join(self._identities(row))
                print(
                    f"{ids} : PSK 0x{row['psk'].encode().hex()}", file=secrets
                )
        (_FOLDER / "conns").write_text("".join(map(self._conn, rows)))
        self._control("whack", "--listen")
        names = [row["id"] for row in rows]
        self._control("addconn", "--config", f"{_FOLDER}/conns", *names)

    def load(self, peer_configs):
        """Take the API's files as they are."""
        peer_configs = list(peer_configs)
        for file, key in (
            ("secrets", "libreswan_secrets"),
            ("conns", "libreswan"),
        ):
            (_FOLDER / file).write_text("".join(c[key] for c in peer_configs))
        self._control("whack", "--listen")
        self._control("addconn", "--config", f"{_FOLDER}/conns", "--autoall")

    def initiate(self, *rows):
        for row in rows:
            self._control(
                "whack", "--name", row["id"], "--initiate", "--asynchronous"
            )

    def _control(self, program, *arguments):
        where = ("--ctlsocket", f"{_FOLDER}/pluto.ctl")
        subprocess.run(
            [programs.libreswan(program), *where, *arguments],
            capture_output=True,
            check=True,
        )

    def _identities(self, row):
        ids = (row["peer_id"], row["local_id"] or row["external_ip"])
        return [f'"{each}"' if "=" in each else each for each in ids]

    def _conn(self, row):
        ours = as_model(row)
        own_id, their_id = self._identities(row)
        settings = {
            "ikev2": "yes" if ours.ike.version == 2 else "no",
            "aggressive": "yes" if ours.ike.aggressive else "no",
            "authby": "secret",
            "left": own_address(row),
            "leftid": own_id,
            "leftupdown": "%disabled",
            "right": row["external_ip"],
            "rightid": their_id,
            "type": ours.ipsec.mode,
            "ike": libreswan_words.ike(ours.ike.proposals[0]),
            "phase2": ours.ipsec.protocol,
            "phase2alg": libreswan_words.ipsec(ours.ipsec),
        }
        # The API's own number, which owes nothing to the agent's table.
        for key, policy in (("ike", ours.ike), ("phase2alg", ours.ipsec)):
            group = policy.proposals[0].group.replace("group", "dh")
            settings[key] = f"{settings[key].partition(';')[0]};{group}"
        if ours.ipsec.mode == "tunnel" and len(row["peer_cidrs"]) == 1:
            settings["leftsubnet"] = row["peer_cidrs"][0]
            settings["rightsubnet"] = row["local_cidrs"][0]
        elif ours.ipsec.mode == "tunnel":
            settings["leftsubnets"] = f"{{{' '.join(row['peer_cidrs'])}}}"
            settings["rightsubnets"] = f"{{{' '.join(row['local_cidrs'])}}}"
        lines = "".join(f" {key}={value}\n" for key, value in settings.items())
        return f"conn {row['id']}\n{lines}\n"
