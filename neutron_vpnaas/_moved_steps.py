"""Rows that extend or replace those of the same tables in `_moved`."""

MODULES: dict[str, str] = {}
NAMES: dict[str, dict[str, str]] = {
    "agent.l3.namespace": {"RouterSite": "_released_steps:RouterSite"},
    "agent.ovn.namespace": {"TransitSite": "_released_steps:TransitSite"},
    "agent.protocols": {"Site": "agent._site:Site"},
    "privileged.leak_filter": {
        old: f"privileged.leak_filter:{new}"
        for old, new in (
            ("lower", "remove"),
            ("raise_on_distributed_router", "write_on_distributed_router"),
            ("raise_on_router", "write_on_gateway"),
            ("raise_on_transit", "write_on_transit"),
        )
    },
}
MEMBERS: dict[str, dict[str, dict[str, str]]] = {}
