"""The policy check of the routes that are for operators."""

from typing import Any

from neutron import policy
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory


def allowed(request: Any, rule: str) -> tuple[Any, Any]:
    """Enforce the rule, and give the VPN plugin and an admin's context."""
    # Rules that mention a project need one, or Neutron answers 500.
    policy.enforce(request.context, rule, {"project_id": ""})
    plugin = directory.get_plugin(plugin_constants.VPN)
    return plugin, request.context.elevated()
