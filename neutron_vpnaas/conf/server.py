"""The options of the Neutron server processes."""

import copy

from neutron_lib.api.definitions import vpn
from neutron_lib.api.definitions import vpn_aes_ctr
from oslo_config import cfg
from oslo_config import types

from neutron_vpnaas import constants

_ALGORITHMS = [
    *vpn.VPN_SUPPORTED_AUTH_ALGORITHMS,
    *vpn_aes_ctr.VPN_SUPPORTED_ENCRYPTION_ALGORITHMS_WITH_CTR,
    *vpn.VPN_SUPPORTED_PFSES,
    constants.NO_PFS,
]

_OPTIONS: dict[str, list[cfg.Opt]] = {
    "DEFAULT": [
        cfg.StrOpt(
            "vpn_scheduler_driver",
            default="neutron_vpnaas.scheduler.vpn_agent_scheduler."
            "LeastRoutersScheduler",
            help="OVN only: the class that picks the VPN agent of a router. "
            "The same module has ChanceScheduler and "
            "AZLeastRoutersScheduler.",
        ),
        cfg.BoolOpt(
            "vpn_auto_schedule",
            default=True,
            help="OVN only: give routers that have VPN services but no "
            "agent to the next agent that asks for its work.",
        ),
        cfg.BoolOpt(
            "allow_automatic_vpnagent_failover",
            default=False,
            help="OVN only: move the routers of a dead VPN agent to live "
            "ones.",
        ),
    ],
    "vpnaas": [
        cfg.ListOpt(
            "denied_algorithms",
            item_type=types.String(choices=_ALGORITHMS, ignore_case=True),
            default=["3des"],
            help="Ciphers, hashes and groups, in their API spelling, that "
            "new policies and new connections may not use. Existing "
            "connections keep running. The value none stands for an IPsec "
            "policy without PFS.",
        ),
        cfg.BoolOpt(
            "lenient_adopted_connections",
            default=True,
            help="Let connections that upstream's neutron-vpnaas created "
            "negotiate as they did: strongSwan also accepts its default "
            "algorithms, and both identities are names unless both are "
            "addresses. Their far ends may depend on either.",
        ),
        cfg.IntOpt(
            "max_routers_per_external_network",
            default=250,
            min=0,
            help="OVN only: the most routers that one VPN agent gets for "
            "each external network, or 0 for no limit. Near 300, Open vSwitch "
            "drops the packets that it floods to their ports, whichever "
            "project they belong to.",
        ),
        cfg.ListOpt(
            "secret_keys",
            default=[],
            secret=True,
            help="Fernet keys for the secrets in the database. The first "
            "encrypts, and all decrypt. Without one, private keys and "
            "post-quantum keys are refused.",
        ),
        cfg.BoolOpt(
            "encrypt_pre_shared_keys",
            default=False,
            help="Encrypt pre-shared keys too, with secret_keys. Every "
            "server and agent must run this release or a later one. The "
            "command neutron-vpn-secrets converts the keys that are stored.",
        ),
        cfg.FloatOpt(
            "peer_dns_timeout",
            default=5,
            min=0.1,
            help="Seconds to wait for the address of a peer that is given "
            "as a DNS name.",
        ),
        cfg.IntOpt(
            "usage_notification_interval",
            default=3600,
            min=0,
            help="Seconds between the notifications with each connection's "
            "statistics, or 0 for none. They are sent at a housekeeping run, "
            "by one of the servers.",
        ),
        cfg.IntOpt(
            "housekeeping_interval",
            default=60,
            min=1,
            help="Seconds between the runs that resolve peer names again, "
            "check the services' public addresses and, on OVN, remove VPN "
            "gateways that an interrupted request left behind.",
        ),
    ],
}


def register(conf: cfg.ConfigOpts) -> None:
    for group, options in _OPTIONS.items():
        conf.register_opts(options, None if group == "DEFAULT" else group)


def list_options() -> list[tuple[str, list[cfg.Opt]]]:
    """For oslo-config-generator."""
    return list(copy.deepcopy(_OPTIONS).items())
