"""RabbitMQ."""

import json
from typing import Any

from tools.lab import fabric
from tools.lab import nodes
from tools.lab import services

_PORT = 5672
TRANSPORT_URL = f"rabbit://lab:lab@{fabric.CONTROLLER}:{_PORT}/"

_CONFIGURATION = "default_user = lab\ndefault_pass = lab\n"
_ENVIRONMENT = {
    "RABBITMQ_LOGS": "-",
    # Erlang's schedulers otherwise spin while idle.
    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
        "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"
    ),
}
_CONNECT = f"""
import amqp, json, sys, time
connection = amqp.Connection("{fabric.CONTROLLER}", "lab", "lab")
connection.connect()
"""
_AWAIT_CONSUMER = """
for _ in range(30):
    try:
        queue = connection.channel().queue_declare(sys.argv[1], passive=True)
        if queue.consumer_count:
            print("yes")
            break
    except amqp.NotFound:
        pass
    time.sleep(0.1)
connection.close()
"""
_DRAIN = """
channel = connection.channel()
try:
    while message := channel.basic_get(sys.argv[1], no_ack=True):
        print(json.loads(message.body)["oslo.message"])
except amqp.NotFound:
    pass
connection.close()
"""
_COPY = """
channel = connection.channel()
channel.queue_declare(sys.argv[2], auto_delete=False)
channel.queue_bind(sys.argv[2], "neutron", sys.argv[1])
connection.close()
"""


class RabbitMQ(services.Service):
    def __init__(self, node: nodes.Node) -> None:
        argv = ["/usr/lib/rabbitmq/bin/rabbitmq-server"]
        super().__init__(node, "rabbitmq", argv, _ENVIRONMENT, self._listens)
        node.write("/etc/rabbitmq/rabbitmq.conf", _CONFIGURATION)

    def has_consumer(self, queue: str) -> bool:
        """Whether anything reads the queue, now or within three seconds."""
        return bool(self.node.python(_CONNECT + _AWAIT_CONSUMER, queue))

    def copy_calls(self, topic: str, queue: str) -> None:
        """From now on, put a copy of each RPC on the topic into the queue."""
        self.node.python(_CONNECT + _COPY, topic, queue)

    def drain(self, queue: str) -> list[dict[str, Any]]:
        """Take the oslo.messaging messages that wait in a queue."""
        output = self.node.python(_CONNECT + _DRAIN, queue)
        return [json.loads(line) for line in output.splitlines()]

    def _listens(self) -> bool:
        return self.node.listens_on(_PORT)
