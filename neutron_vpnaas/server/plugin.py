"""The service plugin: the methods that Neutron looks for by name."""

import gc
import sys
from typing import Any

from neutron_lib import rpc as neutron_rpc
from neutron_lib.context import Context
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.services import base
from oslo_config import cfg
from oslo_log import log

from neutron_vpnaas import _neutron_release
from neutron_vpnaas import constants
from neutron_vpnaas.conf import server as options
from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db.resources import CERTIFICATE
from neutron_vpnaas.db.resources import CONNECTION
from neutron_vpnaas.db.resources import GROUP
from neutron_vpnaas.db.resources import IKE_POLICY
from neutron_vpnaas.db.resources import IPSEC_POLICY
from neutron_vpnaas.db.resources import SERVICE
from neutron_vpnaas.extensions.schema import key_redaction
from neutron_vpnaas.server import _settings
from neutron_vpnaas.server import guards
from neutron_vpnaas.server import housekeeping
from neutron_vpnaas.server import providers
from neutron_vpnaas.server import rpc
from neutron_vpnaas.server.diagnostics import actions
from neutron_vpnaas.server.monitoring import _queries
from neutron_vpnaas.server.resources import _certificates
from neutron_vpnaas.server.resources import connections
from neutron_vpnaas.server.resources import groups
from neutron_vpnaas.server.resources import policies
from neutron_vpnaas.server.resources import reading
from neutron_vpnaas.server.resources import services
from neutron_vpnaas.server.resources.views import View

LOG = log.getLogger(__name__)

_OBJECTS_PER_COLLECTION = 50_000


