"""The daemons and devices of a route-based far end."""

from collections.abc import Iterator
import contextlib
import itertools
import re
import shlex
from typing import Any

from tools.lab import errors
from tools.lab import nodes
from tools.lab import services
from tools.lab import swanctl
from tools.lab import waiting
from tools.lab.routed import plan as plans

_serials = itertools.count(1)
_PLUGINS = "random nonce openssl kdf hmac xcbc cmac ctr ccm gcm"
# Each charon needs a /run of its own for its pid file and its socket.
_CHARON = """
mount --bind "$0" /run
STRONGSWAN_CONF=/run/strongswan.conf exec /usr/lib/ipsec/charon
"""
# User-space ESP cannot tell two tunnels apart, so each has a charon with
# ports of its own. It also wants all traffic, by a rule that has to go.
_USER_SPACE = """
for port in 500 4500; do
    own=$((port + $2))
    iptables -t nat -A PREROUTING -p udp -d $1 --dport $port \\
        -j DNAT --to $1:$own
    iptables -t nat -A POSTROUTING -p udp -s $1 --sport $own \\
        -j SNAT --to $1:$port
done
ip -4 rule delete table $((220 + $2))
ip -6 rule delete table $((220 + $2))
"""


class Gateway:
    """It runs on a node, or in one of its network namespaces.

    The caller gives that place its outside addresses and its hosts. The
    numbers of tunnels start at 1. IPv6 outside the tunnels needs kernel ESP.
    """

    def __init__(
        self,
        node: nodes.Node,
        plan: plans.Plan,
        netns: str | None = None,
        kernel_esp: bool = False,
    ) -> None:
        self.node, self.plan = node, plan
        self._netns, self._kernel_esp = netns, kernel_esp
        self._name = f"routed{next(_serials)}"
        self._folder = f"/run/{self._name}"
        self._numbers = range(1, len(plan.tunnels) + 1)
        self._closed: set[int] = set()
        self.devices = [
            f"tunnel{number}" if kernel_esp else f"ipsec{number - 1}"
            for number in self._numbers
        ]
        self._charons = {
            number: self._start_charon(number)
            for number in ([1] if kernel_esp else self._numbers)
        }
        self.bird = self._service(
            "bird",
            *("bird", "-f", "-c", f"{self._folder}/bird.conf"),
            *("-s", f"{self._folder}/bird.ctl"),
            socket=f"{self._folder}/bird.ctl",
        )
        self._addresses: list[tuple[str, str]] = []
        # User-space ESP names its devices itself, whatever a file calls them.
        self._renamed: dict[str, str] = {}

    def load(self, plan: plans.Plan | None = None) -> "Gateway":
        """Run its plan, or another with the same outside addresses.

        Live SAs stay, and so do the BGP sessions whose settings are the same.
        """
        self.plan = plan or self.plan
        self._set_up_devices()
        self._load_tunnels()
        self.load_bird(self.bird_conf())
        return self

    def load_files(self, swanctl_conf: str, bird_conf: str = "") -> "Gateway":
        """Run the files of `peer_config`, in place of `load`.

        The `ip` commands in the comments of the first are run too.
        """
        commands = re.findall(r"^#\s+(ip .*)$", swanctl_conf, re.MULTILINE)
        script = "\n".join(commands)
        named = re.findall(r"ip link add (\S+)", script)
        if self._kernel_esp:
            self.devices = named
        else:
            self._renamed = dict(zip(named, self.devices, strict=True))
            script = re.sub(r"add (.*) type xfrm.*", r"set \1", script)
        self.shell(self._with_own_devices(script))
        for number in self._charons:
            self._load_charon(number, swanctl_conf)
        if bird_conf:
            self.load_bird(bird_conf)
        return self

    def bird_conf(self) -> str:
        return plans.bird_conf(self.plan, self.devices)

    def load_bird(self, text: str) -> None:
        path = f"{self._folder}/bird.conf"
        self.node.write(path, self._with_own_devices(text))
        if not self.bird.running:
            self.bird.start()
        elif "Reconfigur" not in (reply := self.birdc("configure")):
            raise errors.LabError(f"BIRD refused its file: {reply}")

    def stop(self) -> None:
        """Kill its daemons. Its devices go with the namespace."""
        for service in (self.bird, *self._charons.values()):
            service.kill()
        self.node.run("rm", "-r", self._folder)

    @contextlib.contextmanager
    def silent(self, number: int) -> Iterator[None]:
        """Drop all packets to and from a tunnel's outside address."""
        address = self.plan.tunnels[number - 1].address
        program = "ip6tables" if ":" in address else "iptables"
        rules = (f"INPUT -d {address} -j DROP", f"OUTPUT -s {address} -j DROP")
        self.shell("\n".join(f"{program} -I {rule}" for rule in rules))
        try:
            yield
        finally:
            self.shell("\n".join(f"{program} -D {rule}" for rule in rules))

    def close(self, number: int) -> None:
        """Delete a tunnel's SAs, stop routing into it, and refuse it."""
        self._closed.add(number)
        self._load_tunnels()
        ending = self._swanctl(
            number, "--terminate", "--ike", f"tunnel{number}", "--timeout", "5"
        )
        self.shell(
            f"{shlex.join(ending)} || true\n"
            f"ip link set dev {self.devices[number - 1]} down"
        )

    def reopen(self, number: int) -> None:
        self._closed.remove(number)
        self.load()

    def control(self, number: int, *arguments: str) -> str:
        """Run swanctl for the daemon that has this tunnel."""
        return self.node.run(*self._swanctl(number, *arguments)).stdout

    def ike_sas(self, number: int) -> list[dict[str, Any]]:
        listed = swanctl.ike_sas(self.node, self._socket(number))
        address = self.plan.tunnels[number - 1].address
        return [sa for sa in listed if sa["local-host"] == address]

    def child_sas(self, number: int) -> list[swanctl.ChildSA]:
        return swanctl.child_sas(self.ike_sas(number))

    def packets_in(self, number: int) -> int:
        """Count what the tunnel's live SAs have received."""
        return sum(sa.packets_in for sa in self.child_sas(number))

    def birdc(self, *words: str) -> str:
        argv = ("birdc", "-s", f"{self._folder}/bird.ctl", *words)
        return self.node.run(*argv).stdout

    def learned(self) -> dict[int, set[str]]:
        """Give the prefixes that the cloud announces, by tunnel."""
        found: dict[int, set[str]] = {n: set() for n in self._numbers}
        prefix = ""
        for line in self.birdc("show route where source = RTS_BGP").split(
            "\n"
        ):
            if start := re.match(r"\S+/\d+", line):
                prefix = start[0]
            elif hop := re.search(r"via \S+ on (\S+)", line):
                found[self.devices.index(hop[1]) + 1].add(prefix)
        return found

    def wait_for_routes(self, *numbers: int) -> None:
        """Wait until these tunnels, by default all, have taught a route."""
        waiting.wait_until(
            lambda: all(map(self.learned().get, numbers or self._numbers)),
            "the far end to learn routes",
        )

    def shell(self, script: str, *arguments: str) -> str:
        return self.node.shell(script, *arguments, netns=self._netns)

    def _service(self, name: str, *argv: str, socket: str) -> services.Service:
        enter = ("ip", "netns", "exec", self._netns) if self._netns else ()
        return services.Service(
            self.node,
            f"{self._name}-{name}",
            [*enter, *argv],
            ready=lambda: self.node.exists(socket),
        )

    def _start_charon(self, number: int) -> services.Service:
        folder = self._charon_folder(number)
        esp = "" if self._kernel_esp else "kernel-libipsec"
        settings = {
            "load": f"{_PLUGINS} {esp} kernel-netlink socket-default vici",
            "install_routes": "no",
            "dos_protection": "no",
            "filelog": {"stderr": {"time_format": "%T", "flush_line": "yes"}},
        }
        if not self._kernel_esp:
            settings |= {
                "port": str(500 + number),
                "port_nat_t": str(4500 + number),
                "routing_table": str(220 + number),
                "plugins": {"kernel-libipsec": {"allow_peer_ts": "yes"}},
            }
        self.node.write(
            f"{folder}/strongswan.conf",
            plans.section({"charon": settings, "swanctl": {"load": "random"}}),
        )
        charon = self._service(
            f"charon{number}",
            *("unshare", "--mount", "sh", "-ec", _CHARON, folder),
            socket=self._socket(number),
        ).start()
        if not self._kernel_esp:
            address = self.plan.tunnels[number - 1].address
            self.shell(_USER_SPACE, address, str(number))
        return charon

    def _set_up_devices(self) -> None:
        addresses = [(t.inside, t.cloud_inside) for t in self.plan.tunnels]
        lines = []
        for number, device in enumerate(self.devices, 1):
            own, cloud = addresses[number - 1]
            if self._kernel_esp and not self._addresses:
                lines.append(
                    f"link add name {device} type xfrm if_id {number}"
                )
            if number in self._closed:
                continue
            if self._addresses and addresses != self._addresses:
                lines.append(f"address flush dev {device} scope global")
            flags = "nodad" if ":" in own else ""
            lines += [
                f"link set dev {device} mtu 1400 up",
                f"address replace {own} peer {cloud} dev {device} {flags}",
            ]
            lines += [
                f"route replace {cidr} dev {device} metric {number}"
                for cidr in (() if self.plan.bgp else self.plan.cloud_cidrs)
            ]
        self._addresses = addresses
        self.node.run(
            "ip", "-batch", "-", input="\n".join(lines), netns=self._netns
        )

    def _load_tunnels(self) -> None:
        for charon in self._charons:
            numbers = self._numbers if self._kernel_esp else [charon]
            self._load_charon(
                charon,
                "".join(
                    plans.swanctl_conf(self.plan, number)
                    for number in numbers
                    if number not in self._closed
                ),
            )

    def _load_charon(self, number: int, text: str) -> None:
        path = f"{self._charon_folder(number)}/swanctl.conf"
        self.node.write(path, text)
        self.control(number, "--load-all", "--noprompt", "--file", path)

    def _with_own_devices(self, text: str) -> str:
        for theirs, ours in self._renamed.items():
            text = text.replace(theirs, ours)
        return text

    def _swanctl(self, number: int, *arguments: str) -> list[str]:
        settings = f"{self._charon_folder(number)}/strongswan.conf"
        return [
            *("env", f"STRONGSWAN_CONF={settings}", "swanctl", *arguments),
            *("--uri", f"unix://{self._socket(number)}"),
        ]

    def _charon_folder(self, number: int) -> str:
        return f"{self._folder}/charon{1 if self._kernel_esp else number}"

    def _socket(self, number: int) -> str:
        return f"{self._charon_folder(number)}/charon.vici"
