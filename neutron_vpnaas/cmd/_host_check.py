"""The neutron-vpn-host-check command.

It makes the check that an agent makes at start, and may run beside any agent.
"""

import os
import pathlib
import sys

from neutron.common import config
from neutron.conf.agent import common as neutron_agent_options
from oslo_config import cfg

from neutron_vpnaas.agent import _startup
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _manager
from neutron_vpnaas.conf import agent as options

_PROFILE = cfg.StrOpt(
    "profile",
    positional=True,
    choices=("l3", "ovn"),
    help="The kind of agent whose configuration files are given.",
)


def main() -> int:
    conf = cfg.CONF
    conf.register_cli_opt(_PROFILE)
    config.register_common_config_options()
    neutron_agent_options.register_root_helper(conf)
    try:
        conf(sys.argv[1:], project="neutron")
        print(f"Tunnels run on {_check(conf)}.")
    except (protocols.Failure, cfg.Error) as error:
        print(f"No tunnel can run: {error}", file=sys.stderr)
        return 1
    return 0


def _check(conf: cfg.ConfigOpts) -> str:
    if conf.profile == "ovn":
        options.register_ovn_options(conf)
    else:
        options.register_l3_options(conf)
    _startup.require_supported_neutron()
    _require_agents_user(pathlib.Path(conf.ipsec.config_base_dir).absolute())
    neutron_agent_options.setup_privsep()
    conf.set_override("trial_tunnel", True, "ipsec")
    daemon = _startup.make_daemon(conf, conf.profile.upper())
    if not isinstance(daemon, _manager.Manager):
        raise protocols.Failure("this command knows only the packaged drivers")
    return daemon.require_usable()


def _require_agents_user(base: pathlib.Path) -> None:
    """As root, the check would pass too easily and leave files of root's."""
    folder = next(each for each in (base, *base.parents) if each.exists())
    if os.geteuid() == 0 and folder.stat().st_uid != 0:
        raise protocols.Failure(
            f"run this command as {folder.owner()}, who owns {folder}"
        )
