"""Plain strongSwan gateways on the external network."""

from collections.abc import Iterable
import ipaddress
import itertools
from typing import Any

from tools.lab import cloud
from tools.lab import fabric
from tools.lab import hosts
from tools.lab import routed
from tools.lab import services
from tools.lab import swanctl

_SOCKET = "/run/charon.vici"
_SETTINGS = """
charon {
  load = random nonce openssl kdf hmac xcbc cmac ctr ccm gcm kernel-libipsec \
kernel-netlink socket-default vici
  max_ikev1_exchanges = 100
  i_dont_care_about_security_and_use_aggressive_mode_psk = yes
  filelog {
    stderr {
      time_format = %T
      flush_line = yes
    }
  }
}
swanctl {
  load = random
}
"""
_serials = itertools.count()


class Premises:
    """A node on the external network, with a host in each of its subnets."""

    def __init__(
        self, on: cloud.Cloud, cidrs: Iterable[str], addresses: int = 1
    ) -> None:
        serials = [next(_serials) for _ in range(addresses)]
        numbers = [fabric.FAR_ENDS[n % len(fabric.FAR_ENDS)] for n in serials]
        self.addresses = [f"172.24.4.{number}" for number in numbers]
        self.address = self.addresses[0]
        self.address_v6 = f"2001:db8:e::{numbers[0]}"
        self.cidrs = list(cidrs)
        self.node = on.lab.add_node(f"farend{serials[0]}")
        on.fabric.plug(
            self.node,
            fabric.EXTERNAL,
            *(f"{address}/22" for address in self.addresses),
            f"{self.address_v6}/64",
        )
        self.node.run(
            "sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1"
        )
        self.hosts = [self._add_subnet(cidr) for cidr in self.cidrs]

    def delete(self) -> None:
        self.node.crash()

    def _add_subnet(self, cidr: str) -> hosts.Host:
        subnet = ipaddress.ip_network(cidr)
        gateway, address = itertools.islice(subnet.hosts(), 2)
        length = subnet.prefixlen
        host = hosts.Host.create(
            self.node, f"{address}/{length}", str(gateway)
        )
        self.node.bring_up(host.port, f"{gateway}/{length}")
        return host


class FarEnd(Premises):
    """A policy-based gateway. It has no connection until `load`."""

    def __init__(self, on: cloud.Cloud, cidrs: Iterable[str]) -> None:
        super().__init__(on, cidrs)
        self.node.write("/etc/strongswan.conf", _SETTINGS)
        self.charon = services.Service(
            self.node,
            "charon",
            ["/usr/lib/ipsec/charon"],
            ready=self._answers,
        ).start()

    def load(self, configuration: str) -> None:
        """Replace its swanctl.conf. Live SAs stay, as with any reload."""
        self.node.write("/etc/swanctl/swanctl.conf", configuration)
        self.control("--load-all", "--clear", "--noprompt")

    def control(self, *arguments: str) -> str:
        """Run swanctl."""
        return self.node.run("swanctl", *arguments).stdout

    def ike_sas(self) -> list[dict[str, Any]]:
        return swanctl.ike_sas(self.node, _SOCKET)

    def child_sas(self) -> list[swanctl.ChildSA]:
        return swanctl.child_sas(self.ike_sas())

    def _answers(self) -> bool:
        return self.node.run("swanctl", "--stats", check=False).returncode == 0


class RoutedFarEnd(Premises):
    """Its `gateway` announces the subnets once that is loaded."""

    def __init__(
        self,
        on: cloud.Cloud,
        cidrs: Iterable[str],
        cloud_address: str,
        tunnels: int = 1,
    ) -> None:
        super().__init__(on, cidrs, tunnels)
        version = ipaddress.ip_network(self.cidrs[0]).version
        plan = routed.Plan(
            cloud_address,
            routed.tunnels_at(self.addresses, version),
            self.cidrs,
        )
        self.gateway = routed.Gateway(self.node, plan)
