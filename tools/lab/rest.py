"""A client for Neutron's API that can claim any identity."""

import dataclasses
import http.client
import json
from pathlib import Path
import socket
from typing import Any
import urllib.parse

from tools.lab import errors

ADMIN_PROJECT = "admin"

Resource = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Response:
    status: int
    # Decoded JSON, or the text if it is not JSON.
    body: Any

    @property
    def error(self) -> Resource:
        """The type, message and detail of Neutron's error."""
        return dict(self.body["NeutronError"])


class ApiError(errors.LabError):
    def __init__(self, request: str, response: Response) -> None:
        super().__init__(f"{request} gave {response.status}: {response.body}")
        self.response = response


@dataclasses.dataclass(frozen=True)
class Client:
    """Paths start below /v2.0, as in "vpn/ikepolicies".

    `request` returns every response. The other calls raise ApiError for an
    error, and add and remove the JSON envelope. Threads may share a client.
    """

    socket_path: Path
    project: str = ADMIN_PROJECT
    roles: tuple[str, ...] = ("admin", "member", "reader")
    # With Keystone, this alone decides who the caller is.
    token: str = ""

    def as_project(
        self, project: str, roles: tuple[str, ...] = ("member", "reader")
    ) -> "Client":
        return Client(self.socket_path, project, roles)

    def request(
        self, method: str, path: str, body: object = None, timeout: float = 120
    ) -> Response:
        """Send `body` as JSON, or as it is if it is bytes."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        headers = {
            "Content-Type": "application/json",
            "X-User-Id": f"user-of-{self.project}",
            "X-Project-Id": self.project,
            "X-Roles": ",".join(self.roles),
        }
        if self.token:
            headers["X-Auth-Token"] = self.token
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(timeout)
            connection.sock.connect(str(self.socket_path))
            connection.request(method, f"/v2.0/{path}", body, headers)
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
        try:
            return Response(reply.status, json.loads(text))
        except ValueError:
            return Response(reply.status, text)

    def call(self, method: str, path: str, body: object = None) -> Any:
        """The body of a successful response."""
        response = self.request(method, path, body)
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response)
        return response.body

    def create(self, collection: str, /, **fields: object) -> Resource:
        name = member_name(collection)
        return dict(self.call("POST", collection, {name: fields})[name])

    def show(self, collection: str, id: str, /) -> Resource:
        body = self.call("GET", f"{collection}/{id}")
        return dict(body[member_name(collection)])

    def update(
        self, collection: str, id: str, /, **fields: object
    ) -> Resource:
        name = member_name(collection)
        body = self.call("PUT", f"{collection}/{id}", {name: fields})
        return dict(body[name])

    def delete(self, collection: str, id: str, /) -> None:
        self.call("DELETE", f"{collection}/{id}")

    def list(self, collection: str, /, **query: object) -> list[Resource]:
        text = urllib.parse.urlencode(query, doseq=True)
        body = self.call("GET", f"{collection}?{text}")
        (key,) = (key for key in body if not key.endswith("_links"))
        return [*body[key]]


def member_name(collection: str) -> str:
    """The envelope's key: "vpn/ikepolicies" gives "ikepolicy"."""
    plural = collection.rpartition("/")[2].replace("-", "_")
    if plural.endswith("ies"):
        return plural.removesuffix("ies") + "y"
    return plural.removesuffix("s")
