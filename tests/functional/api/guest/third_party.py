"""Another project's code, using the documented extension points."""

import json

from neutron_lib import exceptions
from neutron_lib.api import attributes
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.db import resource_extend
from neutron_lib.services import base

from neutron_vpnaas.services.vpn.service_drivers import ipsec

RESOURCES = (
    "vpnservice",
    "ikepolicy",
    "ipsecpolicy",
    "endpoint_group",
    "ipsec_site_connection",
)


class SecondProvider(ipsec.IPsecVPNDriver):
    pass


class Vetoed(exceptions.Conflict):
    message = "Another plugin objects"


class Plugin(base.ServicePluginBase):
    """Adds a field, vetoes the description "veto", and logs "watched"."""

    def __init__(self):
        attributes.RESOURCES.setdefault("vpnservices", {})["shouted_name"] = {
            "allow_post": False,
            "allow_put": False,
            "is_visible": True,
        }
        resource_extend.register_funcs("vpnservices", [_shout])
        for resource in RESOURCES:
            for verb in ("CREATE", "UPDATE", "DELETE"):
                for phase in ("PRECOMMIT", "AFTER"):
                    event = getattr(events, f"{phase}_{verb}")
                    registry.subscribe(_observe, resource, event)

    def get_plugin_type(self):
        return "third-party"

    def get_plugin_description(self):
        return __doc__


def _shout(view, row):
    view["shouted_name"] = (row.name or "").upper()


def _observe(resource, event, trigger, payload):
    description = payload.latest_state["description"]
    if description == "veto":
        raise Vetoed()
    if description == "watched":
        names = [state["name"] for state in payload.states]
        with open("/run/vpn-events", "a") as log:
            print(json.dumps([resource, event, names]), file=log)
