"""A fake of the kernel's network namespaces, for the privileged code.

It answers the commands and the netlink requests from the state that they have
built. Nothing reaches the real kernel.
"""

import dataclasses
import itertools
import json
import os
import pathlib
import socket
import subprocess
import tempfile
import threading
import types
from unittest import mock

import pyroute2

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import _fingerprint
from neutron_vpnaas.privileged import _stamps
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import rules
from tests.unit.paths import netlink
from tests.unit.paths import packets

_VERSIONS = {"iptables": 4, "ip6tables": 6}


@dataclasses.dataclass
class Namespace:
    links: dict = dataclasses.field(default_factory=dict)
    # The mangle table's chains, by IP version.
    mangle: dict = dataclasses.field(
        default_factory=lambda: {4: {"FORWARD": []}, 6: {"FORWARD": []}}
    )
    rules: list = dataclasses.field(default_factory=list)
    # The fields of each route, by table and destination.
    routes: dict = dataclasses.field(default_factory=dict)
    # The priority of each IPsec policy, by selector and direction.
    policies: dict = dataclasses.field(default_factory=dict)
    has_sas: bool = False
    sysctls: dict = dataclasses.field(default_factory=dict)
    # The source and the destination of each flow under SNAT.
    translated: set = dataclasses.field(default_factory=set)

    def drops(self, packet):
        chains = self.mangle[6 if ":" in packet.source else 4]
        return packet.is_dropped(chains, "FORWARD")

    def flush_mangle(self):
        self.mangle = Namespace().mangle

    def table(self, number):
        return {
            cidr: fields
            for (table, cidr), fields in self.routes.items()
            if table == number
        }


class Kernel:
    def __init__(self, test):
        """Stand in for the kernel and for privsep until the test ends."""
        folder = test.enterContext(tempfile.TemporaryDirectory())
        self.folder = pathlib.Path(folder).resolve()
        self.host, self.namespaces = Namespace(), {}
        # Each command and each netlink write, as text.
        self.log = []
        # The error message of the commands that start with each text.
        self.failures = {}
        self._thread, self._indexes = threading.local(), itertools.count(1)
        commands = types.SimpleNamespace(
            run=self._run, TimeoutExpired=subprocess.TimeoutExpired
        )
        for owner, name, fake in (
            (privileged.context, "client_mode", False),
            (namespaces, "FOLDER", self.folder),
            (namespaces, "subprocess", commands),
            (namespaces, "set_sysctl", self._set_sysctl),
            (namespaces.netns, "setns", self._enter),
            (pyroute2, "IPRoute", lambda: netlink.IPRoute(self)),
            (rules, "ip_versions", lambda: (4, 6)),
            (socket, "if_nameindex", self._list_links),
            (socket, "if_nametoindex", self._index_of),
            # Without a fingerprint, every namespace is read back.
            (_fingerprint, "take", lambda: None),
            (_stamps, "_FOLDER", self.folder / "stamps"),
            (os.path, "ismount", os.path.exists),
        ):
            test.enterContext(mock.patch.object(owner, name, fake))

    @property
    def current(self):
        return getattr(self._thread, "namespace", self.host)

    def add_namespace(self, name, *devices):
        (self.folder / name).touch()
        namespace = self.namespaces[name] = Namespace()
        for device in ("lo", *devices):
            self.add_link(namespace, device)
        return namespace

    def delete_namespace(self, name):
        (self.folder / name).unlink()
        del self.namespaces[name]

    def add_link(self, namespace, name, peer=None):
        namespace.links[name] = netlink.Link(next(self._indexes), peer)

    def delete_link(self, name):
        """Delete the device, in whichever namespace it is."""
        for namespace in (self.host, *self.namespaces.values()):
            namespace.links.pop(name, None)

    def opened_as(self, descriptor):
        inode = os.fstat(descriptor).st_ino
        (name,) = (
            n.name for n in self.folder.iterdir() if n.stat().st_ino == inode
        )
        return self.namespaces[name]

    def logged(self, start):
        return [line for line in self.log if line.startswith(start)]

    def _enter(self, descriptor, flags):
        self._thread.namespace = self.opened_as(descriptor)

    def _index_of(self, name):
        if name not in self.current.links:
            raise OSError("no interface with this name")
        return self.current.links[name].index

    def _list_links(self):
        return [(v.index, name) for name, v in self.current.links.items()]

    def _set_sysctl(self, name, value):
        self.log.append(f"sysctl {name}={value}")
        self.current.sysctls[name] = value

    def _run(self, command, input, **options):
        self.log.append(" ".join(command))
        for start, message in self.failures.items():
            if self.log[-1].startswith(start):
                return subprocess.CompletedProcess(command, 1, "", message)
        output = self._answer(list(command), input.splitlines())
        return subprocess.CompletedProcess(command, 0, output or "", "")

    def _answer(self, command, lines):
        here = self.current
        match command:
            case [program, "--wait", "-t", "mangle", "-S"]:
                return _list_chains(here.mangle[_VERSIONS[program]])
            case [program, "--wait", "--noflush"]:
                version = _VERSIONS[program.removesuffix("-restore")]
                _restore(here.mangle[version], lines)
            case ["ip", "netns", "add", name]:
                self.add_namespace(name)
            case ["ip", "netns", "delete", name]:
                self.delete_namespace(name)
            case ["ip", *_, "-batch", "-"]:
                for line in lines:
                    _ip(here, line.split())
            case ["ip", "-oneline", "xfrm", "policy", "list"]:
                return "".join(
                    key.replace(" dir", " \\\tdir") + f" priority {priority}\n"
                    for key, priority in here.policies.items()
                )
            case ["ip", family, "-json", "route", "show", "table", "all"]:
                return _list_routes(here, family == "-6")
            case ["conntrack", "--dump", "--src-nat"]:
                return "".join(
                    f"udp src={a} dst={b} sport=1 src={b} dst=192.0.2.1\n"
                    for a, b in here.translated
                )
            case ["conntrack", "--delete", _, _, local, _, peer]:
                here.translated -= {
                    (a, b)
                    for a, b in here.translated
                    if packets.holds(local, a) and packets.holds(peer, b)
                }
            case ["ethtool", "-K", device, "tx", "off"]:
                here.links[device].offloads = False
            case _:
                raise AssertionError(f"unknown command: {command}")
        return None


