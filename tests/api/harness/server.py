"""Neutron's API server with the VPN plugin, in this process.

Neutron keeps its state in globals, so a process holds one server at a time.
"""

import atexit
import dataclasses
import functools
import gc
import json
import pathlib
import tempfile
from unittest import mock

from neutron import auth
from neutron import manager
from neutron import policy
from neutron.api import extensions
from neutron.common import config
from neutron.conf.plugins.ml2 import config as ml2_options
from neutron.conf.services import provider_configuration as provider_options
from neutron.db import servicetype_db
from neutron.pecan_wsgi import app
from neutron.plugins.ml2 import plugin as ml2_plugin
from neutron.quota import resource_registry
from neutron_lib import rpc
from neutron_lib.callbacks import registry
from neutron_lib.db import api as db_api
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_messaging import transport
import webob

from tests.api.harness import broker
from tests.api.harness import database
from tools.lab import rest

_NEUTRON_CONF = """
[DEFAULT]
core_plugin = ml2
state_path = {folder}
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
dhcp_agent_notification = false
[database]
connection = sqlite:///{folder}/neutron.db
[ml2]
type_drivers = local,vxlan
project_network_types = vxlan
extension_drivers = port_security
[ml2_type_vxlan]
vni_ranges = 1:50
[ovn]
localnet_learn_fdb = true
[oslo_messaging_notifications]
driver = messagingv2
[oslo_policy]
policy_file = {folder}/policy.yaml
"""


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options that Neutron reads only when it starts."""

    plugin: str
    providers: tuple[str, ...]


class Server:
    def __init__(self):
        folder = tempfile.TemporaryDirectory(prefix="vpnaas-api-")
        atexit.register(folder.cleanup)
        self._folder = pathlib.Path(folder.name)
        self._configure()
        self.broker = broker.Broker(cfg.CONF)
        rpc.TRANSPORT = transport.RPCTransport(self.broker)
        rpc.NOTIFICATION_TRANSPORT = transport.NotificationTransport(
            self.broker
        )
        self.database = database.Database(self._folder / "neutron.db")
        self.settings = self.plugin = self.app = None
        self._timers_have_run = False

    def _configure(self):
        config.register_common_config_options()
        ml2_options.register_ml2_plugin_opts()
        provider_options.register_service_provider_opts()
        path = self._folder / "neutron.conf"
        path.write_text(_NEUTRON_CONF.format(folder=self._folder))
        cfg.CONF([], default_config_files=[str(path)], default_config_dirs=[])
        # An agent that has missed a heartbeat is then dead without a wait.
        # The options themselves refuse values below 1.
        vars(cfg.CONF).update(agent_down_time=0, rpc_response_timeout=0)
        # No mechanism driver is loaded, so further tries would fail too.
        ml2_plugin.MAX_BIND_TRIES = 1
        self.set_policy({})

    def start(self, settings):
        """Start anew, on the database as it is."""
        self._stop()
        cfg.CONF.set_override("service_plugins", ["router", settings.plugin])
        cfg.CONF.set_override(
            "service_provider", list(settings.providers), "service_providers"
        )
        routes = extensions.plugin_aware_extension_middleware_factory({})
        self.app = auth.NeutronKeystoneContext(routes(app.v2_factory({})))
        self.plugin = directory.get_plugin(plugin_constants.VPN)
        # Neutron would spend long on scheduling routers that tests bind.
        routers = directory.get_plugin(plugin_constants.L3)
        routers._l3_rpc_notifier = mock.Mock()
        with mock.patch.object(
            rpc.Connection, "consume_in_threads", lambda self: self.servers
        ):
            self.broker.servers = self.plugin.start_rpc_listeners()
        self.settings = settings
        # Going over all that Neutron has loaded would slow every test down.
        gc.freeze()

    def _stop(self):
        self.settings = None
        registry.clear()
        db_api.sqla_remove_all()
        resource_registry.unregister_all_resources()
        manager.NeutronManager.clear_instance()
        directory._PLUGIN_DIRECTORY = None
        extensions.PluginAwareExtensionManager._instance = None
        servicetype_db.ServiceTypeManager._instance = None

    def set_policy(self, rules):
        (self._folder / "policy.yaml").write_text(json.dumps(rules))
        policy.reset()

    def run_timers(self):
        """Run the job of each of the plugin's periodic workers once."""
        for worker in self.plugin.get_workers():
            worker._check_func()
        self._timers_have_run = True

    def run_timer(self, title):
        (worker,) = (w for w in self.plugin.get_workers() if w.desc == title)
        worker._check_func()

    def reset_timers(self):
        """Have the timers forget the dead agents and names of another test."""
        if self._timers_have_run:
            self.run_timers()
        self._timers_have_run = False


@functools.cache
def shared():
    return Server()


@dataclasses.dataclass(frozen=True)
class Client(rest.Client):
    """The lab's client, with a call to the WSGI app in place of a socket."""

    socket_path: None = None

    def as_project(self, project, roles=("member", "reader")):
        return Client(project=project, roles=roles)

    def request(self, method, path, body=None):
        request = webob.Request.blank(
            f"/{path}",
            base_url="http://localhost/v2.0",
            method=method,
            content_type="application/json",
            headers={
                "X-User-Id": f"user-of-{self.project}",
                "X-Project-Id": self.project,
                "X-Roles": ",".join(self.roles),
            },
        )
        if body is not None:
            request.body = json.dumps(body).encode()
        reply = request.get_response(shared().app)
        try:
            return rest.Response(reply.status_code, json.loads(reply.body))
        except ValueError:
            return rest.Response(reply.status_code, reply.body.decode())
