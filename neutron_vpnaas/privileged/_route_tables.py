"""The numbered routing tables, in the namespace of the calling thread."""

import collections
import json

from neutron_vpnaas import constants
from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import namespaces

# By table and by destination, each route's device, if it has just one.
Tables = dict[int, dict[_flows.Network, str | None]]


def listed(ip_version: int) -> Tables:
    # Listing one table fails if it has never had a route, so all are listed.
    listing = namespaces.run(
        "ip", f"-{ip_version}", "-json", "route", "show", "table", "all"
    )
    anywhere = constants.ANYWHERE[ip_version]
    tables: Tables = collections.defaultdict(dict)
    for each in json.loads(listing):
        if each.get("table", "").isdigit():
            cidr = _flows.network(each["dst"].replace("default", anywhere))
            tables[int(each["table"])][cidr] = each.get("dev")
    return tables