def _list_chains(chains):
    lines = [f"-N {name}" for name in chains if name != "FORWARD"]
    lines += [f"-A {name} {rule}" for name in chains for rule in chains[name]]
    return "\n".join(["-P FORWARD ACCEPT", *lines])


def _restore(chains, lines):
    assert (lines[0], lines[-1]) == ("*mangle", "COMMIT"), lines
    for line in lines[1:-1]:
        match line.split(" ", 2):
            case ["-A", name, rule]:
                chains[name].append(rule)
            case ["-D", name, rule]:
                chains[name].remove(rule)
            case ["-X", name]:
                assert not chains.pop(name), f"{name} is not empty"
            case [declared, "-", "[0:0]"]:
                chains[declared.removeprefix(":")] = []
            case _:
                raise AssertionError(f"unknown line: {line}")
    targets = {rule.split()[-1] for each in chains.values() for rule in each}
    assert {t for t in targets if t.startswith("vpnaas")} <= chains.keys()


def _list_routes(namespace, ipv6):
    return json.dumps(
        [
            {"dst": "default" if dst.endswith("/0") else dst, "table": str(n)}
            for n, dst in namespace.routes
            if (":" in dst) == ipv6
        ]
    )


def _ip(namespace, words):
    match words:
        case ["xfrm", "policy", "update", *key, "priority", number, _, _]:
            namespace.policies[" ".join(key)] = int(number)
        case ["xfrm", "policy", "delete", *key]:
            del namespace.policies[" ".join(key)]
        case ["xfrm", "policy", "deleteall", "priority", number]:
            namespace.policies = {
                k: v for k, v in namespace.policies.items() if v != int(number)
            }
        case ["xfrm", "state", "flush"]:
            namespace.has_sas = False
        case ["route", "replace", kind, cidr, "table", table]:
            namespace.routes[int(table), cidr] = kind
        case ["route", "replace", cidr, "via", hop, _, device, *_, table]:
            assert device in namespace.links, device
            namespace.routes[int(table), cidr] = hop
        case ["route", "flush", "exact", cidr, "table", table]:
            del namespace.routes[int(table), cidr]
        case _:
            raise AssertionError(f"unknown line: {words}")
