"""What one connection with 1,020 subnet pairs costs its agent."""

from collections.abc import Sequence
import itertools
import time

from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.benchmarks.fleet import Figures
from tools.lab import cloud
from tools.lab import farend
from tools.lab import sites

_LOCAL = [f"10.64.{number}.0/24" for number in range(4)]
_PEER = [f"10.9.{number}.0/24" for number in range(255)]
# With this DPD, the agent makes a pass at least every second.
_EAGER_DPD = {"action": "hold", "interval": 1, "timeout": 60}
_QUIET_SECONDS = 20
_ADD_ADDRESSES = 'for each; do ip address add "${each%0/24}1" dev lo; done'


def load_and_poll(on: cloud.Cloud, runs: int) -> Figures:
    agent = on.chassis[0].agent
    far = farend.FarEnd(on, [])
    # ESP in user space needs an address in each subnet.
    far.node.shell(_ADD_ADDRESSES, *_PEER)
    fields = _connection_fields(on, far)
    layouts: dict[str, Sequence[tuple[str, str]]] = {
        "one SA": [(",".join(_PEER), ",".join(_LOCAL))],
        "an SA each": list(itertools.product(_PEER, _LOCAL)),
    }
    for layout, children in layouts.items():
        rig.load(far, "%any", children)
        for _ in range(runs):
            before = usage.until_quiet(agent)
            id_ = on.api.create(rig.CONNECTIONS, **fields)["id"]
            _wait_for_sas(far, len(children))
            cpu = usage.until_quiet(agent, window=1).cpu - before.cpu
            yield f"1,020 pairs, {layout}: loading, CPU-s", cpu
            _delete(on, far, id_)
        id_ = on.api.create(rig.CONNECTIONS, dpd=_EAGER_DPD, **fields)["id"]
        _wait_for_sas(far, len(children))
        time.sleep(5)
        for _ in range(runs):
            before = usage.of(agent)
            time.sleep(_QUIET_SECONDS)
            cpu = (usage.of(agent).cpu - before.cpu) / _QUIET_SECONDS
            yield f"1,020 pairs, {layout}: a quiet pass, CPU-ms", cpu * 1000
        _delete(on, far, id_)


def _connection_fields(on: cloud.Cloud, far: farend.FarEnd) -> dict[str, str]:
    site, create = sites.build(on, "bench", _LOCAL), on.api.create
    subnets = [subnet["id"] for subnet in site.subnets]
    rows = {
        "vpnservice_id": create(rig.SERVICES, router_id=site.router["id"]),
        "ikepolicy_id": create(
            "vpn/ikepolicies", ike_version="v2", **rig.PROPOSAL
        ),
        "ipsecpolicy_id": create("vpn/ipsecpolicies", **rig.PROPOSAL),
        "local_ep_group_id": create(
            rig.GROUPS, type="subnet", endpoints=subnets
        ),
        "peer_ep_group_id": create(rig.GROUPS, type="cidr", endpoints=_PEER),
    }
    return {name: row["id"] for name, row in rows.items()} | {
        "peer_address": far.address,
        "peer_id": far.address,
        "psk": rig.KEY,
    }


def _wait_for_sas(far: farend.FarEnd, count: int) -> None:
    rig.seconds_until(
        lambda: len(far.child_sas()) >= count, f"{count} SAs", interval=1
    )


def _delete(on: cloud.Cloud, far: farend.FarEnd, connection_id: str) -> None:
    on.api.delete(rig.CONNECTIONS, connection_id)
    rig.seconds_until(lambda: not far.ike_sas(), "the SAs to go", interval=1)
