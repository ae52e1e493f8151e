"""The default access rules of the API."""

from neutron_lib.policy import rules
from oslo_policy import policy

SEE_KEY = "get_ipsec_site_connection:psk"

# Resource: what it is called, and its path under /vpn.
_RESOURCES = {
    "vpnservice": ("VPN services", "vpnservices"),
    "ikepolicy": ("IKE policies", "ikepolicies"),
    "ipsecpolicy": ("IPsec policies", "ipsecpolicies"),
    "ipsec_site_connection": ("connections", "ipsec-site-connections"),
    "endpoint_group": ("endpoint groups", "endpoint-groups"),
}
# Action: HTTP method, path endings, and the default before 2025.2.
_ACTIONS = {
    "create": ("POST", [""], "rule:regular_user"),
    "update": ("PUT", ["/{id}"], "rule:admin_or_owner"),
    "delete": ("DELETE", ["/{id}"], "rule:admin_or_owner"),
    "get": ("GET", ["", "/{id}"], "rule:admin_or_owner"),
}


def list_rules() -> list[policy.RuleDefault]:
    defaults = [
        _rule(action, resource)
        for resource in _RESOURCES
        for action in _ACTIONS
    ]
    see_key = policy.RuleDefault(
        name=SEE_KEY,
        check_str="rule:get_ipsec_site_connection",
        description=(
            "See the pre-shared key of connections and filter by it. Test "
            "roles only: Neutron decides once for a whole list."
        ),
        scope_types=["project"],
    )
    return [*defaults, see_key]


def _rule(action: str, resource: str) -> policy.RuleDefault:
    title, path = _RESOURCES[resource]
    method, endings, old_default = _ACTIONS[action]
    name = f"{action}_{resource}"
    return policy.DocumentedRuleDefault(
        name=name,
        check_str=rules.ADMIN_OR_PROJECT_MEMBER,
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
