"""The network around the code under test: a VM, the outside, a far end."""

import contextlib
import ipaddress
import os
import pathlib
import signal
import socket
import subprocess
import threading
import unittest

import vici

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import namespaces
from tools.lab import waiting

KEY = "the bed's key"
GATEWAY = {4: "172.24.4.20", 6: "2001:db8:e::20"}
FAR_END = {4: "172.24.4.10", 6: "2001:db8:e::10"}
LOCAL_CIDR = {4: "10.1.0.0/24", 6: "fd00:1::/64"}
PEER_CIDR = {4: "10.9.0.0/24", 6: "fd00:9::/64"}
VM = {4: "10.1.0.5", 6: "fd00:1::5"}
PEER_HOST = {4: "10.9.0.5", 6: "fd00:9::5"}

# The far end is also the outside's router, and would answer in clear.
_BUILD = """
link add outside up type bridge
link add inside up type bridge
netns add far
netns add vm
link add to-far up master outside type veth peer name eth0 netns far
link add to-vm up master inside type veth peer name eth0 netns vm
"""
_FAR = f"""
link set lo up
link set eth0 up
address add {FAR_END[4]}/24 dev eth0
address add {FAR_END[6]}/64 dev eth0 nodad
address add {PEER_HOST[4]}/32 dev lo
address add {PEER_HOST[6]}/128 dev lo
route add {LOCAL_CIDR[4]} via {GATEWAY[4]} src {PEER_HOST[4]}
route add {LOCAL_CIDR[6]} via {GATEWAY[6]}
"""
_VM = f"""
link set eth0 up
address add {VM[4]}/24 dev eth0
address add {VM[6]}/64 dev eth0 nodad
route add default via 10.1.0.1
route add default via fd00:1::1
"""
_FAR_SETTINGS = """
charon {
  load = random nonce openssl kdf hmac kernel-netlink socket-default vici
  install_routes = no
}
"""


def ip(commands, namespace=None):
    where = ["-netns", namespace] if namespace else []
    subprocess.run(
        ["ip", *where, "-batch", "-"], input=commands, text=True, check=True
    )


def socket_in(namespace, *arguments):
    def make():
        with open(f"/run/netns/{namespace}") as handle:
            namespaces.netns.setns(handle.fileno(), flags=0)
        made.append(socket.socket(*arguments))

    made = []
    thread = threading.Thread(target=make)
    thread.start()
    thread.join()
    return made[0]


class Flow:
    """UDP from the VM to an echo on the peer host: one conntrack entry."""

    def __init__(self, version, source="vm", target=PEER_HOST):
        family = socket.AF_INET if version == 4 else socket.AF_INET6
        self._socket = socket_in(source, family, socket.SOCK_DGRAM)
        self._target = (target[version], 7)

    def answered(self, timeout=0.5):
        """Return the source address that the echo saw, if it answers."""
        token = os.urandom(8)
        self._socket.settimeout(timeout)
        with contextlib.suppress(OSError):
            self._socket.sendto(token, self._target)
            while not (reply := self._socket.recv(99)).startswith(token):
                pass
            return reply[len(token) :].decode()
        return None

    def close(self):
        self._socket.close()


