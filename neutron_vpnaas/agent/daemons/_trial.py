"""Proves that this host can run a tunnel, by negotiating one with itself.

Two daemons run in two scratch namespaces, which have the real leak filter and
are joined only to each other.
"""

from collections.abc import Iterator
import contextlib
import fcntl
import logging
import os
import pathlib
import secrets
import time
import zlib

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.privileged import transit

LOG = logging.getLogger(__name__)

# These stand for the two routers. Neutron makes no such UUID.
ROUTER_IDS = tuple(f"00000000-0000-0000-0000-{end:012}" for end in (0, 1))

_ADDRESSES = ("192.0.2.1", "192.0.2.2")
_SUBNETS = ("198.51.100.0/24", "203.0.113.0/24")
_OUTER, _INNER = "vg-trial", "vr-trial"
_TIMEOUT = 20.0
_POLICY = {
    "auth_algorithm": "sha256",
    "encryption_algorithm": "aes-256",
    "pfs": "group14",
    "lifetime_value": 3600,
}


def run(conf: cfg.ConfigOpts, daemon: protocols.Daemon) -> None:
    """Raise Failure, with the cause, unless the tunnel comes up."""
    base = pathlib.Path(conf.ipsec.config_base_dir).absolute()
    # Two agents of one host have different folders, and so different names.
    tag = f"{zlib.crc32(bytes(base)):08x}"
    names = [f"qvpn-trial-{tag}-{end}" for end in (0, 1)]
    with _locked(base):
        # An earlier trial may have been killed.
        _clear(daemon, names, base)
        try:
            _build(names, conf.strongswan.esp == "userspace")
            if custom := _custom_templates(conf):
                # They need not suit a connection that the agent made up.
                LOG.warning(
                    "Trying only the start of the daemon, and no tunnel, "
                    "because of the custom %s",
                    ", ".join(custom),
                )
                place = protocols.Placement(names[0], reachable=True)
                daemon.apply(ROUTER_IDS[0], place, [])
            else:
                _negotiate(daemon, names)
        finally:
            _clear(daemon, names, base)


@contextlib.contextmanager
def _locked(base: pathlib.Path) -> Iterator[None]:
    """Take turns with neutron-vpn-host-check."""
    with _failures.as_failure("[ipsec] config_base_dir"):
        base.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(base, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _clear(
    daemon: protocols.Daemon, names: list[str], base: pathlib.Path
) -> None:
    for router_id, name in zip(ROUTER_IDS, names, strict=True):
        if (base / router_id).exists():
            daemon.stop(router_id)
        with _failures.as_failure(f"cannot remove {name}"):
            transit.remove(name)


def _build(names: list[str], userspace_esp: bool) -> None:
    try:
        with _failures.as_failure("cannot build a namespace for a tunnel"):
            transit.join(names[0], names[1], [_OUTER, _INNER])
            for end, name in enumerate(names):
                transit.configure(name, _layout(end, userspace_esp))
    except protocols.Failure as failure:
        raise protocols.Failure(
            f"{failure}. That takes iproute2, iptables, and the kernel "
            "modules veth, xt_policy and xt_TCPMSS (in kernel-modules-extra "
            "on the Red Hat family)"
        ) from failure


def _layout(end: int, userspace_esp: bool) -> transit.Layout:
    return {
        "outer": {
            "name": _OUTER,
            "mac": f"02:00:00:00:00:0{end}",
            "addresses": [f"{_ADDRESSES[end]}/24"],
        },
        "inner": {
            "name": _INNER,
            "mac": f"02:00:00:00:01:0{end}",
            "addresses": ["169.254.0.2/28"],
        },
        "mtu": 1500,
        "default_gateways": [_ADDRESSES[1 - end]],
        "local_routes": {_SUBNETS[end]: "169.254.0.1"},
        "flows": [(_SUBNETS[end], _SUBNETS[1 - end], 1300)],
        "userspace_esp": userspace_esp,
    }


def _custom_templates(conf: cfg.ConfigOpts) -> list[str]:
    return [
        f"[{group}] {name}"
        for group in ("strongswan", "libreswan", "openswan")
        for name, path in conf[group].items()
        if name.endswith("_template") and templating.is_custom(path)
    ]


def _negotiate(daemon: protocols.Daemon, names: list[str]) -> None:
    key = secrets.token_hex()

    def make_pass(end: int) -> protocols.Outcome:
        place = protocols.Placement(names[end], reachable=True)
        outcome = daemon.apply(ROUTER_IDS[end], place, [_connection(end, key)])
        for why in outcome.refused.values():
            raise protocols.Failure(f"the daemon refuses any tunnel: {why}")
        return outcome

    make_pass(1)
    outcome, deadline = make_pass(0), time.monotonic() + _TIMEOUT
    while not outcome.up:
        if time.monotonic() > deadline:
            seen = daemon.inspect(ROUTER_IDS[0], _connection(0, key)).events
            last = f" ({seen[-1].text})" if seen else ""
            raise protocols.Failure(
                f"two daemons of this host do not agree on a tunnel{last}. "
                "Check the daemon's own settings, its AppArmor or SELinux "
                "policy, and that the kernel has esp4 and xfrm_user"
            )
        time.sleep(0.05)
        outcome = make_pass(0)


def _connection(end: int, key: str) -> model.SiteConnection:
    """Give the connection of one end. End 0 initiates."""
    row = {
        "id": "trial",
        "admin_state_up": True,
        "strict": True,
        "initiator": "response-only" if end else "bi-directional",
        "external_ip": _ADDRESSES[end],
        "local_id": _ADDRESSES[end],
        "local_cidrs": [_SUBNETS[end]],
        "peer_address": _ADDRESSES[1 - end],
        "peer_id": _ADDRESSES[1 - end],
        "peer_cidrs": [_SUBNETS[1 - end]],
        "psk": key,
        "mtu": 1500,
        "dpd_action": "hold",
        "dpd_interval": 30,
        "dpd_timeout": 120,
        "ikepolicy": _POLICY
        | {"ike_version": "v2", "phase1_negotiation_mode": "main"},
        "ipsecpolicy": _POLICY
        | {"transform_protocol": "esp", "encapsulation_mode": "tunnel"},
    }
    service = {
        "id": "trial",
        "router_id": ROUTER_IDS[end],
        "admin_state_up": True,
        "external_v4_ip": _ADDRESSES[end],
        "external_v6_ip": None,
        "ipsec_site_connections": [row],
    }
    router = wire.read_desired([service])[ROUTER_IDS[end]]
    return router.services[0].connections[0]
