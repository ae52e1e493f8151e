"""Options that the agents read."""

from oslo_config import cfg

Options = list[tuple[str, list[cfg.Opt]]]

_DRIVERS = "neutron_vpnaas.services.vpn.device_drivers"
OVN_STRONGSWAN_DRIVER = f"{_DRIVERS}.ovn_ipsec.OvnStrongSwanDriver"
# Upstream's default, which hosts of the Red Hat family rely on.
_L3_LIBRESWAN_DRIVER = f"{_DRIVERS}.libreswan_ipsec.LibreSwanDriver"

_IPSEC: list[cfg.Opt] = [
    cfg.StrOpt(
        "config_base_dir",
        default="$state_path/ipsec",
        help="Folder that holds one private folder for each router.",
    ),
    cfg.IntOpt(
        "ipsec_status_check_interval",
        default=60,
        min=1,
        help="Seconds between checks of a router's tunnels. The daemon "
        "announces changes as they happen, so this is only a safety net.",
    ),
    cfg.IntOpt(
        "first_status_grace_period",
        default=30,
        min=0,
        help="Seconds for which a new connection that has not come up stays "
        "PENDING_CREATE before it reads DOWN. Heat fails a stack as soon as "
        "it sees DOWN.",
    ),
    cfg.IntOpt(
        "resync_interval",
        default=60,
        min=1,
        help="Longest time, in seconds, between fetches of this host's VPNs "
        "from the server. A fetch makes up for any lost message.",
    ),
    cfg.IntOpt(
        "usage_report_interval",
        default=60,
        min=1,
        help="Longest time, in seconds, until traffic shows in a "
        "connection's statistics. A crash of the host loses at most that "
        "much. An idle connection causes no report.",
    ),
    cfg.BoolOpt(
        "response_only_reconnect",
        default=True,
        help="Let a response-only connection that was ACTIVE initiate for ten "
        "seconds after a move, a failover or a crash of its daemon. Without "
        "this, the tunnel is down until the peer notices the loss. It may "
        "also initiate while a change is pending.",
    ),
    cfg.IntOpt(
        "pending_change_timeout",
        default=3600,
        min=0,
        help="Through VICI, the most seconds for which a tunnel keeps its "
        "former settings while the peer refuses the new ones.",
    ),
    cfg.BoolOpt(
        "trial_tunnel",
        default=True,
        help="At start, negotiate a tunnel between two scratch namespaces. "
        "Until that works, the agent starts no daemon for a router, and on "
        "OVN it counts as dead.",
    ),
    cfg.BoolOpt(
        "enable_detailed_logging",
        default=False,
        help="Make strongSwan log everything about its negotiations, in the "
        "folder of its router. Libreswan always does.",
    ),
]

_TEMPLATES: list[cfg.Opt] = [
    cfg.StrOpt(
        "ipsec_config_template",
        help="Jinja2 source of ipsec.conf, in place of the packaged one.",
    ),
    cfg.StrOpt(
        "ipsec_secret_template",
        help="Jinja2 source of ipsec.secrets, in place of the packaged one.",
    ),
]

# They are read only to tell the operator that they can go.
_PLUTO: list[cfg.Opt] = [
    cfg.StrOpt(
        name,
        deprecated_group="libreswan",
        help="No longer needed, since a change does not restart pluto.",
    )
    for name in (
        "shutdown_check_timeout",
        "shutdown_check_retries",
        "shutdown_check_back_off",
        "restart_check_config",
    )
]

_STRONGSWAN: list[cfg.Opt] = [
    *_TEMPLATES,
    cfg.StrOpt(
        "strongswan_config_template",
        help="Jinja2 source of further settings for strongswan.conf.",
    ),
    cfg.StrOpt(
        "default_config_area",
        default="/etc/strongswan.d",
        help="Folder of *.conf files that each charon reads when it starts.",
    ),
    cfg.StrOpt(
        "interface",
        default="auto",
        choices=[
            ("vici", "charon's own control socket. It is the fastest."),
            ("stroke", "ipsec.conf, starter and the ipsec command."),
            (
                "auto",
                "stroke if ipsec_config_template or ipsec_secret_template "
                "is set, or if the VICI plugin is missing; else vici.",
            ),
        ],
        help="How the agent drives strongSwan.",
    ),
    cfg.StrOpt(
        "esp",
        default="kernel",
        choices=[
            ("kernel", "The kernel encrypts the packets."),
            (
                "userspace",
                "The kernel-libipsec plugin does. It is slower, offers only "
                "ESP in tunnel mode, and always uses UDP port 4500.",
            ),
        ],
        help="Where tunnel traffic is encrypted. Choose userspace only for "
        "a kernel without ESP.",
    ),
]

_OVS: list[cfg.Opt] = [
    cfg.StrOpt(
        "ovsdb_connection",
        default="unix:/usr/local/var/run/openvswitch/db.sock",
        regex=r"^(tcp|ssl|unix):.+",
        help="Address of the local Open vSwitch database: tcp:IP:PORT, "
        "ssl:IP:PORT or unix:FILE.",
    ),
    cfg.IntOpt(
        "ovsdb_connection_timeout",
        default=180,
        help="Seconds to wait for the local Open vSwitch database.",
    ),
    cfg.StrOpt(
        "integration_bridge",
        default="br-int",
        help="The bridge that ovn-controller manages.",
    ),
]


def list_l3_options() -> Options:
    return _shared_options(_L3_LIBRESWAN_DRIVER)


def list_ovn_options() -> Options:
    return [*_shared_options(OVN_STRONGSWAN_DRIVER), ("ovs", _OVS)]


def register_l3_options(conf: cfg.ConfigOpts) -> None:
    _register(conf, list_l3_options())


def register_ovn_options(conf: cfg.ConfigOpts) -> None:
    _register(conf, list_ovn_options())


def _shared_options(default_driver: str) -> Options:
    driver = cfg.MultiStrOpt(
        "vpn_device_driver",
        default=[default_driver],
        help="Class path of the driver, which chooses the IKE daemon.",
    )
    return [
        ("vpnagent", [driver]),
        ("ipsec", _IPSEC),
        ("strongswan", _STRONGSWAN),
        ("libreswan", _TEMPLATES),
        ("pluto", _PLUTO),
    ]


def _register(conf: cfg.ConfigOpts, groups: Options) -> None:
    for group, options in groups:
        conf.register_opts(options, group)
    # The name of [libreswan] up to upstream's release 28.
    conf.register_opts(_TEMPLATES, "openswan")
