"""IKE daemons that keep their SAs in memory, and answer in the real formats.

A peer that is listening accepts every request at once.
"""

import contextlib
import dataclasses
import itertools
import pathlib
import re
import socket
import threading

import vici.protocol

from neutron_vpnaas import privileged

Packet, Message = vici.protocol.Packet, vici.protocol.Message


@dataclasses.dataclass
class Child:
    name: str
    ike_name: str
    ike_serial: int
    # Only charon's VICI lists these.
    selectors: tuple = (["10.0.0.0/8"], ["10.0.0.0/8"])


class Daemon:
    def __init__(self, folder):
        self.folder = folder
        self.is_running = self.is_hung = False
        self.peer_listens = self.peer_rekeys = True
        self.launches = self.attempts = 0
        # The daemon rejects these connections.
        self.rejected = set()
        self.commands = []
        self._serials = itertools.count(1)
        self.conns, self.children, self.ike_sas = {}, {}, {}

    def launch(self):
        assert not self.is_running, "the old daemon was not stopped"
        self.is_running, self.is_hung = True, False
        self.launches += 1

    def stop(self):
        self.is_running = False
        self.conns, self.children, self.ike_sas = {}, {}, {}

    def loaded(self):
        return set(map(_id, self.conns)) - {"end"}

    def sas(self, connection_id):
        children = self.children.items()
        return {k for k, v in children if _id(v.name) == connection_id}

    def establish(self, name, ike_name):
        self.attempts += 1
        if self.peer_listens:
            shared = (k for k, v in self.ike_sas.items() if v == ike_name)
            serial = next(shared, None) or next(self._serials)
            self.ike_sas[serial] = ike_name
            self.children[next(self._serials)] = Child(name, ike_name, serial)

    def rekey(self, serial):
        if self.peer_rekeys:
            self.children[next(self._serials)] = self.children.pop(serial)

    def end_ike_sa(self, serial):
        del self.ike_sas[serial]
        self.end_children(lambda child: child.ike_serial == serial)

    def end_children(self, test):
        self.children = {k: v for k, v in self.children.items() if not test(v)}


class Pluto(Daemon):
    def run(self, program, arguments):
        self.commands.append(" ".join(arguments))
        if self.is_hung or not self.is_running:
            raise privileged.Error("whack: pluto is not running")
        match arguments:
            case ["--config", _, *names] if program == "addconn":
                if _id(names[0]) in self.rejected:
                    raise privileged.Error("addconn: bad algorithm")
                self.conns |= dict.fromkeys(names)
            case ["--trafficstatus"]:
                return "".join(
                    f'#{k}: "{v.name}", add_time=1, inBytes=7, outBytes=9\n'
                    for k, v in self.children.items()
                )
            case ["--status"]:
                return self._status()
            case ["--name", name, "--initiate", _]:
                for each in self.conns:
                    if name in (each, _id(each)):
                        self.establish(each, _id(each))
            case ["--name", name, "--rekey-child", _]:
                children = self.children.items()
                self.rekey(max(k for k, v in children if v.name == name))
            case ["--deletestate", serial]:
                del self.children[int(serial)]
            case ["--name", name, action]:
                self.end_children(lambda child: _id(child.name) == name)
                if action == "--delete":
                    if name not in self.loaded():
                        raise privileged.Error("whack: no such connection")
                    self.conns = {c: 0 for c in self.conns if _id(c) != name}
        return ""

    def _status(self):
        lines = [f'"{name}": 10.1.0.0/24===10.2.0.0/24' for name in self.conns]
        for serial, child in self.children.items():
            ike, name = child.ike_serial, f'"{child.name}"'
            lines += [
                f"#{ike}: {name}:500 STATE_V2; REKEY in 900s",
                f"#{serial}: {name}:500 REKEY in 300s; IKE SA #{ike}",
                f"#{serial}: {name} esp.a@192.0.2.2 esp.b@192.0.2.1",
            ]
        return "\n".join(lines)


class Starter(Daemon):
    def run(self, root_helper, namespace, mounts, program, *arguments):
        self.commands.append(" ".join(arguments))
        match arguments:
            case ["start"]:
                self.launch()
            case _ if self.is_hung or not self.is_running:
                return "3 Stdout:  Stderr: "
            case ["statusall"]:
                return f"0 Stdout: {self._status()}"
            case ["update"]:
                text = (self.folder / "etc/ipsec.conf").read_text()
                names = re.findall(r"^conn (\S+)", text, re.MULTILINE)
                self.conns = {n: 0 for n in names if n not in self.rejected}
            case ["stroke", "up-nb", name]:
                self.establish(name, name)
            case ["stroke", "rekey", name]:
                self.rekey(int(name[1:-1]))
            case ["stroke", "down-nb", name] if name.startswith("["):
                self.end_ike_sa(int(name[1:-1]))
            case ["stroke", "down-nb", name]:
                del self.children[int(name[1:-1])]
        return "0 Stdout:  Stderr: "

    def _status(self):
        lines = ["Connections:", *(f"  {n}:  IKEv2" for n in self.conns)]
        lines.append("Security Associations (1 up, 0 connecting):")
        for ike, name in self.ike_sas.items():
            lines.append(f"{name}[{ike}]: ESTABLISHED 5 seconds ago")
            lines.append(
                f"{name}[{ike}]: IKEv2 a_i* b_r, rekeying in 15 minutes"
            )
            lines += [
                f"{child.name}{{{serial}}}:  {text}"
                for serial, child in self.children.items()
                if child.ike_serial == ike
                for text in (
                    "INSTALLED, TUNNEL",
                    "AES, 7 bytes_i (1 pkt), 9 bytes_o (2 pkts), "
                    "rekeying in 5 minutes",
                    "10.0.0.0/8 === 10.0.0.0/8",
                )
            ]
        return "\n".join(lines)


