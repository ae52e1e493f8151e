"""The Debian file systems on which nodes and installers run.

The base is apart, so that Python packages can be installed on it while the
servers are added to a copy.
"""

from collections.abc import Mapping
from collections.abc import Sequence
from pathlib import Path
import re

from tools.lab import cache
from tools.lab import machine
from tools.lab import sandbox

_SUITE = "bookworm"
_NEXT_SUITE = "trixie"
_TESTING_SUITE = "forky"
_GATEWAY_PACKAGES = (
    "bird2",
    "conntrack",
    "iproute2",
    "iptables",
    "iputils-arping",
    "kmod",
    "libcharon-extra-plugins",
    "libstrongswan-extra-plugins",
    "libstrongswan-standard-plugins",
    "procps",
    "radvd",
    "strongswan-swanctl",
    "sudo",
    "tcc",
    "user-mode-linux",
)
_PACKAGES = (
    *_GATEWAY_PACKAGES,
    "curl",
    "ethtool",
    "haproxy",
    "ipset",
    "iputils-ping",
    "keepalived",
    "mariadb-server",
    "openvswitch-switch",
    "ovn-central",
    "ovn-host",
    "rabbitmq-server",
    "strongswan-charon",
    "strongswan-starter",
    "tcpdump",
    "uwsgi-core",
    "uwsgi-plugin-python3",
)
# What a host of Neutron's has before VPNs, and what boots and reaches it.
_NODE_PACKAGES = (
    *("apparmor", "curl", "e2fsprogs", "ethtool", "haproxy", "iproute2"),
    *("ipset", "iputils-arping", "iputils-ping", "keepalived", "kmod"),
    *("openssh-server", "openvswitch-switch", "ovn-host", "procps", "radvd"),
    *("sudo", "systemd-sysv", "tcc", "user-mode-linux"),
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
# The IKE daemons' packages exclude each other, though few of their files
# clash. So those in $UNPACKED only lend their programs, and Libreswan's
# `ipsec` command is kept among them.
_ADD_PACKAGES = f"""
apt() {{ apt-get -qy -o "Acquire::https::CaInfo=$SSL_CERT_FILE" "$@"; }}
sed -i "s/{_SUITE}/$SUITE/" /etc/apt/sources.list
apt update
apt install --no-install-recommends "$@" libnss3-tools $(
    apt-cache depends --important libreswan | awk '$2 ~ /^lib/ {{print $2}}'
)
cd /run
for package in $UNPACKED; do
    apt download "$package"
    dpkg --extract "$package"_*.deb "$package"
    [ "$package" != libreswan ] ||
        mv libreswan/usr/sbin/ipsec libreswan/usr/libexec/ipsec
    cp -a "$package/usr" /
done
apt clean
umount /etc/hosts /etc/resolv.conf || true
cp -ax /. /out
"""
# The index of testing is valid for a week, so a mirror that is a snapshot
# works only with the setting that the host has for it.
_UPGRADE = f"""
echo "$EXPIRY" > /etc/apt/apt.conf.d/expiry
apt() {{ apt-get -qy -o "Acquire::https::CaInfo=$SSL_CERT_FILE" "$@"; }}
sed -i "s/{_NEXT_SUITE}/$SUITE/" /etc/apt/sources.list
apt update
apt install --no-install-recommends "$@" strongswan-charon
apt clean
umount /etc/hosts /etc/resolv.conf || true
cp -ax /. /out
"""
_NODE = """
steps=$1
shift
cat > /etc/apt/apt.conf.d/lab <<END
APT::Get::Assume-Yes "true";
Acquire::https::CaInfo "$SSL_CERT_FILE";
END
apt-get update
apt-get install --no-install-recommends "$@"
sh -ec "$steps"
apt-get clean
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
    what = "MariaDB, RabbitMQ, OVN and the IKE daemons"
    return _with_packages("root", what, _SUITE, _PACKAGES, "libreswan")


def next_release() -> Path:
    """The base with Debian 13's IKE daemons, libraries and kernel."""
    return _with_packages(
        "next-root",
        "Debian 13's IKE daemons",
        _NEXT_SUITE,
        (*_GATEWAY_PACKAGES, "charon-systemd"),
        "libreswan strongswan-charon strongswan-starter",
    )


def testing_release() -> Path:
    """Debian 13's root with the strongSwan of testing, which has ML-KEM."""
    return _build(
        "testing-root",
        "Debian testing's strongSwan",
        next_release(),
        _UPGRADE,
        [name for name in _GATEWAY_PACKAGES if re.search("swan|charon", name)],
        {"SUITE": _TESTING_SUITE, "EXPIRY": machine.apt_expiry_setting()},
    )


def network_node(steps: str) -> Path:
    """Give a host with systemd and Open vSwitch, after these steps."""
    arguments = [steps, *_NODE_PACKAGES]
    return _build("node-root", "a network node", base(), _NODE, arguments, {})


def with_git() -> Path:
    return _with_packages("git-root", "git", _SUITE, ("git",), "")


def _with_packages(
    name: str, what: str, suite: str, packages: Sequence[str], unpacked: str
) -> Path:
    settings = {"SUITE": suite, "UNPACKED": unpacked}
    return _build(name, what, base(), _ADD_PACKAGES, packages, settings)


def _build(
    name: str,
    what: str,
    lower: Path,
    script: str,
    arguments: Sequence[str],
    settings: Mapping[str, str],
) -> Path:
    settings = {"DEBIAN_FRONTEND": "noninteractive", **settings}

    def build(out: Path) -> None:
        binds = [sandbox.Bind(out, "/out", "rw")]
        argv = ("sh", "-ec", script, "sh", *arguments)
        sandbox.build(
            what,
            sandbox.online(lower, binds, *argv),
            machine.apt_environment() | settings,
        )

    return cache.entry(name, [lower.name, script, arguments, settings], build)
