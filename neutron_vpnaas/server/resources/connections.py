"""Creating, changing and deleting IPsec site connections."""

from collections.abc import Iterator
import contextlib
from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_utils import timeutils

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas import policies
from neutron_vpnaas.db import _history
from neutron_vpnaas.db import _previous_keys
from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.extensions.schema import attributes
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.addresses import peer_names
from neutron_vpnaas.server.monitoring import _usage
from neutron_vpnaas.server.resources import _access
from neutron_vpnaas.server.resources import _auth_rules
from neutron_vpnaas.server.resources import _change_path
from neutron_vpnaas.server.resources import _connection_rules
from neutron_vpnaas.server.resources import _tunnel_requests
from neutron_vpnaas.server.resources import summary
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

_KIND = resources.CONNECTION
_DEFAULTS = {
    "dpd_action": "hold",
    "dpd_interval": 30,
    "dpd_timeout": 120,
    "route_mode": "static",
    "auth_mode": "psk",
    "status": constants.PENDING_CREATE,
    "strict": True,
}
_SHARED = _connection_rules.POLICIES | dict.fromkeys(
    _auth_rules.CERTIFICATES, resources.CERTIFICATE
)
_ROTATION_FIELDS = ("id", "generation", "previous_key_expires_at")
# A change of these ends the grace period of a previous key.
_PEER = frozenset({"peer_address", "peer_id", "local_id"})


class Connections:
    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured

    def create(self, context: Context, body: View) -> View:
        body = {k: v for k, v in body.items() if v is not attributes.ABSENT}
        view = _change_path.prepared(lambda: self._create(context, body))
        return _for_caller(context, view)

    def update(self, context: Context, connection_id: str, body: View) -> View:
        view = _change_path.prepared(
            lambda: self._update(context, connection_id, body)
        )
        return _for_caller(context, view)

    @retried
    def _create(self, context: Context, body: View) -> View:
        mode = body.get("route_mode", constants.STATIC)
        _tunnel_requests.check_mode(mode, body)
        if mode == constants.STATIC:
            _tunnel_requests.require(body, "peer_address", "peer_id")
            if not _auth_rules.uses_certificates(body):
                _tunnel_requests.require(body, "psk")
            tunnels = {}
        else:
            tunnels = _tunnel_requests.columns(mode, body)
        with db_api.CONTEXT_READER.using(context):
            service = resources.get(
                context, resources.SERVICE, body["vpnservice_id"]
            )
        values = _DEFAULTS | _values(body, service) | tunnels
        values |= _auth_rules.columns(body, values)
        _auth_rules.check_complete(values, values)
        values["status_changed_at"] = timeutils.utcnow().replace(microsecond=0)
        with self._change(context, service, values) as (change, service):
            if not resources.may_use(context, service.project_id):
                raise resources.SERVICE.missing(service.id)
            locked = _connection_rules.Locked.of(context, change, service)
            _connection_rules.check(locked, values, values.keys())
            connection = models.IPsecSiteConnection(**_stored({}, values))
            return change.create(_KIND, connection, body)

    @retried
    def _update(
        self, context: Context, connection_id: str, body: View
    ) -> View:
        connection, service = _find(context, connection_id)
        _tunnel_requests.check_mode(connection.route_mode, body)
        wanted = dict(body)
        if wanted.get("peer_address") == connection.peer_hostname:
            # A slow resolver must not get in the way of other edits.
            wanted.pop("peer_address", None)
        values = _values(wanted, service)
        with self._change(context, service, values) as (change, service):
            connection = resources.get_to_change(context, _KIND, connection_id)
            current = _connection_rules.values_of(connection)
            if _tunnels.is_route_based(current):
                values |= _edited_tunnels(connection, current, body)
            elif "psk" in body or any(
                values[name] != current[name] for name in _PEER & values.keys()
            ):
                values |= _previous_keys.NONE
            values |= _auth_rules.columns(body, current | values)
            values = _differing(current, values)
            _auth_rules.check_complete(current | values, values)
            locked = _connection_rules.Locked.of(context, change, service)
            _connection_rules.check(locked, current | values, values.keys())
            return change.update(
                _KIND, connection, _stored(current, values), body
            )

    @retried
    def rotate_key(
        self,
        context: Context,
        connection_id: str,
        key: str,
        grace_period: int,
        tunnel: int | None = None,
    ) -> View:
        _access.connection(context, connection_id, policies.ROTATE_KEY)
        _, service = _find(context, connection_id)
        with self._change(context, service, {}) as (change, service):
            connection = resources.get_to_change(context, _KIND, connection_id)
            current = _connection_rules.values_of(connection)
            if _auth_rules.uses_certificates(current):
                raise exceptions.VPNInvalidField(
                    field="psk", why="auth_mode certificate takes none"
                )
            tunnels = _tunnels.of(current)
            number = _chosen(tunnel, len(tunnels))
            if grace_period and not _secrets.known(tunnels[number - 1]["psk"]):
                raise exceptions.VPNInvalidField(
                    field="grace_period",
                    why="it must be 0, as the present key is lost",
                )
            own = _previous_keys.columns(
                tunnels[number - 1], key, grace_period
            )
            changed = _differing(current, _tunnels.prefixed(number, own))
            values = _stored(current, changed)
            shown = change.update(_KIND, connection, values, {"psk": key})
        if shown["tunnels"]:
            shown = shown | shown["tunnels"][number - 1]
        return {name: shown[name] for name in _ROTATION_FIELDS}

    @retried
    def delete(self, context: Context, connection_id: str) -> None:
        _, service = _find(context, connection_id)
        with self._change(context, service, {}) as (change, service):
            connection = resources.get_to_change(context, _KIND, connection_id)
            change.after_commit.append(
                _usage.close(context, change.session, connection.id)
            )
            _history.forget(change.session, connection.id)
            change.delete(_KIND, connection)
            if not usage.has_connections(change.session, service):
                # Agents no longer report the service, so it reads as new.
                service.status = constants.PENDING_CREATE

    @contextlib.contextmanager
    def _change(
        self,
        context: Context,
        service: models.VPNService,
        values: dict[str, Any],
    ) -> Iterator[tuple[_change_path.Change, models.VPNService]]:
        """Lock what the values refer to, the router and the service."""
        with _change_path.change(
            context,
            self._providers,
            policies=[
                (kind, values[field])
                for field, kind in _SHARED.items()
                if values.get(field)
            ],
            groups=[
                values[field]
                for field in _connection_rules.GROUPS
                if values.get(field)
            ],
            routers=[service.router_id],
        ) as change:
            # An admin may have put a connection on another project's service.
            yield (
                change,
                resources.get_to_change(
                    context.elevated(), resources.SERVICE, service.id
                ),
            )


