"""The Debian file systems on which nodes and installers run.

There are two, so that Python packages can be installed on the small one
while the servers are added to the large one.
"""

from pathlib import Path

from tools.lab import cache
from tools.lab import machine
from tools.lab import sandbox

_SUITE = "bookworm"
_PACKAGES = (
    "conntrack",
    "ethtool",
    "haproxy",
    "iproute2",
    "ipset",
    "iptables",
    "iputils-arping",
    "iputils-ping",
    "keepalived",
    "kmod",
    "libcharon-extra-plugins",
    "libstrongswan-extra-plugins",
    "libstrongswan-standard-plugins",
    "mariadb-server",
    "openvswitch-switch",
    "ovn-central",
    "ovn-host",
    "procps",
    "rabbitmq-server",
    "radvd",
    "strongswan-charon",
    "strongswan-starter",
    "strongswan-swanctl",
    "sudo",
    "tcpdump",
    "user-mode-linux",
    "uwsgi-core",
    "uwsgi-plugin-python3",
)

# Both are built in memory and then copied, as dpkg spends most of its time
# waiting for the disk.
_BOOTSTRAP = """
out=$1 scratch=$2
shift 2
mount -t tmpfs -o mode=755 scratch "$scratch"
mkdir "$scratch/root"
cd "$scratch/root"
debootstrap --variant=minbase \
--include=ca-certificates,python3,python3-pip-whl \
    "$SUITE" . "$@"
rm -f var/cache/apt/archives/*.deb etc/resolv.conf
printf '#!/bin/sh\\nexit 101\\n' > usr/sbin/policy-rc.d
chmod +x usr/sbin/policy-rc.d
cp -ax . "$out"
"""
_ADD_PACKAGES = """
apt() { apt-get -qy -o "Acquire::https::CaInfo=$SSL_CERT_FILE" "$@"; }
apt update
apt install --no-install-recommends "$@"
apt clean
umount /etc/hosts /etc/resolv.conf || true
cp -ax /. /out
"""


def base() -> Path:
    """A minimal Debian with Python."""

    def build(out: Path) -> None:
        machine.require("debootstrap", "debootstrap")
        mirror = machine.debian_mirror()
        arguments = [str(out), str(sandbox.scratch())]
        if mirror:
            arguments.append(mirror)
        sandbox.build(
            f"Debian {_SUITE}",
            ["sh", "-ec", _BOOTSTRAP, "sh", *arguments],
            machine.apt_environment() | {"SUITE": _SUITE},
        )

    return cache.entry("base", [_SUITE, _BOOTSTRAP], build)


def full() -> Path:
    """The base with every server and tool that a node may run."""
    lower = base()

    def build(out: Path) -> None:
        binds = [sandbox.Bind(out, "/out", "rw")]
        script = ("sh", "-ec", _ADD_PACKAGES, "sh", *_PACKAGES)
        sandbox.build(
            "MariaDB, RabbitMQ, OVN and strongSwan",
            sandbox.online(lower, binds, *script),
            machine.apt_environment() | {"DEBIAN_FRONTEND": "noninteractive"},
        )

    return cache.entry("root", [lower.name, _ADD_PACKAGES, _PACKAGES], build)
