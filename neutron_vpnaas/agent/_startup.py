"""What both agents do before they take any work."""

import resource

from oslo_config import cfg

from neutron_vpnaas import _neutron_release
from neutron_vpnaas.agent import drivers
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _manager

# Some daemons close every possible descriptor when they start, so the limit
# that they inherit should not be huge.
_OPEN_FILES = 65536


def require_supported_neutron() -> None:
    if why := _neutron_release.refusal():
        raise protocols.Failure(why)


def make_daemon(conf: cfg.ConfigOpts, profile: str) -> protocols.Daemon:
    allow_more_open_files()
    driver = drivers.load(conf.vpnagent.vpn_device_driver, profile)
    daemon = driver.make_daemon(conf)
    if conf.ipsec.trial_tunnel and isinstance(daemon, _manager.Manager):
        daemon.add_trial()
    return daemon


def allow_more_open_files() -> None:
    """Each router takes a socket, and systemd's default is 1,024 in all."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, min(hard, _OPEN_FILES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
