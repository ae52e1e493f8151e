"""The routes under an agent or a router that say where VPNs run."""

from typing import Any

from neutron.api import extensions
from neutron.api import wsgi
from neutron.api.v2 import resource
from neutron_lib import exceptions
from neutron_lib import rpc
from neutron_lib.api import faults

from neutron_vpnaas.extensions.schema import _operators
from neutron_vpnaas.extensions.schema import parsers


def route(name: str, controller: wsgi.Controller, parent: str) -> Any:
    return extensions.ResourceExtension(
        name,
        resource.Resource(controller, faults.FAULT_MAP),
        {"member_name": parent, "collection_name": f"{parent}s"},
    )


class RoutersOfAgent(wsgi.Controller):
    def index(self, request: Any, agent_id: str) -> dict[str, Any]:
        operations, context = _allowed(request, "get_vpn-routers")
        return {"routers": operations.routers_of(context, agent_id)}

    def create(self, request: Any, agent_id: str, body: object = None) -> None:
        operations, context = _allowed(request, "create_vpn-router")
        given = body.get("router_id") if isinstance(body, dict) else None
        router_id = _router_id(given)
        operations.add(context, agent_id, router_id)
        _notify(request, "add", agent_id, router_id)

    def update(
        self, request: Any, agent_id: str, id: str, body: object = None
    ) -> dict[str, Any]:
        operations, context = _allowed(request, "update_vpn-router")
        router_id = _router_id(id)
        operations.move(context, agent_id, router_id)
        _notify(request, "move", agent_id, router_id)
        return {"agent": {"id": agent_id, "router_id": router_id}}

    def delete(self, request: Any, agent_id: str, id: str) -> None:
        operations, context = _allowed(request, "delete_vpn-router")
        router_id = _router_id(id)
        operations.remove(context, agent_id, router_id)
        _notify(request, "remove", agent_id, router_id)


class AgentsOfRouter(wsgi.Controller):
    def index(self, request: Any, router_id: str) -> dict[str, Any]:
        operations, context = _allowed(request, "get_vpn-agents")
        return {"agents": operations.agents_of(context, router_id)}


class Drain(wsgi.Controller):
    def create(
        self, request: Any, agent_id: str, body: object = None
    ) -> dict[str, Any]:
        operations, context = _allowed(request, "create_vpn-drain")
        moved, failed = operations.drain(context, agent_id)
        for router_id, new_agent_id in moved.items():
            _notify(request, "move", new_agent_id, router_id)
        return {"drain": {"moved": moved, "failed": failed}}


def _router_id(given: object) -> str:
    try:
        return parsers.object_id(given)
    except ValueError as error:
        raise exceptions.InvalidInput(
            error_message=f"router_id: {error}"
        ) from None


def _allowed(request: Any, rule: str) -> tuple[Any, Any]:
    plugin, context = _operators.allowed(request, rule)
    return plugin.operations, context


def _notify(request: Any, verb: str, agent_id: str, router_id: str) -> None:
    rpc.get_notifier("router").info(
        request.context,
        f"vpn_agent.router.{verb}",
        {"agent": {"id": agent_id, "router_id": router_id}},
    )
