"""The security group rules that let a connection's peer CIDRs in.

Neutron stores equal rules only once, so connections have to share them.
"""

import ipaddress

from neutron_vpnaas_client import _rest
from neutron_vpnaas_client._connect.plan import MARK
from neutron_vpnaas_client._connect.plan import Plan
from neutron_vpnaas_client._rest import Resource

PATH = "security-group-rules"


def add(cloud: _rest.Client, plan: Plan) -> None:
    for group_id in plan.security_group_ids:
        for cidr in plan.peer_cidrs:
            fields = {
                "security_group_id": group_id,
                "direction": "ingress",
                "ethertype": f"IPv{ipaddress.ip_network(cidr).version}",
                "remote_ip_prefix": cidr,
                "description": MARK,
                "project_id": plan.project_id,
            }
            try:
                cloud.create(PATH, fields)
            except _rest.Refused as error:
                if error.type != "SecurityGroupRuleExists":
                    raise


def marked(cloud: _rest.Client, project_id: str) -> list[Resource]:
    if not cloud.has("security-group"):
        return []
    return [
        rule
        for rule in cloud.list(PATH, project_id=project_id)
        if (rule["description"] or "").startswith(MARK)
    ]


def spare_without(cloud: _rest.Client, connection: Resource) -> list[Resource]:
    """Give the marked rules that none of the project's others needs."""
    project_id = connection["project_id"]
    if not (found := marked(cloud, project_id)):
        return []
    groups = {row["id"]: row["endpoints"] for row in cloud.list(_rest.GROUPS)}
    needed = [
        ipaddress.ip_network(cidr.strip(), strict=False)
        for row in cloud.list(_rest.CONNECTIONS, project_id=project_id)
        if row["id"] != connection["id"]
        for cidr in groups.get(row["peer_ep_group_id"]) or row["peer_cidrs"]
    ]
    return [
        rule
        for rule in found
        if not any(
            map(
                ipaddress.ip_network(rule["remote_ip_prefix"]).overlaps, needed
            )
        )
    ]
