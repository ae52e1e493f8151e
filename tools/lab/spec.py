"""The description of a cloud, and the options that follow from it."""

from collections.abc import Mapping
import dataclasses
from typing import Literal

from tools.lab import broker
from tools.lab import options
from tools.lab import ovn
from tools.lab import ovs
from tools.lab import venvs

Profile = Literal["ovn", "l3"]

STATE_PATH = "/var/lib/neutron"
_DRIVERS = "neutron_vpnaas.services.vpn.service_drivers"
OVN_DRIVER = f"{_DRIVERS}.ovn_ipsec.IPsecOvnVPNDriver"
L3_DRIVER = f"{_DRIVERS}.ipsec.IPsecVPNDriver"
_DEVICE_DRIVERS = "neutron_vpnaas.services.vpn.device_drivers"
_VLAN_NETWORK = "projects"


@dataclasses.dataclass(frozen=True)
class Spec:
    # "l3" is ML2/OVS with the `vpnaas` plugin and L3 agents.
    profile: Profile = "ovn"
    chassis: int = 2
    # Whose VPNaaS the servers and the agents run.
    server: venvs.Venv = venvs.OURS
    agents: venvs.Venv = venvs.OURS
    # Laid over the options below.
    server_options: options.Options = dataclasses.field(default_factory=dict)
    agent_options: options.Options = dataclasses.field(default_factory=dict)
    # Text by path, written on the controller before Neutron starts.
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notifications: bool = False
    # Whether Python's garbage collector keeps its defaults on the controller.
    stock_collector: bool = False


_COMMON: options.Options = {
    "DEFAULT": {
        "state_path": STATE_PATH,
        "transport_url": broker.TRANSPORT_URL,
    },
    "oslo_concurrency": {"lock_path": f"{STATE_PATH}/lock"},
}
_SERVER: options.Options = {
    "DEFAULT": {
        "core_plugin": "ml2",
        "auth_strategy": "noauth",
        "api_paste_config": "/etc/neutron/api-paste.ini",
        "api_workers": 1,
        "rpc_workers": 1,
        "rpc_state_report_workers": 0,
        "notify_nova_on_port_status_changes": False,
        "notify_nova_on_port_data_changes": False,
        "dhcp_agent_notification": False,
    },
    # Tests share a cloud and a project. VPN quotas keep their defaults.
    "quotas": {
        f"quota_{resource}": -1
        for resource in (
            *("network", "subnet", "port", "router"),
            *("security_group", "security_group_rule"),
        )
    },
    "ml2": {"extension_drivers": "port_security"},
    "ml2_type_flat": {"flat_networks": ovn.PHYSICAL_NETWORK},
}
_PROFILES: dict[str, options.Options] = {
    "ovn": {
        "DEFAULT": {"service_plugins": "ovn-router,ovn-vpnaas"},
        "ml2": {
            "mechanism_drivers": "ovn",
            "type_drivers": "geneve,flat",
            "project_network_types": "geneve",
        },
        "ml2_type_geneve": {"vni_ranges": "1:4000", "max_header_size": 38},
        "ovn": {
            "ovn_nb_connection": ovn.NORTHBOUND,
            "ovn_sb_connection": ovn.SOUTHBOUND,
            "ovn_metadata_enabled": False,
        },
        "service_providers": {
            "service_provider": f"VPN:strongswan:{OVN_DRIVER}:default"
        },
    },
    "l3": {
        "DEFAULT": {"service_plugins": "router,vpnaas"},
        "ml2": {
            "mechanism_drivers": "openvswitch",
            "type_drivers": "vlan,flat",
            "project_network_types": "vlan",
        },
        "ml2_type_vlan": {"network_vlan_ranges": f"{_VLAN_NETWORK}:1:4000"},
        "service_providers": {
            "service_provider": f"VPN:strongswan:{L3_DRIVER}:default"
        },
    },
}
_ON_CHASSIS: options.Options = {
    "agent": {
        "root_helper": "sudo neutron-rootwrap /etc/neutron/rootwrap.conf"
    },
    "ovs": {"ovsdb_connection": ovs.LOCAL_PORT, "datapath_type": "netdev"},
}
_AGENT: options.Options = {
    "DEFAULT": {"interface_driver": "openvswitch"},
    # The host's kernel may have no ESP, and a lab loads no module into it.
    "strongswan": {"esp": "userspace"},
}
_AGENT_PROFILES: dict[str, options.Options] = {
    "ovn": {
        "ovn": {"ovn_sb_connection": ovn.SOUTHBOUND},
        "vpnagent": {
            "vpn_device_driver": f"{_DEVICE_DRIVERS}"
            ".ovn_ipsec.OvnStrongSwanDriver"
        },
    },
    "l3": {
        "DEFAULT": {
            # It serves legacy, HA and distributed routers alike.
            "agent_mode": "dvr_snat",
            "enable_metadata_proxy": False,
            "ha_vrrp_advert_int": 1,
        },
        "agent": {"extensions": "vpnaas"},
        # One thread for each CPU would leave routers waiting behind arping.
        "privsep": {"thread_pool_size": 32},
        "vpnagent": {
            "vpn_device_driver": f"{_DEVICE_DRIVERS}"
            ".strongswan_ipsec.StrongSwanDriver"
        },
    },
}
_SWITCH_AGENT: options.Options = {
    "agent": {"enable_distributed_routing": True, "polling_interval": 1},
    "ovs": {
        "bridge_mappings": f"{ovn.PHYSICAL_NETWORK}:{ovs.EXTERNAL_BRIDGE},"
        f"{_VLAN_NETWORK}:{ovs.PROJECT_BRIDGE}"
    },
    "securitygroup": {"firewall_driver": "noop"},
}


def server_options(spec: Spec, database_url: str) -> options.Options:
    notifying = {"oslo_messaging_notifications": {"driver": "messagingv2"}}
    return options.merge(
        _COMMON,
        _SERVER,
        _PROFILES[spec.profile],
        {"database": {"connection": database_url}},
        notifying if spec.notifications else {},
        spec.server_options,
    )


def agent_options(spec: Spec) -> options.Options:
    profile = _AGENT_PROFILES[spec.profile]
    return options.merge(
        _COMMON, _ON_CHASSIS, _AGENT, profile, spec.agent_options
    )


def switch_agent_options() -> options.Options:
    return options.merge(_COMMON, _ON_CHASSIS, _SWITCH_AGENT)


def host_options(root_helper: str) -> options.Options:
    """Give the neutron.conf of a host that a test sets up by the manual."""
    return options.merge(_COMMON, {"agent": {"root_helper": root_helper}})


def l3_agent_options() -> options.Options:
    """Give an L3 agent's options, without those for VPNs."""
    mine = _AGENT_PROFILES["l3"]
    return options.merge(
        {"DEFAULT": _AGENT["DEFAULT"]},
        {section: mine[section] for section in ("DEFAULT", "privsep")},
    )


def bridge_options() -> options.Options:
    """Give the Open vSwitch agent's options, for the kernel's datapath."""
    return _SWITCH_AGENT
