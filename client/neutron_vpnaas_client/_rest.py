"""Raw requests, since the SDK drops the fields that it does not know."""

from collections.abc import Iterator
from collections.abc import Sequence
import logging
import re
from typing import Any
import urllib.parse

from osc_lib import exceptions

LOG = logging.getLogger(__name__)

Resource = dict[str, Any]

AGENTS = "vpn/agent-registrations"
CERTIFICATES = "vpn/certificates"
CONNECTIONS = "vpn/ipsec-site-connections"
GROUPS = "vpn/endpoint-groups"
IKE_POLICIES = "vpn/ikepolicies"
IPSEC_POLICIES = "vpn/ipsecpolicies"
SERVICES = "vpn/vpnservices"
STATISTICS = "vpn/connection-statistics"


class Refused(exceptions.CommandError):
    """The server has answered with an error."""

    def __init__(self, message: str, status: int, type_: str = "") -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status, self.type = status, type_


class Client:
    def __init__(self, network: Any) -> None:
        self._network = network

    def has(self, extension: str) -> bool:
        reply = self._network.get(f"/extensions/{extension}")
        if reply.status_code != 404:
            _check(reply)
        return bool(reply.ok)

    def require(self, extension: str) -> None:
        if not self.has(extension):
            raise exceptions.CommandError(
                f"This cloud lacks the {extension} API extension, which this "
                "command needs."
            )

    def call(self, method: str, path: str, **options: Any) -> Any:
        if path.startswith((CONNECTIONS, CERTIFICATES)):
            # With --debug, the session would print the keys in these bodies.
            options["log"] = False
        reply = self._network.request(f"/{path}", method, **options)
        LOG.debug("%s %s gave HTTP %d", method, path, reply.status_code)
        _check(reply)
        return reply.json() if reply.content else None

    def show(self, path: str, id_: str) -> Resource:
        return dict(self.call("GET", f"{path}/{id_}")[_member(path)])

    def create(self, path: str, fields: Resource) -> Resource:
        name = _member(path)
        return dict(self.call("POST", path, json={name: fields})[name])

    def update(self, path: str, id_: str, fields: Resource) -> Resource:
        name = _member(path)
        reply = self.call("PUT", f"{path}/{id_}", json={name: fields})
        return dict(reply[name])

    def list(self, path: str, **query: Any) -> Iterator[Resource]:
        key = _plural(path)
        while True:
            page = self.call("GET", path, params=query)
            yield from page[key]
            links = {x["rel"]: x["href"] for x in page.get(f"{key}_links", ())}
            if not (page[key] and "next" in links):
                return
            # The link's host may be one that only the cloud itself can reach.
            after = urllib.parse.urlsplit(links["next"]).query
            query = urllib.parse.parse_qs(after)

    def look_for(
        self,
        path: str,
        noun: str,
        name_or_id: str,
        name_field: str = "name",
        **query: Any,
    ) -> Resource | None:
        fields = query.pop("fields", ("id", name_field))
        for field in ("id", name_field):
            match = {field: name_or_id, **query}
            # Neutron takes an empty filter for none.
            found = [
                each
                for each in self.list(path, fields=fields, **match)
                if each[field] == name_or_id
            ]
            if len(found) > 1:
                raise exceptions.CommandError(
                    f"More than one {noun} is called '{name_or_id}'. "
                    f"Give an ID: {', '.join(each['id'] for each in found)}"
                )
            if found:
                return found[0]
        return None

    def find(
        self,
        path: str,
        noun: str,
        name_or_id: str,
        name_field: str = "name",
        **query: Any,
    ) -> Resource:
        found = self.look_for(path, noun, name_or_id, name_field, **query)
        if found is None:
            raise exceptions.CommandError(
                f"There is no {noun} '{name_or_id}'."
            )
        return found

    def connection(
        self, name_or_id: str, fields: Sequence[str] = ("id", "name")
    ) -> Resource:
        return self.find(CONNECTIONS, "connection", name_or_id, fields=fields)


def is_id(text: str) -> bool:
    return bool(
        re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text)
    )


def _plural(path: str) -> str:
    return path.rpartition("/")[2].replace("-", "_")


def _member(path: str) -> str:
    return _plural(path).replace("policies", "policy").removesuffix("s")


def _check(reply: Any) -> None:
    if reply.ok:
        return
    try:
        error = reply.json()["NeutronError"]
        raise Refused(error["message"], reply.status_code, error["type"])
    except (KeyError, TypeError, ValueError):
        raise Refused(reply.reason, reply.status_code) from None
