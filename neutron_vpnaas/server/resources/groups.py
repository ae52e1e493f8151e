"""Creating, changing and deleting endpoint groups."""

from collections.abc import Iterator
import contextlib
from typing import Any

from neutron_lib.context import Context
from neutron_lib.exceptions import vpn as errors
from oslo_db import exception as db_errors

from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.resources import _change_path
from neutron_vpnaas.server.resources import _shared_edits
from neutron_vpnaas.server.resources import changes
from neutron_vpnaas.server.resources import validation
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

_KIND = resources.GROUP


@retried
def create(context: Context, body: View) -> View:
    group_type = body["type"]
    endpoints = validation.group_endpoints(
        body["name"], group_type, body["endpoints"]
    )
    group = models.VPNEndpointGroup(
        **views.columns(_KIND.model, body),
        endpoint_type=group_type,
        endpoints=_rows(endpoints),
    )
    with changes.transaction(context) as change:
        if group_type == "subnet":
            _check_subnets(context, change, endpoints)
        with _refusing_equal_entries(group_type, endpoints):
            return change.create(_KIND, group, body)


def update(context: Context, group_id: str, body: View) -> View:
    def edit(change: _change_path.Change, group: Any) -> dict[str, Any]:
        values = views.columns(_KIND.model, body)
        stored = [entry.endpoint for entry in group.endpoints]
        if body.get("endpoints", stored) == stored:
            return values
        endpoints = validation.group_endpoints(
            group.name or group.id, group.endpoint_type, body["endpoints"]
        )
        if group.endpoint_type == "subnet":
            added = [each for each in endpoints if each not in stored]
            _check_subnets(context, change, added)
        change.around_write.enter_context(
            _refusing_equal_entries(group.endpoint_type, endpoints)
        )
        return values | {"endpoints": _rows(endpoints)}

    return _shared_edits.update(context, _KIND, group_id, body, edit)


@retried
def delete(context: Context, group_id: str) -> None:
    with changes.transaction(context) as change:
        group = resources.get_to_change(context, _KIND, group_id)
        if usage.has_connections(change.session, group):
            raise errors.EndpointGroupInUse(group_id=group_id)
        change.delete(_KIND, group)


def _rows(endpoints: list[str]) -> list[models.VPNEndpoint]:
    return [
        models.VPNEndpoint(endpoint=endpoint, position=position)
        for position, endpoint in enumerate(endpoints)
    ]


def _check_subnets(
    context: Context, change: changes.Transaction, subnet_ids: list[str]
) -> None:
    locked = neutron_facts.lock_subnets(
        change.session, subnet_ids, shared=True
    )
    visible = neutron_facts.visible_subnets(context, locked)
    for subnet_id in subnet_ids:
        if subnet_id not in visible:
            raise errors.NonExistingSubnetInEndpointGroup(subnet=subnet_id)


@contextlib.contextmanager
def _refusing_equal_entries(
    group_type: str, endpoints: list[str]
) -> Iterator[None]:
    try:
        yield
    except db_errors.DBDuplicateEntry:
        # The collation takes more texts for equal than Python does, and
        # Neutron would retry for minutes.
        raise errors.InvalidEndpointInEndpointGroup(
            endpoint=", ".join(endpoints),
            group_type=group_type,
            why="two entries differ only in their accents",
        ) from None
