"""Lends the tests an agent's place on the message bus.

Each connection to the socket carries one JSON request and one reply.
"""

import json
import socketserver
import sys

from oslo_config import cfg
import oslo_messaging

SOCKET, URL, *HOSTS = sys.argv[1:]
oslo_messaging.set_transport_defaults("neutron")
TRANSPORT = oslo_messaging.get_rpc_transport(cfg.CONF, URL)
SERVER = oslo_messaging.get_rpc_client(
    TRANSPORT, oslo_messaging.Target(topic="ipsec_driver"), timeout=20
)
CASTS = []
REMOVALS = []


class Agent:
    def __init__(self, host):
        self._host = host

    def vpnservice_updated(self, context, router):
        CASTS.append([self._host, router["id"]])

    def vpnservice_added_to_agent(self, context, router_ids):
        return []

    def vpnservice_removed_from_agent(self, context, router_id):
        REMOVALS.append([self._host, router_id])


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        request = json.loads(self.rfile.readline())
        try:
            if request["method"] == "casts":
                reply = {"result": CASTS}
            elif request["method"] == "removals":
                reply = {"result": REMOVALS}
            else:
                reply = {
                    "result": SERVER.prepare(version=request["version"]).call(
                        request["context"],
                        request["method"],
                        **request["arguments"],
                    )
                }
        except oslo_messaging.RemoteError as error:
            reply = {"error": error.exc_type}
        self.wfile.write(json.dumps(reply).encode())


for host in HOSTS:
    target = oslo_messaging.Target(topic=f"ipsec_agent.{host}", server=host)
    oslo_messaging.get_rpc_server(TRANSPORT, target, [Agent(host)]).start()
socketserver.ThreadingUnixStreamServer(SOCKET, Handler).serve_forever()
