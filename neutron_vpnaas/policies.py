"""The default access rules of the API."""

from oslo_policy import policy

SEE_KEY = "get_ipsec_site_connection:psk"
DIAGNOSE = "get_ipsec_site_connection_diagnostics"
PEER_CONFIG = "get_ipsec_site_connection_peer_config"
ROUTES = "get_ipsec_site_connection_routes"
STATISTICS = "get_ipsec_site_connection_statistics"
HISTORY = "get_ipsec_site_connection_history"
RESET = "reset_ipsec_site_connection"
ROTATE_KEY = "rotate_ipsec_site_connection_key"
MONITOR = "vpn_monitor"
SEE_HOSTS = "get_ipsec_site_connection:host"

# These are Neutron's own rules, which each release keeps in another module.
_ADMIN = "rule:admin_only"
_ADMIN_OR_MEMBER = f"({_ADMIN}) or (role:member and project_id:%(project_id)s)"
_ADMIN_OR_MONITOR = f"({_ADMIN}) or rule:{MONITOR}"
_ANY_READER = (
    f"{_ADMIN_OR_MEMBER} or (role:reader and project_id:%(project_id)s) "
    f"or rule:{MONITOR}"
)

# Resource: what it is called, and its path under /vpn.
_RESOURCES = {
    "vpnservice": ("VPN services", "vpnservices"),
    "ikepolicy": ("IKE policies", "ikepolicies"),
    "ipsecpolicy": ("IPsec policies", "ipsecpolicies"),
    "ipsec_site_connection": ("connections", "ipsec-site-connections"),
    "endpoint_group": ("endpoint groups", "endpoint-groups"),
    "certificate": ("certificates", "certificates"),
}
# Action: HTTP method, path endings, and the default before 2025.2.
_ACTIONS = {
    "create": ("POST", [""], "rule:regular_user"),
    "update": ("PUT", ["/{id}"], "rule:admin_or_owner"),
    "delete": ("DELETE", ["/{id}"], "rule:admin_or_owner"),
    "get": ("GET", ["", "/{id}"], "rule:admin_or_owner"),
}
# Rule: what it allows, the HTTP method, and the path's ending.
_OF_CONNECTION = {
    DIAGNOSE: ("See a connection's SAs and events", "GET", "diagnostics"),
    PEER_CONFIG: (
        f"Get the far end's configuration. It also takes {SEE_KEY}",
        "GET",
        "peer_config",
    ),
    ROUTES: ("See what BGP has learned and announced", "GET", "routes"),
    STATISTICS: ("See a connection's traffic and uptime", "GET", "statistics"),
    HISTORY: ("See what has happened to a connection", "GET", "history"),
    RESET: ("Renegotiate a connection", "PUT", "reset"),
    ROTATE_KEY: ("Change a key, with a grace period", "PUT", "rotate_key"),
}
# Rule: what it allows, the HTTP method, and the path.
_OF_AGENT = "/agents/{agent_id}/vpn-routers"
_REGISTRATIONS = "/vpn/agent-registrations"
_OPERATIONS = {
    "get_vpn-routers": ("List the routers of a VPN agent", "GET", _OF_AGENT),
    "create_vpn-router": ("Add a router to a VPN agent", "POST", _OF_AGENT),
    "update_vpn-router": (
        "Move a router to a VPN agent",
        "PUT",
        _OF_AGENT + "/{router_id}",
    ),
    "delete_vpn-router": (
        "Take a router from a VPN agent",
        "DELETE",
        _OF_AGENT + "/{router_id}",
    ),
    "create_vpn-drain": (
        "Move all routers off a VPN agent",
        "POST",
        "/agents/{agent_id}/vpn-drains",
    ),
    "get_vpn-agents": (
        "List the VPN agents of a router",
        "GET",
        "/routers/{router_id}/vpn-agents",
    ),
    "get_vpn_agent_registration": (
        "See which VPN agents take new routers",
        "GET",
        _REGISTRATIONS,
    ),
    "update_vpn_agent_registration": (
        "Keep new routers off a VPN agent, or allow them again",
        "PUT",
        _REGISTRATIONS + "/{agent_id}",
    ),
    "delete_vpn_agent_registration": (
        "Retire a stopped VPN agent, and keep its chassis",
        "DELETE",
        _REGISTRATIONS + "/{agent_id}",
    ),
}
_OTHER_DEFAULTS = {"get_vpn_agent_registration": _ADMIN_OR_MONITOR}


def list_rules() -> list[policy.RuleDefault]:
    defaults = [
        _rule(action, resource)
        for resource in _RESOURCES
        for action in _ACTIONS
    ]
    see_key = policy.RuleDefault(
        name=SEE_KEY,
        check_str="rule:update_ipsec_site_connection",
        description=(
            "See the psk and the ppk of connections, and filter by psk. Test "
            "roles and the project only."
        ),
        scope_types=["project"],
    )
    monitor = policy.RuleDefault(
        name=MONITOR,
        check_str="!",
        description=(
            "See the VPNs of all projects as their readers do, without keys. "
            "Test roles only."
        ),
        scope_types=["project"],
    )
    see_hosts = policy.RuleDefault(
        name=SEE_HOSTS,
        check_str=_ADMIN_OR_MONITOR,
        description="Filter connections by host, and see hosts in a history.",
        scope_types=["project"],
    )
    actions = [
        _documented(
            name,
            f"rule:{'get' if method == 'GET' else 'update'}"
            "_ipsec_site_connection",
            description,
            method,
            f"/vpn/ipsec-site-connections/{{id}}/{ending}",
        )
        for name, (description, method, ending) in _OF_CONNECTION.items()
    ]
    operations = [
        _documented(name, _OTHER_DEFAULTS.get(name, _ADMIN), *facts)
        for name, facts in _OPERATIONS.items()
    ]
    return [*defaults, see_key, monitor, see_hosts, *actions, *operations]


def _documented(
    name: str, check: str, description: str, method: str, path: str
) -> policy.RuleDefault:
    return policy.DocumentedRuleDefault(
        name=name,
        check_str=check,
        description=description,
        operations=[{"method": method, "path": path}],
        scope_types=["project"],
    )


def _rule(action: str, resource: str) -> policy.RuleDefault:
    title, path = _RESOURCES[resource]
    method, endings, old_default = _ACTIONS[action]
    name = f"{action}_{resource}"
    return policy.DocumentedRuleDefault(
        name=name,
        check_str=_ANY_READER if action == "get" else _ADMIN_OR_MEMBER,
        description=f"{action.capitalize()} {title}",
        operations=[
            {"method": method, "path": f"/vpn/{path}{ending}"}
            for ending in endings
        ],
        scope_types=["project"],
        deprecated_rule=policy.DeprecatedRule(
            name=name,
            check_str=old_default,
            deprecated_reason="The VPN API now tells roles apart.",
            deprecated_since="2025.2",
        ),
    )
