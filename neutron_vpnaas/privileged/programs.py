"""Where the distributions put the IKE daemons."""

import glob
import os
import pathlib
import shutil

from neutron_vpnaas.privileged import namespaces

# charon-systemd is all that Debian 13 installs. It comes last, because
# openstack-ansible spares only programs with "ipsec" in their path when it
# restarts an L3 agent.
_CHARONS = (
    "/usr/lib/ipsec/charon",
    "/usr/libexec/ipsec/charon",
    "/usr/libexec/strongswan/charon",
    "/usr/sbin/charon-systemd",
)
_PLUGIN_FOLDERS = ("/usr/lib*/ipsec", "/usr/lib*/strongswan")
_LIBRESWAN_FOLDERS = ("/usr/libexec/ipsec", "/usr/lib/ipsec")


def charon() -> str | None:
    return next(filter(os.path.exists, _CHARONS), None)


def has_charon_plugin(name: str) -> bool:
    return bool(_charon_plugins(name))


def charon_plugin_calls(name: str, function: str) -> bool:
    """Say whether the plugin was linked against this function."""
    files = map(pathlib.Path, _charon_plugins(name))
    return any(function.encode() in each.read_bytes() for each in files)


def _charon_plugins(name: str) -> list[str]:
    return [
        path
        for folder in _PLUGIN_FOLDERS
        for path in glob.glob(f"{folder}/plugins/libstrongswan-{name}.so")
    ]


def libreswan(name: str) -> str | None:
    paths = (f"{folder}/{name}" for folder in _LIBRESWAN_FOLDERS)
    return next(filter(os.path.exists, paths), None)


def command(name: str) -> str | None:
    return shutil.which(name, path=namespaces.ENVIRONMENT["PATH"])
