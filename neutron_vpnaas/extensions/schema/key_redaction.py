"""Keep pre-shared keys out of the notifications that Neutron sends."""

from typing import Any

from neutron_lib.api.definitions import vpn
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
import pecan

from neutron_vpnaas.extensions.schema import parsers


def read_and_redact(value: object) -> str:
    """Parse a key, and take it out of the request that brought it.

    Neutron parses the body again for the ``.start`` notification. Only a
    field's converter runs between the two readings.
    """
    key = parsers.key(value)
    # The proxy has no attributes when no web request is being served.
    body = getattr(pecan.request, "json", None)
    if body is not None:
        _drop_keys(body)
        pecan.request.json = body
    return key


def subscribe() -> None:
    registry.subscribe(
        _redact_result, vpn.IPSEC_SITE_CONNECTION, events.BEFORE_RESPONSE
    )


def _redact_result(
    resource: str, event: str, trigger: object, payload: Any
) -> None:
    # This copy of the reply becomes the ``.end`` notification.
    _drop_keys(payload.latest_state)


def _drop_keys(value: object) -> None:
    if isinstance(value, dict):
        value.pop("psk", None)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _drop_keys(item)
