"""Creating, changing and deleting IKE and IPsec policies."""

from typing import Any

from neutron_lib.context import Context
from neutron_lib.exceptions import vpn as errors

from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.extensions.schema import attributes
from neutron_vpnaas.server.resources import _connection_rules
from neutron_vpnaas.server.resources import _shared_edits
from neutron_vpnaas.server.resources import changes
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

_Kind = resources.Kind[Any]

_DEFAULTS = {"lifetime_units": "seconds", "lifetime_value": 3600}
_IN_USE: dict[type[models.Resource], type[Exception]] = {
    models.IKEPolicy: errors.IKEPolicyInUse,
    models.IPsecPolicy: errors.IPsecPolicyInUse,
}


def check_allowed(policy: Any) -> None:
    """Refuse a policy, or changes to one, with a denied algorithm."""
    _connection_rules.check_allowed(policy)


@retried
def create(context: Context, kind: _Kind, body: View) -> View:
    values = _DEFAULTS | _columns(kind, body)
    check_allowed(body)
    with changes.transaction(context) as change:
        return change.create(kind, kind.model(**values), body)


def update(context: Context, kind: _Kind, policy_id: str, body: View) -> View:
    if mode := body.pop(attributes.NEGOTIATION_MODE_ALIAS, None):
        body.setdefault("phase1_negotiation_mode", mode)

    def edit(change: changes.Transaction, policy: Any) -> dict[str, Any]:
        check_allowed(_added(views.render(kind, policy), body))
        return changes.differing(policy, _columns(kind, body))

    view = _shared_edits.update(context, kind, policy_id, body, edit)
    # Tempest expects a lifetime sent as a string to come back as one.
    return view | {"lifetime": view["lifetime"] | body.get("lifetime", {})}


@retried
def delete(context: Context, kind: _Kind, policy_id: str) -> None:
    with changes.transaction(context) as change:
        policy = resources.get_to_change(context, kind, policy_id)
        _check_unused(change, kind, policy)
        change.delete(kind, policy)


def _added(shown: View, body: View) -> View:
    """Give the values of a request that the policy does not have yet."""
    added = {k: v for k, v in body.items() if shown.get(k) != v}
    added["additional_proposals"] = [
        each
        for each in body.get("additional_proposals") or ()
        if each not in shown["additional_proposals"]
    ]
    return added


def _columns(kind: _Kind, body: View) -> dict[str, Any]:
    values = views.columns(kind.model, body)
    if "lifetime_value" in values:
        values["lifetime_value"] = int(values["lifetime_value"])
    return values


def _check_unused(
    change: changes.Transaction, kind: _Kind, policy: models.Resource
) -> None:
    if usage.has_connections(change.session, policy):
        raise _IN_USE[kind.model](**{kind.id_argument: policy.id})
