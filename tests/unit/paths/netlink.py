"""A fake of pyroute2.IPRoute, for a namespace of the fake kernel."""

import contextlib
import dataclasses
import errno
import socket

import pyroute2

_ACTIONS = {"to_tbl": 1, "goto": 2, "nop": 3, "blackhole": 6}
MAIN_TABLE = 254


@dataclasses.dataclass
class Link:
    index: int
    # The name of a veth's other end.
    peer: str | None = None
    address: str = "02:00:00:00:00:00"
    mtu: int = 1500
    state: str = "down"
    offloads: bool = True
    addresses: set = dataclasses.field(default_factory=set)


class IPRoute(contextlib.nullcontext):
    def __init__(self, kernel):
        super().__init__(self)
        self._kernel, self._here = kernel, kernel.current

    def link_lookup(self, ifname):
        link = self._here.links.get(ifname)
        return [link.index] if link else []

    def get_links(self, index):
        return [{"address": self._here.links[self._name(index)].address}]

    def link(self, command, index=None, **fields):
        if command == "add":
            ends = fields["ifname"], fields["peer"]
            self._kernel.add_link(self._here, *ends)
            self._kernel.add_link(self._here, *reversed(ends))
            return
        name, links = self._name(index), self._here.links
        self._kernel.log.append(f"link {command} {name} {' '.join(fields)}")
        if command == "del":
            self._kernel.delete_link(links.pop(name).peer)
        elif "net_ns_fd" in fields:
            there = self._kernel.opened_as(fields["net_ns_fd"])
            _require(name not in there.links, errno.EEXIST)
            there.links[name] = links.pop(name)
        else:
            links[name] = dataclasses.replace(links[name], **fields)

    def get_addr(self, index=None):
        return [
            {"address": address, "prefixlen": int(length), "scope": 0}
            for link in self._here.links.values()
            if index in (None, link.index)
            for address, length in (a.split("/") for a in link.addresses)
        ]

    def addr(self, command, index, address, prefixlen, flags):
        addresses = self._here.links[self._name(index)].addresses
        self._kernel.log.append(f"addr {command} {address}")
        cidr = f"{address}/{prefixlen}"
        _require((cidr in addresses) == (command == "del"), errno.EEXIST)
        addresses.symmetric_difference_update({cidr})

    def get_routes(self, family, **wanted):
        found = [
            {**fields, "table": table, **_prefix("dst", cidr)}
            for (table, cidr), fields in self._here.routes.items()
            if isinstance(fields, dict)
            and (":" in cidr) == (family == socket.AF_INET6)
        ]
        return [each for each in found if wanted.items() <= each.items()]

    def route(self, command, dst, table=MAIN_TABLE, **fields):
        self._kernel.log.append(f"route {command} {dst}")
        routes = self._here.routes
        if command == "del":
            _require(routes.pop((table, dst), None), errno.ESRCH)
        else:
            is_free = command == "replace" or (table, dst) not in routes
            _require(is_free, errno.EEXIST)
            routes[table, dst] = fields

    def get_rules(self, family):
        return [
            {
                "table": 0,
                **rule,
                "action": _ACTIONS[rule["action"]],
                **_prefix("src", rule.get("src")),
                **_prefix("dst", rule.get("dst")),
            }
            for rule in self._here.rules
            if rule["family"] == family
        ]

    def rule(self, command, **fields):
        self._kernel.log.append(f"rule {command} {fields['priority']}")
        rules = self._here.rules
        _require((fields in rules) == (command == "del"), errno.EEXIST)
        (rules.append if command == "add" else rules.remove)(fields)

    def _name(self, index):
        names = [k for k, v in self._here.links.items() if v.index == index]
        _require(names, errno.ENODEV)
        return names[0]


def _prefix(side, cidr):
    """Spell a prefix as the kernel does, which gives no address for /0."""
    address, length = (cidr or "/0").split("/")
    return {side: address if int(length) else None, f"{side}_len": int(length)}


def _require(condition, code):
    if not condition:
        raise pyroute2.NetlinkError(code)
