"""The Networking API, as a command sees it."""

from collections.abc import Sequence
from typing import Any

from neutron_vpnaas_client import _rest

Resource = _rest.Resource
Table = tuple[Sequence[str], Sequence[Sequence[Any]]]

CONNECTIONS = _rest.CONNECTIONS
DIAGNOSTICS = "vpn-diagnostics"


class Api(_rest.Client):
    """A client of a cloud that has the extension."""

    def __init__(self, app: Any, extension: str) -> None:
        super().__init__(app.client_manager.network)
        self.require(extension)