class VpnPlugin(base.ServicePluginBase):
    plugin_name = "vpnaas"
    path_prefix = "/vpn"
    supported_extension_aliases = [  # noqa: RUF012
        "vpnaas",
        "vpn-endpoint-groups",
        "vpn-flavors",
        "vpn-aes-ctr",
        "vpn-aes-ccm-gcm",
        "vpn-diagnostics",
        "vpn-generations",
        "vpn-no-sha1-3des",
        "vpn-no-pfs",
        "vpn-key-ids",
        "vpn-dynamic-peers",
        "vpn-live-edits",
        "vpn-additional-proposals",
        "vpn-key-rotation",
        "vpn-route-based",
        "vpn-certificates",
        "vpn-post-quantum",
        "vpn-statistics",
        "vpn-history",
        "vpn-timestamps",
        "vpn-connection-filters",
        "service-type",
    ]

    def __init__(self) -> None:
        if why := _neutron_release.refusal():
            raise RuntimeError(why)
        options.register(cfg.CONF)
        try:
            _secrets.check_options()
        except ValueError as error:
            raise SystemExit(f"VPN: {error}") from None
        # Neutron wants these under the name of the most derived class.
        for feature in ("pagination", "sorting"):
            name = f"_{type(self).__name__}__native_{feature}_support"
            setattr(self, name, True)
        self._providers = providers.Providers(self)
        self._providers.check_stored()
        self._services = services.Services(self._providers)
        self._connections = connections.Connections(self._providers)
        self.diagnostics = actions.Diagnostics(self._providers)
        self.monitoring = _queries
        guards.subscribe()
        key_redaction.subscribe()
        housekeeping.follow_ports(self._providers)
        self._add_timer(housekeeping.chores(self._providers))
        self._add_timer(housekeeping.peer_name_check(self._providers))
        self._watch_agents()
        self._add_timer(housekeeping.status_notifications())
        if getattr(cfg.CONF, "rpc_workers", None) == 0:
            LOG.warning("With rpc_workers = 0 no VPN agent gets an answer")
        # Neutron's other processes have names of their own.
        if "uwsgi" in sys.modules and (harm := _settings.shared_reply_queue()):
            LOG.warning(harm)

    @property
    def configured_providers(self) -> providers.Providers:
        return self._providers

    def get_plugin_type(self) -> str:
        return plugin_constants.VPN

    def get_plugin_description(self) -> str:
        return "Site-to-site IPsec VPNs"

    def start_rpc_listeners(self) -> list[Any]:
        # A large call would otherwise make the garbage collector go over all
        # that Neutron has loaded, which costs as much as the call itself.
        gc.freeze()
        # It would also go over the call's own rows again and again.
        gc.set_threshold(max(gc.get_threshold()[0], _OBJECTS_PER_COLLECTION))
        connection = neutron_rpc.Connection()
        connection.create_consumer(constants.SERVER_TOPIC, self._endpoints())
        return list(connection.consume_in_threads())

    def _endpoints(self) -> list[object]:
        return [rpc.Endpoint(self._providers)]

    def _watch_agents(self) -> None:
        self._add_timer(housekeeping.l3_agent_check(self._providers))

    def _add_timer(self, timer: object) -> None:
        self.add_worker(timer)  # type: ignore[no-untyped-call]

    get_vpnservice = reading.show(SERVICE)
    get_vpnservices = reading.listing(SERVICE)
    get_vpnservices_count = reading.count(SERVICE)

    def create_vpnservice(self, context: Context, vpnservice: View) -> View:
        return self._services.create(context, vpnservice[SERVICE.name])

    def update_vpnservice(
        self, context: Context, row_id: str, vpnservice: View
    ) -> View:
        return self._services.update(context, row_id, vpnservice[SERVICE.name])

    def delete_vpnservice(self, context: Context, row_id: str) -> None:
        self._services.delete(context, row_id)

    get_ikepolicy = reading.show(IKE_POLICY)
    get_ikepolicies = reading.listing(IKE_POLICY)
    get_ikepolicies_count = reading.count(IKE_POLICY)

    def create_ikepolicy(self, context: Context, ikepolicy: View) -> View:
        body = ikepolicy[IKE_POLICY.name]
        return policies.create(context, IKE_POLICY, body)

    def update_ikepolicy(
        self, context: Context, row_id: str, ikepolicy: View
    ) -> View:
        body = ikepolicy[IKE_POLICY.name]
        return policies.update(context, IKE_POLICY, row_id, body)

    def delete_ikepolicy(self, context: Context, row_id: str) -> None:
        policies.delete(context, IKE_POLICY, row_id)

    get_ipsecpolicy = reading.show(IPSEC_POLICY)
    get_ipsecpolicies = reading.listing(IPSEC_POLICY)
    get_ipsecpolicies_count = reading.count(IPSEC_POLICY)

    def create_ipsecpolicy(self, context: Context, ipsecpolicy: View) -> View:
        body = ipsecpolicy[IPSEC_POLICY.name]
        return policies.create(context, IPSEC_POLICY, body)

    def update_ipsecpolicy(
        self, context: Context, row_id: str, ipsecpolicy: View
    ) -> View:
        body = ipsecpolicy[IPSEC_POLICY.name]
        return policies.update(context, IPSEC_POLICY, row_id, body)

    def delete_ipsecpolicy(self, context: Context, row_id: str) -> None:
        policies.delete(context, IPSEC_POLICY, row_id)

    get_endpoint_group = reading.show(GROUP)
    get_endpoint_groups = reading.listing(GROUP)
    get_endpoint_groups_count = reading.count(GROUP)

    def create_endpoint_group(
        self, context: Context, endpoint_group: View
    ) -> View:
        return groups.create(context, endpoint_group[GROUP.name])

    def update_endpoint_group(
        self, context: Context, row_id: str, endpoint_group: View
    ) -> View:
        return groups.update(context, row_id, endpoint_group[GROUP.name])

    def delete_endpoint_group(self, context: Context, row_id: str) -> None:
        groups.delete(context, row_id)

    get_certificate = reading.show(CERTIFICATE)
    get_certificates = reading.listing(CERTIFICATE)
    get_certificates_count = reading.count(CERTIFICATE)

    def create_certificate(self, context: Context, certificate: View) -> View:
        return _certificates.create(context, certificate[CERTIFICATE.name])

    def update_certificate(
        self, context: Context, row_id: str, certificate: View
    ) -> View:
        body = certificate[CERTIFICATE.name]
        return _certificates.update(context, row_id, body)

    def delete_certificate(self, context: Context, row_id: str) -> None:
        _certificates.delete(context, row_id)

    get_ipsec_site_connection = reading.show(CONNECTION)
    get_ipsec_site_connections = reading.listing(CONNECTION)
    get_ipsec_site_connections_count = reading.count(CONNECTION)

    def create_ipsec_site_connection(
        self, context: Context, ipsec_site_connection: View
    ) -> View:
        body = ipsec_site_connection[CONNECTION.name]
        return self._connections.create(context, body)

    def update_ipsec_site_connection(
        self, context: Context, row_id: str, ipsec_site_connection: View
    ) -> View:
        body = ipsec_site_connection[CONNECTION.name]
        return self._connections.update(context, row_id, body)

    def delete_ipsec_site_connection(
        self, context: Context, row_id: str
    ) -> None:
        self._connections.delete(context, row_id)

    def rotate_key(
        self,
        context: Context,
        row_id: str,
        key: str,
        grace_period: int,
        tunnel: int | None = None,
    ) -> View:
        return self._connections.rotate_key(
            context, row_id, key, grace_period, tunnel
        )