class BedTestCase(unittest.TestCase):
    def setUp(self):
        privileged.context.set_client_mode(False)
        ip(_BUILD)
        self.addCleanup(self._remove_everything)
        ip(_FAR, "far")
        ip(_VM, "vm")
        self._start_far_end()
        for version in (4, 6):
            self.echo("far", PEER_HOST[version])

    def echo(self, namespace, address):
        """Answer UDP port 7 with its source; return all the sources."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        server = socket_in(namespace, family, socket.SOCK_DGRAM)
        server.bind((address, 7))
        heard = []

        def serve():
            while True:
                data, sender = server.recvfrom(99)
                heard.append(sender[0])
                with contextlib.suppress(OSError):
                    server.sendto(data + sender[0].encode(), sender)

        threading.Thread(target=serve, daemon=True).start()
        return heard

    def accept(self, outer=4):
        """Make the far end answer, for subnets of both IP versions."""
        proposal = ["aes256-sha256-modp2048"]
        conn = {
            "local_addrs": [FAR_END[outer]],
            "proposals": proposal,
            "local": {"auth": "psk", "id": FAR_END[outer]},
            "remote": {"auth": "psk"},
            "children": {
                f"v{version}": {
                    "local_ts": [PEER_CIDR[version]],
                    "remote_ts": [LOCAL_CIDR[version]],
                    "esp_proposals": proposal,
                }
                for version in (4, 6)
            },
        }
        self.far.load_conn({f"outer{outer}": conn})
        self.far.load_shared({"type": "IKE", "data": KEY})

    def refuse(self):
        """Make the far end close its tunnels and take no new ones."""
        for name in self.far.get_conns()["conns"]:
            self.far.unload_conn({"name": name})
            with contextlib.suppress(vici.exception.CommandException):
                self.far.request("terminate", {"ike": name, "timeout": 5000})

    def far_sas(self):
        return [sa for each in self.far.list_sas() for sa in each.values()]

    def flow(self, *arguments, **keywords):
        flow = Flow(*arguments, **keywords)
        self.addCleanup(flow.close)
        return flow

    def assert_carries(self, version, flow=None):
        """The echo sees the VM's own address, and an SA counted it."""
        flow = flow or self.flow(version)

        def decrypted():
            return sum(
                int(child.get("packets-in", 0))
                for sa in self.far_sas()
                for child in sa["child-sas"].values()
            )

        def counted():
            before = decrypted()
            return flow.answered() == VM[version] and decrypted() > before

        waiting.wait_until(counted, f"IPv{version} to pass", timeout=60)

    @contextlib.contextmanager
    def nothing_in_clear(self):
        """No packet for the peer's subnets crosses the outside network."""
        everything = socket.htons(3)
        targets = [ipaddress.ip_address(a).packed for a in PEER_HOST.values()]
        with socket.socket(
            socket.AF_PACKET, socket.SOCK_RAW, everything
        ) as tap:
            tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24)
            tap.bind(("to-far", 0))
            yield
            tap.setblocking(False)
            leaked = []
            with contextlib.suppress(BlockingIOError):
                while frame := tap.recv(200):
                    if (
                        frame[30:34] == targets[0]
                        or frame[38:54] == targets[1]
                    ):
                        leaked.append(frame.hex())
        self.assertEqual([], leaked)

    @contextlib.contextmanager
    def no_gap(self):
        """New flows keep passing: NAT decides on a flow's first packet."""
        stop, seen = threading.Event(), []

        def keep_trying():
            while not stop.wait(0.1):
                with contextlib.closing(Flow(4)) as flow:
                    seen.append(flow.answered(timeout=10))

        thread = threading.Thread(target=keep_trying)
        with self.nothing_in_clear():
            thread.start()
            try:
                yield
            finally:
                stop.set()
                thread.join()
        self.assertEqual({VM[4]}, set(seen))

    def _start_far_end(self):
        folder = pathlib.Path("/tmp/far")
        folder.mkdir(exist_ok=True)
        (folder / "charon.conf").write_text(_FAR_SETTINGS)
        # `ip netns exec` gives it a mount namespace of its own.
        script = f"mount --bind {folder} /run && exec /usr/lib/ipsec/charon"
        daemon = subprocess.Popen(
            ["ip", "netns", "exec", "far", "sh", "-c", script],
            env={**os.environ, "STRONGSWAN_CONF": "/run/charon.conf"},
            stderr=subprocess.DEVNULL,
        )
        self.addCleanup(daemon.wait)
        self.addCleanup(daemon.send_signal, signal.SIGTERM)
        control = self.enterContext(socket.socket(socket.AF_UNIX))
        waiting.wait_until(
            lambda: control.connect_ex(str(folder / "charon.vici")) == 0,
            "the far end",
        )
        self.far = vici.Session(control)

    def _remove_everything(self):
        for _, name in socket.if_nameindex():
            if name.startswith("to-") or name in ("inside", "outside"):
                subprocess.run(["ip", "link", "delete", name])
        subprocess.run(["ip", "-all", "netns", "delete"], check=True)


_SO_RCVBUFFORCE = 33


def connection(inner=4, outer=4):
    """One connection, as get_vpn_services_on_host gives it."""
    policy = {
        "auth_algorithm": "sha256",
        "encryption_algorithm": "aes-256",
        "pfs": "group14",
        "lifetime_value": 3600,
    }
    return {
        "id": f"ipv{inner}-in-ipv{outer}",
        "status": "PENDING_CREATE",
        "admin_state_up": True,
        "strict": True,
        "initiator": "bi-directional",
        "external_ip": GATEWAY[outer],
        "local_id": "",
        "local_cidrs": [LOCAL_CIDR[inner]],
        "peer_address": FAR_END[outer],
        "peer_id": FAR_END[outer],
        "peer_cidrs": [PEER_CIDR[inner]],
        "psk": KEY,
        "dpd_action": "hold",
        "dpd_interval": 30,
        "dpd_timeout": 120,
        "ikepolicy": policy
        | {"ike_version": "v2", "phase1_negotiation_mode": "main"},
        "ipsecpolicy": policy
        | {"transform_protocol": "esp", "encapsulation_mode": "tunnel"},
    }


def service(router_id, *connections):
    return {
        "id": "service",
        "router_id": router_id,
        "status": "PENDING_CREATE",
        "admin_state_up": True,
        "external_v4_ip": GATEWAY[4],
        "external_v6_ip": GATEWAY[6],
        "ipsec_site_connections": list(connections),
    }


def kill_daemon(base, router_id):
    pid = pathlib.Path(base, router_id, "var/run/charon.pid").read_text()
    os.kill(int(pid), signal.SIGKILL)
