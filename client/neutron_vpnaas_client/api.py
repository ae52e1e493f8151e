"""Raw requests, since the SDK drops the fields that it does not know."""

from collections.abc import Iterator
from collections.abc import Sequence
from typing import Any
import urllib.parse

from osc_lib import exceptions

Resource = dict[str, Any]
Table = tuple[Sequence[str], Sequence[Sequence[Any]]]

CONNECTIONS = "vpn/ipsec-site-connections"
DIAGNOSTICS = "vpn-diagnostics"


class Api:
    def __init__(self, app: Any, extension: str) -> None:
        self._network = app.client_manager.network
        reply = self._network.get(f"/extensions/{extension}")
        if reply.status_code == 404:
            raise exceptions.CommandError(
                f"This cloud lacks the {extension} API extension, which this "
                "command needs."
            )
        _check(reply)

    def call(self, method: str, path: str, **options: Any) -> Any:
        reply = self._network.request(f"/{path}", method, **options)
        _check(reply)
        return reply.json() if reply.content else None

    def list(self, path: str, **query: Any) -> Iterator[Resource]:
        key = path.rpartition("/")[2].replace("-", "_")
        while True:
            page = self.call("GET", path, params=query)
            yield from page[key]
            links = {x["rel"]: x["href"] for x in page.get(f"{key}_links", ())}
            if not (page[key] and "next" in links):
                return
            # The link's host may be one that only the cloud itself can reach.
            after = urllib.parse.urlsplit(links["next"]).query
            query = urllib.parse.parse_qs(after)

    def find(
        self,
        path: str,
        noun: str,
        name_or_id: str,
        name_field: str = "name",
        **query: Any,
    ) -> Resource:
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
        raise exceptions.CommandError(f"There is no {noun} '{name_or_id}'.")

    def connection(
        self, name_or_id: str, fields: Sequence[str] = ("id", "name")
    ) -> Resource:
        return self.find(CONNECTIONS, "connection", name_or_id, fields=fields)


def _check(reply: Any) -> None:
    if reply.ok:
        return
    try:
        message = reply.json()["NeutronError"]["message"]
    except (KeyError, TypeError, ValueError):
        message = reply.reason
    raise exceptions.CommandError(f"{message} (HTTP {reply.status_code})")
