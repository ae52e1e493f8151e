"""Putting hosts that do not exist, and their routers, into the databases."""

import json
import time

from tools.benchmarks import copies
from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.lab import cloud
from tools.lab import errors
from tools.lab import ovn
from tools.lab import waiting

_CHASSIS_IN_A_TRANSACTION = 100
# OVN does not get the copies, and the worker would create all their ports.
_MAINTENANCE = """
import runpy, shutil, neutron
from neutron_vpnaas.server.ovn.gateway import _lost_ports
assert _lost_ports._lacks
_lost_ports._lacks = lambda table, name: False
program = shutil.which("neutron-ovn-maintenance-worker")
runpy.run_path(program, run_name="__main__")
"""


def add(on: rig.Rig, hosts: int, routers_each: int) -> None:
    """This ends the real router's chassis, and deletes its connection."""
    real = on.host()
    agent = real.name, on.cloud.agent_id(real)
    # Its ovn-controller would make a tunnel to each of the others.
    real.node.crash()
    if on.cloud.spec.profile == "ovn":
        _add_chassis(on.cloud, hosts)
    else:
        _add_l3_agents(on.cloud, hosts)
    waiting.say(f"  Copying the router {hosts * routers_each:,} times")
    copies.spread(on, agent, hosts, routers_each)
    on.api.delete(rig.CONNECTIONS, on.connection_id)


def _add_l3_agents(on: cloud.Cloud, hosts: int) -> None:
    rows = (
        f"('{copies.agent_id(n)}', '{copies.host_name(n)}', 'L3 agent',"
        " '', '', NOW(), NOW(), UTC_TIMESTAMP(), '{}')"
        for n in range(1, hosts + 1)
    )
    on.database.sql(
        "INSERT INTO agents (id, host, agent_type, `binary`, topic,"
        " created_at, started_at, heartbeat_timestamp, configurations)"
        f" VALUES {', '.join(rows)}"
    )


def _add_chassis(on: cloud.Cloud, hosts: int) -> None:
    """Neutron goes over all routers at each new chassis, and when it starts.

    So it is stopped meanwhile, and has settled before the copies are made.
    """
    api, worker = on.servers["api"], on.servers["maintenance"]
    waiting.together(api.kill, worker.kill)
    for start in range(1, hosts + 1, _CHASSIS_IN_A_TRANSACTION):
        numbers = range(start, hosts + 1)[:_CHASSIS_IN_A_TRANSACTION]
        inserts = [each for n in numbers for each in _chassis_rows(n)]
        transaction = json.dumps(["OVN_Southbound", *inserts])
        argv = "ovsdb-client", "transact", ovn.SOUTHBOUND, transaction
        if '"error"' in (reply := on.controller.run(*argv).stdout):
            raise errors.LabError(reply[-500:])
    worker.argv[:1] = "python3", "-c", _MAINTENANCE
    worker.delete_log()
    waiting.together(api.start, worker.start)
    rig.seconds_until(
        lambda: "finished the post initialization" in worker.log(),
        "the maintenance worker",
        interval=0.5,
    )
    usage.until_quiet(worker, window=1)


def _chassis_rows(number: int) -> list[dict[str, object]]:
    name, agent = copies.host_name(number), copies.agent_id(number)
    address = f"198.18.{number // 256}.{number % 256}"
    rows: dict[str, dict[str, object]] = {
        "Encap": {"type": "geneve", "ip": address, "chassis_name": name},
        "Chassis": {
            "name": name,
            "hostname": name,
            "encaps": ["named-uuid", f"Encap{number}"],
        },
        "Chassis_Private": {
            "name": name,
            "chassis": ["named-uuid", f"Chassis{number}"],
            "nb_cfg_timestamp": time.time_ns() // 1_000_000,
            "external_ids": ["map", [["neutron:ovn-vpnagent-id", agent]]],
        },
    }
    return [
        {"op": "insert", "table": t, "uuid-name": f"{t}{number}", "row": row}
        for t, row in rows.items()
    ]
