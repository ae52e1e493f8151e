"""The calls by which the API looks at one connection, or resets it.

They have threads of their own, so that a slow daemon holds up no change. They
also have their own topic, so that the server finds out at once when an agent
is too old to have them.
"""

from collections.abc import Mapping
from typing import Any

from neutron_lib import rpc
import oslo_messaging

from neutron_vpnaas import constants
from neutron_vpnaas import wire
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import runtime

_THREADS = 4
# The server logs these errors, and answers that the daemon cannot be reached.
_may_fail = oslo_messaging.expected_exceptions(protocols.Failure, OSError)


class Endpoint:
    """Each method answers None if the connection does not run here."""

    target = oslo_messaging.Target(version=constants.RPC_VERSION)

    def __init__(self, machinery: runtime.Runtime) -> None:
        self._machinery = machinery

    @_may_fail
    def get_connection_diagnostics(
        self, context: object, router_id: str, connection_id: str
    ) -> dict[str, Any] | None:
        connection = self._machinery.running(router_id, connection_id)
        if connection is None:
            return None
        found = [
            wire.write_diagnostics(
                each, self._machinery.inspect(router_id, each)
            )
            for each in connection.per_tunnel
        ]
        return (
            found[0] | {"tunnels": found} if connection.routing else found[0]
        )

    @_may_fail
    def get_connection_routes(
        self, context: object, router_id: str, connection_id: str
    ) -> Mapping[str, object] | None:
        connection = self._machinery.running(router_id, connection_id)
        if connection is None:
            return None
        return self._machinery.routes(router_id, connection)

    @_may_fail
    def reset_connection(
        self, context: object, router_id: str, connection_id: str
    ) -> dict[str, Any] | None:
        if self._machinery.running(router_id, connection_id) is None:
            return None
        self._machinery.reset(router_id, connection_id)
        return {"id": connection_id}


def listen(host: str, machinery: runtime.Runtime) -> None:
    target = oslo_messaging.Target(
        topic=constants.DIAGNOSTICS_TOPIC, server=host
    )
    server = rpc.get_server(target, [Endpoint(machinery)])
    server.start(override_pool_size=_THREADS)
