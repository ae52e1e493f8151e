"""Making all the resources of a connection, and removing them.

Each is marked by its description, which every cloud stores. So the command
keeps no state of its own, and any later run finds what an earlier one made.
"""

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Iterator
import dataclasses
import shlex

from osc_lib import exceptions

from neutron_vpnaas_client import _rest
from neutron_vpnaas_client._connect import rules
from neutron_vpnaas_client._connect.plan import MARK
from neutron_vpnaas_client._connect.plan import Parts
from neutron_vpnaas_client._connect.plan import Plan
from neutron_vpnaas_client._rest import Resource


@dataclasses.dataclass(frozen=True)
class _Kind:
    title: str
    path: str
    # What follows the connection's name in this resource's.
    suffix: str = ""


@dataclasses.dataclass(frozen=True)
class Outcome:
    kind: str
    id: str
    name: str
    # Why it was not removed.
    error: Exception | None

    @property
    def has_failed(self) -> bool:
        """It is no failure to keep a part that another connection uses."""
        is_in_use = getattr(self.error, "status", None) == 409
        is_part = self.kind != _CONNECTION.title
        return self.error is not None and not (is_in_use and is_part)


_RULE = _Kind("security group rule", rules.PATH)
_CONNECTION = _Kind("connection", _rest.CONNECTIONS)
_SERVICE = _Kind("service", _rest.SERVICES)
# By the field of a connection that refers to it.
_PARTS = {
    "vpnservice_id": _SERVICE,
    "ikepolicy_id": _Kind("IKE policy", _rest.IKE_POLICIES),
    "ipsecpolicy_id": _Kind("IPsec policy", _rest.IPSEC_POLICIES),
    "local_ep_group_id": _Kind("endpoint group", _rest.GROUPS, "-local"),
    "peer_ep_group_id": _Kind("endpoint group", _rest.GROUPS, "-peer"),
}
_Made = tuple[_Kind, Resource]


def is_marked(row: Resource) -> bool:
    return bool(row.get("description") == MARK)


def read(cloud: _rest.Client, connection: Resource) -> Parts:
    return Parts(
        connection,
        *(cloud.show(kind.path, connection[f]) for f, kind in _PARTS.items()),
    )


