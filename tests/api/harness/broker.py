"""An oslo.messaging driver that delivers each message in the sender's call."""

import dataclasses
import json
import types

from oslo_serialization import jsonutils


@dataclasses.dataclass(frozen=True)
class Message:
    topic: str
    host: str | None
    method: str
    arguments: dict
    context: dict


def _over_the_wire(value):
    return json.loads(jsonutils.dumps(value))


class Broker:
    def __init__(self, conf):
        self.conf = conf
        # The plugin's RPC servers have no threads; `send` dispatches to them.
        self.servers = []
        self.clear()

    def clear(self):
        # It holds each cast and call that no server of the plugin takes.
        self.sent = []
        self.notifications = []
        # By method, a function of the Message that plays the agent.
        self.agent_methods = {}
        # While this holds an exception, every cast and call raises it.
        self.outage = None

    def send(self, target, context, message, wait_for_reply=None, **_):
        if self.outage:
            raise self.outage
        context, message = _over_the_wire([context, message])
        for server in self.servers:
            if server._target.topic == target.topic:
                incoming = types.SimpleNamespace(
                    ctxt=context, message=message, client_timeout=0
                )
                return _over_the_wire(server.dispatcher.dispatch(incoming))
        sent = Message(
            # Neutron's agents listen on "<topic>.<host>".
            target.topic.partition(".")[0],
            target.server,
            message["method"],
            message["args"],
            context,
        )
        self.sent.append(sent)
        if wait_for_reply and sent.method in self.agent_methods:
            return _over_the_wire(self.agent_methods[sent.method](sent))
        return None

    def send_notification(self, target, context, message, version, **_):
        self.notifications.append(_over_the_wire(message))
