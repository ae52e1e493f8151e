"""Rows that extend or replace those of the same tables in `_moved`."""

MODULES: dict[str, str] = {}
NAMES: dict[str, dict[str, str]] = {
    "agent.l3.namespace": {"RouterSite": "_released_steps:RouterSite"},
    "agent.ovn.namespace": {"TransitSite": "_released_steps:TransitSite"},
    "agent.protocols": {"Site": "agent._site:Site"},
}
MEMBERS: dict[str, dict[str, dict[str, str]]] = {}