class Builder:
    """Makes resources, and removes them again if its `with` block fails."""

    def __init__(self, cloud: _rest.Client, plan: Plan) -> None:
        self._cloud, self._plan = cloud, plan
        self._made: list[_Made] = []
        # How to find what a request without a clear answer may have made.
        self._look_again: tuple[_Kind, Callable[[], list[_Made]]] | None = None

    def __enter__(self) -> "Builder":
        return self

    def __exit__(
        self, _: object, error: BaseException | None, __: object
    ) -> None:
        if error is not None and (left := self._undo()):
            raise exceptions.CommandError(
                f"{error}\nCould not remove what was made: {left}. Try: "
                f"openstack vpn disconnect {shlex.quote(self._plan.name)}"
            ) from error

    def service(self) -> Resource:
        fields = {"router_id": self._plan.router["id"]}
        service = self._plan.service or self._make(_SERVICE, fields)
        # The reply to the request may not have the addresses yet.
        return self._cloud.show(_rest.SERVICES, service["id"])

    def connection(self, service: Resource) -> Resource:
        plan = self._plan
        parts = {
            "ikepolicy_id": plan.ike,
            "ipsecpolicy_id": plan.ipsec,
            "local_ep_group_id": _group("subnet", plan.subnet_ids),
            "peer_ep_group_id": _group("cidr", plan.peer_cidrs),
        }
        ids = {"vpnservice_id": service["id"]}
        for field, part in parts.items():
            ids[field] = (
                part.get("id") or self._make(_PARTS[field], part)["id"]
            )
        connection = self._make(_CONNECTION, plan.connection | ids)
        # A run that was killed may have left its policies and groups.
        leftovers = _named(self._cloud, plan.name, plan.project_id)
        _remove(
            self._cloud,
            [
                (kind, row)
                for kind, row in leftovers
                if kind != _SERVICE and row["id"] not in ids.values()
            ],
        )
        return connection

    def let_peer_in(self) -> None:
        if not self._plan.security_group_ids:
            return
        cloud, project_id = self._cloud, self._plan.project_id
        earlier = rules.marked(cloud, project_id)

        def new_rules() -> list[_Made]:
            now = rules.marked(cloud, project_id)
            return [(_RULE, rule) for rule in now if rule not in earlier]

        self._look_again = _RULE, new_rules
        rules.add(cloud, self._plan)

    def _make(self, kind: _Kind, fields: Resource) -> Resource:
        plan = self._plan
        fields = fields | {
            "name": plan.name + kind.suffix,
            "description": MARK,
            "project_id": plan.project_id,
        }
        self._look_again = (
            kind,
            lambda: _marked(self._cloud, kind, plan.name, plan.project_id),
        )
        try:
            row = self._cloud.create(kind.path, fields)
        except _rest.Refused as error:
            # A proxy that gives up answers 504, though the server carries on.
            if error.status < 500:
                self._look_again = None
            raise
        self._made.append((kind, row))
        self._look_again = None
        return row

    def _undo(self) -> str:
        """Describe what is left."""
        made, left = list(self._made), []
        if self._look_again:
            kind, look = self._look_again
            try:
                made += look()
            except Exception:
                left.append(f"perhaps a {kind.title}")
        outcomes = _remove(self._cloud, reversed(made))
        left += [f"{each.kind} {each.id}" for each in outcomes if each.error]
        return ", ".join(left)


def remove_leftovers(
    cloud: _rest.Client, name: str, project_id: str | None
) -> list[Outcome]:
    """Remove what was made for a connection that does not exist."""
    return _remove(cloud, _named(cloud, name, project_id))


def remove_all(cloud: _rest.Client, connection: Resource) -> list[Outcome]:
    """Remove the connection, and whatever else was made for it."""
    project_id = connection["project_id"]
    parts = [
        (kind, cloud.show(kind.path, connection[field]))
        for field, kind in _PARTS.items()
        if connection[field]
    ]
    parts += _named(cloud, connection["name"], project_id)
    ours = {row["id"]: (kind, row) for kind, row in parts if is_marked(row)}
    # A later run looks for rules only if there is a connection.
    spare = rules.spare_without(cloud, connection)
    outcomes = _remove(cloud, [(_RULE, rule) for rule in spare])
    for step in ([(_CONNECTION, connection)], ours.values()):
        if any(each.error for each in outcomes):
            break
        outcomes += _remove(cloud, step)
    return outcomes


def _group(kind: str, endpoints: list[str]) -> Resource:
    return {"type": kind, "endpoints": endpoints}


def _named(
    cloud: _rest.Client, name: str, project_id: str | None
) -> Iterator[_Made]:
    for kind in _PARTS.values():
        yield from _marked(cloud, kind, name, project_id)


def _marked(
    cloud: _rest.Client, kind: _Kind, name: str, project_id: str | None
) -> list[_Made]:
    return [
        (kind, row)
        for row in cloud.list(kind.path, name=name + kind.suffix)
        if is_marked(row)
        and row["name"] == name + kind.suffix
        and project_id in (None, row["project_id"])
    ]


def _remove(cloud: _rest.Client, made: Iterable[_Made]) -> list[Outcome]:
    outcomes = []
    for kind, row in list(made):
        failure = None
        try:
            cloud.call("DELETE", f"{kind.path}/{row['id']}")
        except Exception as error:
            failure = None if getattr(error, "status", 0) == 404 else error
        outcomes.append(
            Outcome(kind.title, row["id"], row.get("name", ""), failure)
        )
    return outcomes
