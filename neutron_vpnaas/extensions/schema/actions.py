"""The routes under a connection, for both of Neutron's ways to serve one.

They lead straight to the plugin, which checks the policy. Neutron's own
handlers would check it on one spelling of the URL only, under names as
vague as "reset", and answer 500 to a PUT without a body.
"""

from collections.abc import Callable
import json
from typing import Any

from neutron.api import extensions
from neutron.pecan_wsgi.controllers import utils
from neutron_lib.api.definitions import vpn
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
import pecan
import webob.exc

from neutron_vpnaas import constants
from neutron_vpnaas.extensions.schema import parsers

ROTATE_KEY = "rotate_key"
_FROM_DATABASE = ("statistics", "history")
METHODS = {
    "diagnostics": "GET",
    "peer_config": "GET",
    "reset": "PUT",
    "routes": "GET",
    ROTATE_KEY: "PUT",
    **dict.fromkeys(_FROM_DATABASE, "GET"),
}

_GRACE_PERIOD = 3600
_LONGEST_GRACE_PERIOD = 30 * 24 * 3600
_ROTATION = {
    "psk": parsers.key,
    "grace_period": parsers.integer(0, _LONGEST_GRACE_PERIOD),
    "tunnel": parsers.optional(parsers.integer(1, constants.MAX_TUNNELS)),
}


def add_to(route: extensions.ResourceExtension) -> None:
    # The Routes library adds an action of its own to what it is given.
    route.member_actions = dict(METHODS)
    for name in METHODS:
        setattr(route.controller.controller, name, _handler(name))


def pecan_routes() -> list[Any]:
    return [
        utils.PecanResourceExtension(
            f"{vpn.IPSEC_SITE_CONNECTION}/{name}",
            _PecanAction(name),
            directory.get_plugin(plugin_constants.VPN),
        )
        for name in METHODS
    ]


def _handler(name: str) -> Callable[..., dict[str, Any]]:
    def handle(request: Any, id: str, body: object = None) -> dict[str, Any]:
        return _perform(name, request.context, id, request.body)

    return handle


class _PecanAction(utils.NeutronPecanController):
    def __init__(self, name: str) -> None:
        # Neutron's hooks leave a controller without a resource alone.
        super().__init__(
            name,
            None,
            resource_info={"id": {}},
            allow_pagination=False,
            allow_sorting=False,
        )
        self._name = name

    # Only for a generic method do the hooks learn of the controller.
    @utils.expose(generic=True)
    def index(self, *_: object, **__: object) -> dict[str, Any]:
        if pecan.request.method != METHODS[self._name]:
            pecan.abort(405)
        known = pecan.request.context
        return _perform(
            self._name,
            known["neutron_context"],
            known["parent_id"],
            pecan.request.body,
        )


def _perform(
    name: str, context: object, row_id: str, body: bytes
) -> dict[str, Any]:
    plugin = directory.get_plugin(plugin_constants.VPN)
    if name == ROTATE_KEY:
        return {name: plugin.rotate_key(context, row_id, *_rotation(body))}
    part = plugin.monitoring if name in _FROM_DATABASE else plugin.diagnostics
    return {name: getattr(part, name)(context, row_id)}


def _rotation(body: bytes) -> tuple[str, int, int | None]:
    """Give the key, grace period and tunnel. No error quotes the body."""
    try:
        fields = json.loads(body)[ROTATE_KEY]
        is_whole = "psk" in fields and fields.keys() <= _ROTATION.keys()
    except (ValueError, TypeError, KeyError, AttributeError):
        is_whole = False
    if not is_whole:
        raise webob.exc.HTTPBadRequest(
            f"The body must be an object under {ROTATE_KEY}, with psk and "
            "optionally grace_period and tunnel."
        )
    try:
        parsed = parsers.record(_ROTATION)(fields)
    except ValueError as error:
        raise webob.exc.HTTPBadRequest(
            f"Invalid input for {ROTATE_KEY}. Reason: {error}."
        ) from None
    grace_period = parsed.get("grace_period", _GRACE_PERIOD)
    return parsed["psk"], grace_period, parsed.get("tunnel")
