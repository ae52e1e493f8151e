"""The traffic and the uptime of connections."""

from typing import Any
from urllib import parse

from neutron.api import api_common
from neutron.api import extensions
from neutron.api import wsgi
from neutron.api.v2 import resource
from neutron_lib.api import faults
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
import webob.exc

from neutron_vpnaas.extensions.schema import _descriptor

_COLLECTION = "connection_statistics"
_FILTERS = ("id", "project_id", "vpnservice_id")


class Vpn_statistics(_descriptor.Descriptor):
    title = "VPN Statistics"
    alias = "vpn-statistics"
    description = "Counters of each connection that only grow"
    updated = "2026-12-31T22:00:00-00:00"
    required = ("vpnaas", "vpn-diagnostics")

    @classmethod
    def get_resources(cls) -> list[Any]:
        return [
            extensions.ResourceExtension(
                "connection-statistics",
                resource.Resource(_Controller(), faults.FAULT_MAP),
                path_prefix="/vpn",
            )
        ]


class _Controller(wsgi.Controller):
    def index(self, request: Any) -> dict[str, Any]:
        query = request.GET.dict_of_lists()
        for name, values in query.items():
            if name not in (*_FILTERS, "limit", "marker"):
                raise webob.exc.HTTPBadRequest(
                    f"{name!r} is not one of limit, marker, "
                    f"{', '.join(_FILTERS)}"
                )
            # MySQL fails on comparing with text outside its character set.
            if not all(map(str.isascii, values)):
                raise webob.exc.HTTPBadRequest(f"{name} must be ASCII")
        limit, _ = api_common.get_limit_and_marker(request)
        plugin = directory.get_plugin(plugin_constants.VPN)
        page, marker = plugin.monitoring.all_statistics(
            request.context,
            {name: query[name] for name in _FILTERS if name in query},
            limit,
            request.GET.get("marker", ""),
        )
        reply = {_COLLECTION: page}
        if marker:
            text = parse.urlencode(query | {"marker": marker}, doseq=True)
            url = api_common.prepare_url(api_common.get_path_url(request))
            links = [{"rel": "next", "href": f"{url}?{text}"}]
            reply[f"{_COLLECTION}_links"] = links
        return reply
