"""What upstream accepts is accepted here too, or the manual names the harm."""

import dataclasses
import functools
import re

from tests.functional import cloud
from tests.functional import selection
from tests.functional.api import agents
from tests.functional.api import case
from tests.functional.api import odd_requests
from tools.lab import cloud as lab_cloud
from tools.lab import lab
from tools.lab import rest
from tools.lab import spec
from tools.lab import upstream
from tools.lab import venvs

_SPEC = spec.Spec(
    profile="l3",
    chassis=0,
    server_options={"DEFAULT": {"agent_down_time": 3600}},
)
# Neutron retries some of upstream's database errors for minutes.
_PATIENCE = 5


class _Sender:
    """Sends all requests to one cloud, and keeps its errors by a label."""

    def __init__(self, on):
        self.api = on.api.as_project("alice")
        self.sql = functools.partial(case.run_sql, on)
        agents.register_l3(self.sql, "north")
        self.home = case.build_home(on)
        self.errors = {}

    def send_all(self):
        for collection, field, value in odd_requests.single_fields():
            label = f"{collection} {field}={value!r:.80}"
            self.post(label, collection, **{field: value})
            self.put(label, collection, **{field: value})
            if field == "endpoints":
                self.connect_group(label, value)
        subnet_ids = [subnet["id"] for subnet in self.home.subnets[:2]]
        for number, (kind, ids) in enumerate(odd_requests.groups(subnet_ids)):
            self.post(
                f"{kind} {number}", case.GROUPS, type=kind, endpoints=ids
            )
        for ike, ipsec in odd_requests.policy_pairs():
            self.post(
                f"policies {ike} {ipsec}",
                case.CONNECTIONS,
                ikepolicy_id=self.add(case.IKE_POLICIES, **ike),
                ipsecpolicy_id=self.add(case.IPSEC_POLICIES, **ipsec),
            )
        self.add(case.CONNECTIONS)
        for changes in odd_requests.SECOND_CONNECTIONS:
            self.post(f"second {changes}", case.CONNECTIONS, **changes)
        return self.errors

    def valid(self, collection):
        home = self.home
        return {
            case.SERVICES: {"router_id": home.router_id},
            case.IKE_POLICIES: {"auth_algorithm": "sha256"},
            case.IPSEC_POLICIES: {"auth_algorithm": "sha256"},
            case.GROUPS: {"type": "cidr", "endpoints": ["10.3.0.0/24"]},
            case.CONNECTIONS: {
                "vpnservice_id": home.subnet_service["id"],
                "ikepolicy_id": home.ike["id"],
                "ipsecpolicy_id": home.ipsec["id"],
                "peer_address": "203.0.113.9",
                "peer_id": "203.0.113.9",
                "peer_cidrs": ["10.2.0.0/24"],
                "psk": case.KEY,
            },
        }.get(collection, {})

    def add(self, collection, **fields):
        fields = self.valid(collection) | fields
        return self.api.create(collection, **fields)["id"]

    def send(self, label, method, collection, path, fields):
        """Give the id of the object, if the request is accepted."""
        # Upstream refuses to change what is pending.
        for table in ("vpnservices", "ipsec_site_connections"):
            self.sql(f"UPDATE {table} SET status = 'ACTIVE'")
        name, label = rest.member_name(collection), f"{method} {label}"
        try:
            reply = self.api.request(method, path, {name: fields}, _PATIENCE)
        except TimeoutError:
            self.errors[label] = "no answer"
            return None
        if reply.status < 400:
            self.errors[label] = None
            return reply.body[name]["id"]
        self.errors[label] = f"{reply.status} {reply.body}"
        return None

    def post(self, label, collection, **fields):
        fields = self.valid(collection) | fields
        if id_ := self.send(label, "POST", collection, collection, fields):
            self.api.delete(collection, id_)

    def put(self, label, collection, **fields):
        id_ = self.add(collection)
        self.send(label, "PUT", collection, f"{collection}/{id_}", fields)
        self.api.delete(collection, id_)

    def connect_group(self, label, endpoints):
        if self.errors[f"POST {label}"] is None:
            self.post(
                f"connection with {label}",
                case.CONNECTIONS,
                vpnservice_id=self.home.service["id"],
                peer_cidrs=[],
                local_ep_group_id=self.home.local["id"],
                peer_ep_group_id=self.add(case.GROUPS, endpoints=endpoints),
            )


def _errors_of(venv):
    with lab.Lab() as owner:
        description = dataclasses.replace(_SPEC, server=venv, agents=venv)
        return _Sender(lab_cloud.Cloud(owner, description).boot()).send_all()


def _documented_messages():
    """Give the quotations in the manual's table of refusals."""
    page = (venvs.CHECKOUT / "docs/api.rst").read_text()
    section = page.partition("What only this project refuses\n")[2]
    return re.findall(r"(?m)^     - ``(.+)``$", section.split("\n===")[0])


@selection.long("It boots two clouds, and sends each a thousand requests.")
class UpstreamRequestsTest(cloud.LabTestCase):
    def test_each_request_that_only_we_refuse_is_in_the_manual(self):
        cloud.close_shared_lab()
        theirs, ours = map(_errors_of, (upstream.venv(), venvs.OURS))
        accepted = [label for label, error in theirs.items() if not error]
        self.assertGreater(len(accepted), len(theirs) / 3)
        refused = {k: ours[k] for k in accepted if ours.get(k)}
        known = _documented_messages()
        self.assertEqual(
            "",
            "\n".join(
                f"{label}: {error}"
                for label, error in refused.items()
                if not any(message in error for message in known)
            ),
        )
        self.assertEqual(
            [], [each for each in known if each not in str(refused)]
        )
        self.assertEqual(
            [], [k for k, v in ours.items() if v and not v.startswith("4")]
        )
