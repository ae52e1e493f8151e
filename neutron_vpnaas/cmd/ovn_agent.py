"""The neutron-ovn-vpn-agent command."""

import logging
import sys

# Importing neutron selects native threads, so it comes before any library
# that would select eventlet.
from neutron.common import config
from neutron.conf.agent import common as neutron_agent_options
from neutron.conf.plugins.ml2.drivers.ovn import ovn_conf
from oslo_config import cfg
from oslo_service import service
from ovsdbapp.backend.ovs_idl import vlog

from neutron_vpnaas.agent import _startup
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.ovn import service as ovn_service
from neutron_vpnaas.conf import agent as options

LOG = logging.getLogger(__name__)


def main() -> int:
    conf = cfg.CONF
    config.register_common_config_options()
    ovn_conf.register_opts()
    neutron_agent_options.register_root_helper(conf)
    neutron_agent_options.register_interface_opts(conf)
    options.register_ovn_options(conf)
    config.init(sys.argv[1:])
    config.setup_logging()
    config.setup_gmr()
    vlog.use_python_logger(max_level=ovn_conf.get_ovn_ovsdb_log_level())
    neutron_agent_options.setup_privsep()
    try:
        _startup.require_supported_neutron()
        daemon = _startup.make_daemon(conf, "OVN")
        agent = ovn_service.OvnVpnAgent(conf, daemon)
    except (protocols.Failure, cfg.Error) as error:
        LOG.critical("Cannot start: %s", error)
        return 1
    # The agent is not forked, so it keeps the process name that health checks
    # look for.
    launcher = service.launch(
        conf, agent, restart_method="mutate", no_fork=True
    )
    return int(launcher.wait())
