"""Who may see a connection's keys."""

from collections.abc import Iterable
import functools

from neutron import policy
from neutron_lib.context import Context

from neutron_vpnaas import policies
from neutron_vpnaas.server.resources.views import View


def hide_keys(context: Context, shown: Iterable[View]) -> None:
    """Take all keys out of the connections whose `psk` is not the caller's.

    Neutron would decide by the first of a list, and knows only that field.
    """

    @functools.cache
    def may_see(project_id: str | None) -> bool:
        owner = {"project_id": project_id, "tenant_id": project_id}
        return bool(policy.check(context, policies.SEE_KEY, owner))

    for view in shown:
        if view.keys().isdisjoint(("psk", "ppk", "tunnels")) or may_see(
            view.get("project_id")
        ):
            continue
        view.pop("psk", None)
        view.pop("ppk", None)
        if view.get("tunnels"):
            view["tunnels"] = [
                {name: each[name] for name in each if name != "psk"}
                for each in view["tunnels"]
            ]
