"""Rows that extend or replace those of the same tables in `_moved`."""

_VICI = "agent.daemons.strongswan.vici"

MODULES: dict[str, str] = {}
NAMES: dict[str, dict[str, str]] = {
    "agent.daemons.conf_daemon": {
        "ConfDaemon": "_released_daemons:ConfDaemon"
    },
    "agent.daemons.strongswan": {
        "LOG": f"{_VICI}._control:LOG",
        "StrongSwan": "_released_daemons:StrongSwan",
    },
    "agent.daemons.strongswan_config": {
        "Plan": "_released_daemons:Plan",
        "plan": "_released_daemons:plan",
    },
    "agent.daemons.strongswan_dialler": {
        "Dialler": "_released_daemons:Dialler"
    },
    "agent.daemons.strongswan_dpd": {"Probes": "_released_daemons:Probes"},
}
MEMBERS: dict[str, dict[str, dict[str, str]]] = {
    f"{_VICI}.strongswan_config": {"Plan": {"tunnels": "rendered"}},
}
