"""The CPU that the agents' two calls cost the server."""

from collections.abc import Iterator
from collections.abc import Sequence

from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.lab import broker
from tools.lab import errors
from tools.lab import venvs

_METHODS = ("get_vpn_services_on_host", "update_status")


def calls(
    on: rig.Rig, counts: Sequence[int], runs: int
) -> Iterator[tuple[str, float]]:
    """This ends the cloud's agent, which would try to run the copies."""
    cloud, host = on.cloud, on.host()
    host.agent.kill()
    # Its timers would mark the copies as down.
    cloud.servers["periodic"].kill()
    script = f"{venvs.SOURCE}/tools/lab/guest/agent_calls.py"
    argv = ("python3", "-PWignore", script, broker.TRANSPORT_URL, host.name)
    with cloud.controller.spawn(*argv) as agent:

        def call(method: str) -> int:
            assert agent.stdout
            print(method, file=agent.stdin, flush=True)
            return int(agent.stdout.readline())

        real = call(_METHODS[0])
        for count in counts:
            _multiply(on, count - real)
            # The first of each also loads code and fills caches.
            if [call(method) for method in _METHODS] != [count] * 2:
                raise errors.LabError(f"The server has not {count} services")
            for method in _METHODS * runs:
                before, active = _cpu(on), _active(on)
                call(method)
                cpu = _cpu(on) - before
                changed = abs(_active(on) - active)
                if method == "update_status" and changed != count:
                    raise errors.LabError(f"Only {changed} statuses changed")
                yield f"{method}, {count:,} services, CPU-s", cpu


def _cpu(on: rig.Rig) -> float:
    """Upstream also answers agents in its API workers."""
    return sum(usage.of(on.cloud.servers[n]).cpu for n in ("api", "rpc"))


def _active(on: rig.Rig) -> int:
    query = "SELECT id FROM ipsec_site_connections WHERE status = 'ACTIVE'"
    return len(on.cloud.database.sql(query))


def _multiply(on: rig.Rig, copies: int) -> None:
    """Each copy has a connection and two policies of its own."""
    service, connection = on.service_id, on.connection_id
    shown = on.api.show(rig.CONNECTIONS, connection)
    links = ("vpnservice_id", "ikepolicy_id", "ipsecpolicy_id")
    for table, key, row_id, *linked in (
        ("vpnservices", "id", service),
        ("providerresourceassociations", "resource_id", service),
        ("ikepolicies", "id", shown["ikepolicy_id"]),
        ("ipsecpolicies", "id", shown["ipsecpolicy_id"]),
        ("ipsec_site_connections", "id", connection, *links),
        ("ipsecpeercidrs", "ipsec_site_connection_id", connection),
    ):
        on.cloud.database.copy_rows(table, key, row_id, copies, *linked)
