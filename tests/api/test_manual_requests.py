"""Each request in the manual gets a reply of the shape that is shown there."""

import dataclasses
import json
import re

from cryptography import fernet
from neutron.api import extensions

from tests.api import case
from tests.api import inquiries
from tests.api import route_based
from tests.api.harness.ovn import agent_id
from tests.api.harness.sites import CERTIFICATES
from tests.functional import pki
from tools.lab import manual

_EXAMPLE = re.compile(
    r"(?P<method>[A-Z]+) /v2\.0/(?P<path>\S+)\n(?P<body>.*?)\n"
    r"(?P<status>\d{3}) [\w ]+\n(?P<reply>.*)",
    re.DOTALL,
)
_PLACEHOLDER = re.compile(r"\b[A-Z][A-Z_]+\b")
# A reply that ends an object with "..." leaves some of its fields out.
_MORE = "..."
_VERBS = {
    "index": ("GET", ""),
    "create": ("POST", ""),
    "show": ("GET", "/*"),
    "update": ("PUT", "/*"),
    "delete": ("DELETE", "/*"),
}
_UPSTREAMS = {
    *(
        (method, path + ending)
        for path in case.COLLECTIONS
        for method, ending in _VERBS.values()
    ),
    ("GET", "agents/*/vpn-routers"),
    ("POST", "agents/*/vpn-routers"),
    ("DELETE", "agents/*/vpn-routers/*"),
    ("GET", "routers/*/vpn-agents"),
}


@dataclasses.dataclass(frozen=True)
class _Example:
    method: str
    path: str
    body: str
    status: str
    reply: str

    @property
    def route(self):
        return self.method, _PLACEHOLDER.sub("*", self.path.partition("?")[0])


def _examples():
    return [
        _Example(**_EXAMPLE.fullmatch(block.text).groupdict())
        for block in manual.blocks()
        if re.match(r"[A-Z]+ /v2\.0/", block.text)
    ]


def _served_routes():
    """Give the method and path of each route that a VPN extension has."""
    loaded = extensions.PluginAwareExtensionManager.get_instance().extensions
    for alias, extension in loaded.items():
        for each in extension.get_resources() if "vpn" in alias else ():
            above = each.path_prefix.strip("/")
            if each.parent:
                above = f"{each.parent['collection_name']}/*"
            path = f"{above}/{each.collection}"
            for name, (method, ending) in _VERBS.items():
                if hasattr(each.controller.controller, name):
                    yield method, path + ending
            for name, method in each.member_actions.items():
                if hasattr(each.controller.controller, name):
                    yield method, f"{path}/*/{name}"


def _differences(shown, real, where="reply"):
    """Name each place where the fields or their types differ."""
    if type(shown) is not type(real):
        yield f"{where} is {real!r}, and not like {shown!r}"
    elif isinstance(shown, dict):
        omitted = set() if _MORE in shown else real.keys() - shown.keys()
        for name in omitted | (shown.keys() - real.keys() - {_MORE}):
            yield f"{where}.{name} is in only one of the two"
        for name in shown.keys() & real.keys():
            yield from _differences(shown[name], real[name], f"{where}.{name}")
    elif isinstance(shown, list):
        if len(real) < len(shown) or (real and not shown):
            yield f"{where} has {len(real)} entries"
        for pair in zip(shown, real, strict=False):
            yield from _differences(*pair, f"{where}[]")


class RequestsTest(route_based.Routed, case.OvnTestCase):
    def setUp(self):
        super().setUp()
        key = fernet.Fernet.generate_key().decode()
        self.configure("vpnaas", secret_keys=[key])
        inquiries.answer(self.broker, self.agents, self.capabilities)
        self.sync("south", None, self.capabilities)

        row = self.connect()
        self.sync("north", None, self.capabilities)
        self.report("north", row, "ACTIVE")
        totals = {"bytes_in": 1, "bytes_out": 1, "epoch": "first"}
        usage = {row["id"]: totals | {"packets_in": 1, "packets_out": 1}}
        self.agents.call("report_usage", "1.5", host="north", usage=usage)
        other_cidrs = self.group("cidr", "10.8.0.0/16")
        self.bgp = self.routed(peer_ep_group_id=other_cidrs)

        holder = pki.authority("ca").issue("gw.example.org")
        files = {
            "certificate": holder.chain,
            "private_key": holder.private_key,
        }
        self.values = {
            "ID": row["id"],
            "ROUTER": self.home.router_id,
            "AGENT": agent_id("south"),
            "CERTIFICATE": self.create(CERTIFICATES, **files)["id"],
            "CHAIN_PEM": holder.chain,
            "KEY_PEM": holder.private_key,
        }

    def fill(self, text, **values):
        def value(found):
            known = self.values | values
            return json.dumps(known.get(found[0], found[0]))[1:-1]

        return _PLACEHOLDER.sub(value, text)

    def send(self, example):
        values, api = {}, self.admin if "agent" in example.path else self.user
        if example.path.endswith("/routes"):
            values["ID"] = self.bgp["id"]
        elif example.route == ("DELETE", "vpn/agent-registrations/*"):
            self.ovn.set_alive("south", False)
        body = json.loads(self.fill(example.body) or "null")
        path = self.fill(example.path, **values)
        return api.request(example.method, path, body)

    def test_each_reply_has_the_documented_shape(self):
        # The agents' routes come last, since they move the router.
        ordered = sorted(_examples(), key=lambda each: "agent" in each.path)
        found = {}
        for example in ordered:
            response = self.send(example)
            text = self.fill(example.reply).replace("...}", '"...": null}')
            shown = (int(example.status), json.loads(text or '""'))
            problems = [*_differences(shown[1], response.body)]
            if problems or response.status != shown[0]:
                found[example.route] = (response.status, problems)
        self.assertEqual({}, found)

    def test_each_added_route_has_an_example(self):
        self.assertEqual(
            set(_served_routes()) - _UPSTREAMS,
            {example.route for example in _examples()},
        )
