"""Ways to pick the agent of a router. Nothing here does I/O."""

from collections.abc import Collection
from collections.abc import Sequence
import dataclasses
import random
from typing import Protocol


@dataclasses.dataclass(frozen=True)
class Candidate:
    id: str
    host: str
    zones: frozenset[str]
    routers: int


class Scheduler(Protocol):
    def choose(
        self, candidates: Sequence[Candidate], zones: Collection[str]
    ) -> Candidate | None:
        """Pick among live agents, for a router that asks for the zones."""


class AtRandom:
    def choose(
        self, candidates: Sequence[Candidate], zones: Collection[str]
    ) -> Candidate | None:
        return random.choice(candidates) if candidates else None


class FewestRouters:
    def choose(
        self, candidates: Sequence[Candidate], zones: Collection[str]
    ) -> Candidate | None:
        return min(
            candidates,
            key=lambda agent: (agent.routers, agent.host),
            default=None,
        )


class FewestRoutersInZone:
    def choose(
        self, candidates: Sequence[Candidate], zones: Collection[str]
    ) -> Candidate | None:
        if zones:
            candidates = [c for c in candidates if c.zones & set(zones)]
        return FewestRouters().choose(candidates, zones)
