"""What a caller may see, beyond what Neutron checks by itself."""

from collections.abc import Iterable
import functools

from neutron import policy
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.db import utils as db_utils
from oslo_policy import policy as oslo_policy

from neutron_vpnaas import policies
from neutron_vpnaas.db import resources
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

_BEYOND_MONITORS = (policies.SEE_KEY, policies.RESET, policies.ROTATE_KEY)


def allows(context: Context, rule: str, project_id: str | None) -> bool:
    owner = {"project_id": project_id, "tenant_id": project_id}
    return bool(policy.check(context, rule, owner))


def is_confined(context: Context) -> bool:
    """Say whether Neutron keeps the caller's queries within its project."""
    model = resources.CONNECTION.model
    return bool(db_utils.model_query_scope_is_project(context, model))


def may_see_keys(context: Context, project_id: str | None) -> bool:
    return not _is_only_monitored(context, project_id) and allows(
        context, policies.SEE_KEY, project_id
    )


def _is_only_monitored(context: Context, project_id: str | None) -> bool:
    """A rule that tests only roles counts on the caller being confined."""
    return project_id != context.project_id and is_confined(context)


def for_reading(context: Context) -> Context:
    """Give a context whose queries find all that the caller might see.

    The policy is still to be checked with the caller's own.
    """
    is_monitor = allows(context, policies.MONITOR, context.project_id)
    return context.elevated() if is_monitor else context


def connection(context: Context, connection_id: str, *rules: str) -> View:
    """Give a connection without its keys, if the caller passes the rules."""
    kind, reader = resources.CONNECTION, for_reading(context)
    with db_api.CONTEXT_READER.using(reader):
        view = views.render(kind, resources.get(reader, kind, connection_id))
    # At the debug level, oslo.policy logs what it is asked about.
    _drop_keys(view)
    if not policy.check(context, f"get_{kind.name}", view):
        raise kind.missing(connection_id)
    for rule in rules:
        policy.enforce(context, rule, view)
        if rule in _BEYOND_MONITORS and _is_only_monitored(
            context, view["project_id"]
        ):
            raise oslo_policy.PolicyNotAuthorized(rule, {}, {})
    return view


def hide_keys(context: Context, shown: Iterable[View]) -> None:
    """Take all keys out of the connections whose `psk` is not the caller's.

    Neutron would decide by the first of a list, and knows only that field.
    """
    may_see = functools.cache(functools.partial(may_see_keys, context))
    for view in shown:
        has_keys = not view.keys().isdisjoint(("psk", "ppk", "tunnels"))
        if has_keys and not may_see(view.get("project_id")):
            _drop_keys(view)


def _drop_keys(view: View) -> None:
    view.pop("psk", None)
    view.pop("ppk", None)
    if view.get("tunnels"):
        view["tunnels"] = [
            {name: each[name] for name in each if name != "psk"}
            for each in view["tunnels"]
        ]
