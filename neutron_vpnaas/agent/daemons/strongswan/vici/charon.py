"""Talking to running charons over VICI."""

from collections.abc import Iterator
import contextlib
import hashlib
import pathlib
import re
import socket
import time
from typing import Any

import vici
import vici.exception
import vici.protocol

from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

# The longest silence of charon, and the longest time for one whole reply.
TIMEOUT = 5.0
_REPLY_TIMEOUT = 30.0
# Makes charon answer at once, whatever the far end does.
_NO_WAIT = {"timeout": -1}
_Packet = vici.protocol.Packet
_HEADER = vici.protocol.Transport.HEADER_LENGTH
_SURVEY = (
    _Packet.request("get-conns"),
    _Packet.request("get-shared"),
    _Packet.register_event("list-sa"),
    _Packet.request("list-sas"),
    _Packet.unregister_event("list-sa"),
)
_SURVEY_SECONDS = 0.002
# This matches the values in a listing of SAs that count seconds.
_CLOCKS = re.compile(rb"(?:established|-time|use-in|use-out)\0.-?\d+", re.S)


class Refused(Exception):
    """charon rejected a command; the text is its own."""


class _TimedSocket:
    """Keeps the timeouts, which the vici package lifts during a reply."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self.gettimeout = connection.gettimeout
        self._deadline = float("inf")
        self._has_timed_out = False

    def settimeout(self, seconds: float | None) -> None:
        """The socket keeps the timeout that `connect` gave it."""

    def sendall(self, data: bytes) -> None:
        # The package goes on talking after an error, and would misread the
        # rest of the earlier reply.
        if self._has_timed_out:
            raise TimeoutError("timed out")
        self._deadline = time.monotonic() + _REPLY_TIMEOUT
        self._socket.sendall(data)

    def recv(self, size: int) -> bytes:
        try:
            if time.monotonic() > self._deadline:
                raise TimeoutError("timed out")
            return self._socket.recv(size)
        except TimeoutError:
            self._has_timed_out = True
            raise


class Charon:
    """One session. Its methods raise OSError if charon is gone or hung."""

    def __init__(self, path: pathlib.Path) -> None:
        self._socket = connect(path)
        self._timed = _TimedSocket(self._socket)
        self._session = vici.Session(self._timed)

    def close(self) -> None:
        self._socket.close()

    def fingerprint(self) -> bytes:
        """Give a digest of the names of all conns and keys, and of the SAs.

        The requests go out together, and the replies are not decoded.
        """
        self._timed.sendall(
            b"".join(len(each).to_bytes(_HEADER) + each for each in _SURVEY)
        )
        # One short sleep costs less CPU than being woken for each reply.
        time.sleep(_SURVEY_SECONDS)
        found, unread, unanswered = hashlib.sha256(), b"", len(_SURVEY)
        while unanswered:
            if not (data := self._timed.recv(1 << 16)):
                raise ConnectionError("charon has closed its socket")
            packets, unread = split_packets(unread + data)
            for packet in packets:
                unanswered -= packet[0] != _Packet.EVENT
                found.update(_CLOCKS.sub(b"", packet))
        return found.digest()

    def keys(self) -> set[str]:
        return {key.decode() for key in self._session.get_shared()["keys"]}

    def conns(self) -> dict[str, strongswan_config.Outline]:
        return {
            name: strongswan_config.Outline(
                frozenset(conn["children"]),
                conn["unique"].decode().removeprefix("UNIQUE_").lower(),
                "aaa_id" in conn.get("local-1", ()),
            )
            for listed in list(self._session.list_conns())
            for name, conn in listed.items()
        }

    def conn_names(self) -> set[str]:
        return {name.decode() for name in self._session.get_conns()["conns"]}

    def sas_without_children(self) -> list[strongswan_sas.IkeSa]:
        """A charon that lacks this filter lists the children all the same."""
        return [
            strongswan_sas.read(*each)
            for listed in list(self._session.list_sas({"child": "none"}))
            for each in listed.items()
        ]

    def sas(self) -> list[strongswan_sas.IkeSa]:
        return [strongswan_sas.read(*each) for each in self.listing()]

    def listing(self) -> list[tuple[str, dict[str, Any]]]:
        """Give each IKE SA's name, and all that charon says of it."""
        # Any value of "noblock", even "no", would hide SAs that are busy.
        return [
            each
            for listed in list(self._session.list_sas())
            for each in listed.items()
        ]

    def load_key(self, name: str, key: strongswan_config.Section) -> None:
        with _refusals():
            self._session.load_shared({"id": name, **key})

    def unload_key(self, name: str) -> None:
        self._session.unload_shared({"id": name})

    def load_credential(self, kind: str, data: bytes) -> None:
        """`kind` is KEY for a private key, or else a type of certificate."""
        with _refusals():
            if kind == "KEY":
                self._session.load_key({"type": "any", "data": data})
            else:
                self._session.load_cert({"type": kind, "data": data})

    def clear_credentials(self) -> None:
        self._session.clear_creds()

    def flush_certificates(self) -> None:
        self._session.flush_certs()

    def certificates(self, filters: dict[str, str]) -> list[bytes]:
        """Give those that are loaded or in the cache, as DER."""
        listed = self._session.list_certs({"type": "X509", **filters})
        return [each["data"] for each in listed]

    def reads_certificates(self) -> bool:
        return b"x509" in self._session.stats()["plugins"]

    def has_ml_kem(self) -> bool:
        return "ML_KEM_768" in self._session.get_algorithms().get("ke", ())

    def load_conn(self, name: str, conn: strongswan_config.Section) -> None:
        with _refusals():
            self._session.load_conn({name: conn})

    def unload_conn(self, name: str) -> None:
        self._session.unload_conn({"name": name})

    def initiate(self, ike_name: str, child_name: str) -> None:
        request = {"ike": ike_name, "child": child_name, **_NO_WAIT}
        with _refusals():
            self._session.request("initiate", request)

    def rekey_child(self, unique_id: str) -> None:
        # It fails only if the SA has gone by itself since it was listed.
        with contextlib.suppress(vici.exception.CommandException):
            self._session.request("rekey", {"child-id": unique_id})

    def terminate_ike(self, unique_id: str, force: bool = True) -> None:
        """Without force, the SA lives on until the peer has answered."""
        self._terminate(
            {"ike-id": unique_id, "force": "yes" if force else "no"}
        )

    def terminate_conn(self, name: str) -> None:
        """End all IKE SAs of the conn at once."""
        self._terminate({"ike": name, "force": "yes"})

    def terminate_child(self, unique_id: str) -> None:
        self._terminate({"child-id": unique_id})

    def _terminate(self, request: dict[str, str]) -> None:
        # It fails only if the SA has gone by itself since it was listed.
        with contextlib.suppress(vici.exception.CommandException):
            self._session.request("terminate", {**request, **_NO_WAIT})


def split_packets(data: bytes) -> tuple[list[bytes], bytes]:
    """Give the whole packets at the start of the data, and the rest."""
    packets, start = [], 0
    while len(data) >= (body := start + _HEADER):
        end = body + int.from_bytes(data[start:body])
        if len(data) < end:
            break
        packets.append(data[body:end])
        start = end
    return packets, data[start:]


def connect(path: pathlib.Path) -> socket.socket:
    return statedir.connect(path, TIMEOUT)


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except vici.exception.CommandException as error:
        raise Refused(str(error)) from None
