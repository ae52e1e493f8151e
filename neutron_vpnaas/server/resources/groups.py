"""Creating, renaming and deleting endpoint groups."""

from neutron_lib.context import Context
from neutron_lib.exceptions import vpn as errors
from oslo_db import exception as db_errors

from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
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
        endpoints=[
            models.VPNEndpoint(endpoint=endpoint, position=position)
            for position, endpoint in enumerate(endpoints)
        ],
    )
    with changes.transaction(context) as change:
        if group_type == "subnet":
            neutron_facts.lock_subnets(change.session, endpoints, shared=True)
            visible = neutron_facts.visible_subnets(context, endpoints)
            for subnet_id in endpoints:
                if subnet_id not in visible:
                    raise errors.NonExistingSubnetInEndpointGroup(
                        subnet=subnet_id
                    )
        try:
            return change.create(_KIND, group, body)
        except db_errors.DBDuplicateEntry:
            # The collation takes more texts for equal than Python does,
            # and Neutron would retry for minutes.
            raise errors.InvalidEndpointInEndpointGroup(
                endpoint=", ".join(endpoints),
                group_type=group_type,
                why="two entries differ only in their accents",
            ) from None


@retried
def update(context: Context, group_id: str, body: View) -> View:
    with changes.transaction(context) as change:
        group = resources.get_to_change(context, _KIND, group_id)
        values = views.columns(_KIND.model, body)
        return change.update(_KIND, group, values, body)


@retried
def delete(context: Context, group_id: str) -> None:
    with changes.transaction(context) as change:
        group = resources.get_to_change(context, _KIND, group_id)
        if usage.has_connections(change.session, group):
            raise errors.EndpointGroupInUse(group_id=group_id)
        change.delete(_KIND, group)