class Charon(Daemon):
    """It serves a real VICI socket."""

    def __init__(self, folder):
        super().__init__(folder)
        self.keys, self.sections, self.tasks = {}, {}, []
        self._clients, self._listeners = [], []
        # Each SA has this age, and has received this many packets.
        self.seconds, self.packets = 5, 1
        # If this is set, the peer agrees to the very subnets that are asked
        # for, and takes only these keys.
        self.peer_keys = None

    def establish(self, name, ike_name):
        if self.peer_keys is None:
            return super().establish(name, ike_name)
        if self.peer_keys.isdisjoint(self.keys.values()):
            return None
        before = set(self.children)
        super().establish(name, ike_name)
        section = self.sections[ike_name]["children"][name]
        for serial in self.children.keys() - before:
            sides = section["local_ts"], section["remote_ts"]
            self.children[serial].selectors = sides

    def launch(self):
        super().launch()
        path = pathlib.Path(self.folder, "var/run/charon.vici")
        path.unlink(missing_ok=True)
        server = socket.socket(socket.AF_UNIX)
        server.bind(str(path))
        server.listen()
        self._clients.append(server)
        _spawn(self._accept, server)

    def stop(self):
        super().stop()
        self.keys, self.sections, self._listeners = {}, {}, []
        for each in self._clients:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def raise_event(self, kind, **fields):
        for each in self._listeners:
            with contextlib.suppress(OSError):
                each.send(_event(kind, fields))

    def has_listener(self):
        return bool(self._listeners)

    def _accept(self, server):
        with contextlib.suppress(OSError), server:
            while True:
                client = server.accept()[0]
                self._clients.append(client)
                _spawn(self._serve, client)

    def _serve(self, client):
        transport = vici.protocol.Transport(client)
        with contextlib.suppress(OSError), client:
            while len(frame := transport.receive()) <= transport.MAX_SEGMENT:
                if self.is_hung:
                    continue
                name = frame[2 : 2 + frame[1]].decode()
                if frame[0] != Packet.CMD_REQUEST:
                    transport.send(bytes([Packet.EVENT_CONFIRM]))
                    if name == "child-rekey":
                        self._listeners.append(transport)
                    continue
                self.commands.append(name)
                body = vici.protocol.FiniteStream(frame[2 + frame[1] :])
                request = Message.deserialize(body)
                for item in self._items(name, request):
                    transport.send(_event(name.removesuffix("s"), item))
                reply = Message.serialize(self._reply(name, request))
                transport.send(bytes([Packet.CMD_RESPONSE]) + reply)

    def _items(self, command, request):
        if command == "list-conns":
            for name, conn in self.sections.items():
                children = {child: {} for child in conn["children"]}
                unique = b"UNIQUE_" + conn["unique"].upper()
                more = {"unique": unique, "local-1": conn["local"]}
                yield {name: {"children": children, **more}}
        elif command == "list-sas":
            for serial, name in self.ike_sas.items():
                yield {name: self._ike_sa(serial, "child" not in request)}

    def _ike_sa(self, serial, with_children):
        return {
            **{"uniqueid": serial, "state": "ESTABLISHED"},
            **{"established": self.seconds, "rekey-time": 905 - self.seconds},
            **{"initiator": "yes", "responder-spi": "a1"},
            **{"remote-host": "192.0.2.2", "remote-port": 500},
            "tasks-active": self.tasks,
            "child-sas": {
                str(k): {
                    **{"name": v.name, "uniqueid": k, "state": "INSTALLED"},
                    **{
                        "local-ts": v.selectors[0],
                        "remote-ts": v.selectors[1],
                    },
                    **{"bytes-in": 7, "bytes-out": 9, "rekey-time": 300},
                    **{"packets-in": self.packets, "packets-out": 2},
                }
                for k, v in self.children.items()
                if v.ike_serial == serial and with_children
            },
        }

    def _reply(self, command, request):
        words = {k: v.decode() for k, v in request.items() if type(v) is bytes}
        match command, words:
            case "get-conns", _:
                return {"conns": list(self.sections)}
            case "get-shared", _:
                return {"keys": list(self.keys)}
            case "load-shared", {"data": "bad key"}:
                return {"success": "no", "errmsg": "no such key"}
            case "load-shared", {"id": name, "data": key}:
                self.keys[name] = key
            case "unload-shared", {"id": name}:
                del self.keys[name]
            case "load-conn", _:
                (conn,) = request.values()
                if self.rejected & set(map(_id, conn["children"])):
                    return {"success": "no", "errmsg": "bad algorithm"}
                self.sections |= request
            case "unload-conn", {"name": name}:
                del self.sections[name]
            case "initiate", {"ike": ike_name, "child": name}:
                self.establish(name, ike_name)
            case "rekey", {"child-id": serial}:
                self.rekey(int(serial))
            case "terminate", {"child-id": serial}:
                del self.children[int(serial)]
            case "terminate", _:
                for serial, name in list(self.ike_sas.items()):
                    if {str(serial), name} & set(words.values()):
                        self.end_ike_sa(serial)
        sections = self.sections.values()
        self.conns = [name for each in sections for name in each["children"]]
        return {"success": "yes"}


def _id(name):
    return re.split("[-_/]", name)[0]


def _event(kind, fields):
    head = bytes([Packet.EVENT, len(kind)]) + kind.encode()
    return head + Message.serialize(fields)


def _spawn(target, argument):
    threading.Thread(target=target, args=[argument], daemon=True).start()