def _for_caller(context: Context, view: View) -> View:
    shown = dict(view)
    _access.hide_keys(context, [shown])
    return shown


def _edited_tunnels(
    connection: models.IPsecSiteConnection, current: View, body: View
) -> dict[str, Any]:
    values = _tunnel_requests.columns(connection.route_mode, body, current)
    values["tunnel_statuses"] = _tunnel_requests.statuses_after(
        current, current | values, summary.of_tunnels(connection)
    )
    return values


def _chosen(tunnel: int | None, count: int) -> int:
    """Give the number of the tunnel whose key is rotated."""
    if tunnel is None and count > 1:
        why = "the connection has two, so say 1 or 2"
    elif tunnel and tunnel > count:
        why = "the connection has only one"
    else:
        return tunnel or 1
    raise exceptions.VPNInvalidField(field="tunnel", why=why)


def _find(
    context: Context, connection_id: str
) -> tuple[models.IPsecSiteConnection, models.VPNService]:
    with db_api.CONTEXT_READER.using(context):
        connection = resources.get(context, _KIND, connection_id)
        service = resources.get(
            context.elevated(), resources.SERVICE, connection.vpnservice_id
        )
    return connection, service


def _values(body: View, service: models.VPNService) -> dict[str, Any]:
    """Give what a request sets. This may wait for DNS, so hold no lock."""
    values = views.columns(_KIND.model, body)
    values |= {n: body[n] for n in ("peer_cidrs", "ppk") if n in body}
    if "peer_address" in body:
        values |= peer_names.columns(body["peer_address"], service)
    return values


def _differing(current: View, values: View) -> dict[str, Any]:
    return {name: v for name, v in values.items() if current[name] != v}


def _stored(current: View, values: View) -> dict[str, Any]:
    """Give what to write for changes to an opened connection."""
    stored = _secrets.columns(current | values, values.keys())
    if "peer_cidrs" in values:
        stored["peer_cidrs"] = [
            models.IPsecPeerCidr(cidr=cidr, position=position)
            for position, cidr in enumerate(values["peer_cidrs"])
        ]
    return stored
