"""Makes the manager with the backend that the options ask for."""

from collections.abc import Iterable
import logging

from oslo_config import cfg

from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _manager
from neutron_vpnaas.agent.daemons.files import _control as files
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.agent.daemons.libreswan import backend as libreswan
from neutron_vpnaas.agent.daemons.strongswan.stroke import starter
from neutron_vpnaas.privileged import programs

LOG = logging.getLogger(__name__)

_CONF_TEMPLATES = ("ipsec_config_template", "ipsec_secret_template")


def make_strongswan(conf: cfg.ConfigOpts) -> protocols.Daemon:
    custom = [
        name
        for name in _CONF_TEMPLATES
        if templating.is_custom(conf.strongswan[name])
    ]
    interface = conf.strongswan.interface
    if interface == "auto":
        interface, why = _best_interface(custom)
        LOG.info("Driving strongSwan through %s: %s", interface, why)
    if interface == "stroke":
        return _manager.Manager(conf, files.Backend(starter.Starter(conf)))
    _say_unused("strongswan", custom, "interface = vici reads no such file")
    with _failures.needing_package("vici"):
        from neutron_vpnaas.agent.daemons.strongswan.vici import _vici_backend
    return _manager.Manager(conf, _vici_backend.Backend(conf))


def make_libreswan(conf: cfg.ConfigOpts) -> protocols.Daemon:
    if conf.strongswan.esp != "kernel":
        raise protocols.Failure("Libreswan needs [strongswan] esp = kernel")
    _say_unused(
        "pluto",
        [name for name, value in conf.pluto.items() if value is not None],
        "a change no longer restarts pluto",
    )
    return _manager.Manager(conf, files.Backend(libreswan.Libreswan(conf)))


def _best_interface(custom_templates: list[str]) -> tuple[str, str]:
    if custom_templates:
        return "stroke", f"[strongswan] {custom_templates[0]} is set"
    if programs.has_charon_plugin("vici"):
        return "vici", "its plugin is installed"
    if programs.has_charon_plugin("stroke"):
        return "stroke", "the VICI plugin is not installed"
    return "vici", "neither plugin is installed, and this one is better"


def _say_unused(group: str, names: Iterable[str], why: str) -> None:
    for name in names:
        LOG.warning("[%s] %s has no effect: %s", group, name, why)
