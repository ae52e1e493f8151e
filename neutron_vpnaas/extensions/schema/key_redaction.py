"""Keep keys out of the notifications that Neutron sends.

Neutron has two ways to serve a request. Its extension middleware takes the
documented paths. Pecan takes their spellings with underscores, and all of
them where the pipeline lacks that middleware.
"""

import copy
import re
from typing import Any

from neutron.api.v2 import base
from neutron_lib.api.definitions import vpn
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
import pecan

from neutron_vpnaas.extensions.schema import parsers

PRIVATE_KEY = re.compile("BEGIN [A-Z ]{0,16}PRIVATE KEY")
_SECRETS = ("psk", "ppk", "private_key")
_OF_TUNNEL = re.compile(
    r"(\w+_address|peer_id|status\w*|previous_key_expires_at)$"
)


class _RedactingNotifier:
    def __init__(self, notifier: Any) -> None:
        self._notifier = notifier

    def info(self, context: object, event_type: str, payload: object) -> None:
        # The original is the request, or becomes the reply.
        redacted = copy.deepcopy(payload)
        _drop_keys(redacted)
        self._notifier.info(context, event_type, redacted)


def protect(controller: base.Controller) -> None:
    """Redact what one of the middleware's controllers sends."""
    controller._notifier = _RedactingNotifier(controller._notifier)


def redacting(parser: parsers.Parser) -> parsers.Parser:
    """Parse a field, and take the keys out of the Pecan request behind it.

    Pecan parses the body again for the ``.start`` notification. Only a
    field's converter runs between the two readings.
    """

    def parse(value: object) -> Any:
        parsed = parser(value)
        # The proxy has no attributes unless Pecan is serving a request.
        body = getattr(pecan.request, "json", None)
        if body is not None:
            _drop_keys(body)
            pecan.request.json = body
        return parsed

    return parse


read_and_redact = redacting(parsers.key)


def subscribe() -> None:
    registry.subscribe(
        _redact_result, vpn.IPSEC_SITE_CONNECTION, events.BEFORE_RESPONSE
    )


def _redact_result(
    resource: str, event: str, trigger: object, payload: Any
) -> None:
    # Pecan publishes a copy of the reply, which becomes the ``.end``
    # notification. The middleware publishes the reply itself.
    if not isinstance(trigger, base.Controller):
        _drop_keys(payload.latest_state)


def _drop_keys(value: object) -> None:
    if isinstance(value, dict):
        for name in list(value):
            # A private key may also have been pasted beside a certificate.
            if name in _SECRETS or (
                isinstance(value[name], str)
                and PRIVATE_KEY.search(value[name])
            ):
                del value[name]
        if tunnels := value.get("tunnels"):
            # A malformed list may hold a key in any other place.
            value["tunnels"] = [
                {name: each[name] for name in each if _OF_TUNNEL.match(name)}
                for each in (tunnels if isinstance(tunnels, list) else [])
                if isinstance(each, dict)
            ]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _drop_keys(item)
