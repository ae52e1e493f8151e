"""Reading the vpn_device_driver option."""

from collections.abc import Sequence
import logging

from oslo_utils import importutils

from neutron_vpnaas.agent import protocols

LOG = logging.getLogger(__name__)


def load(class_paths: Sequence[str], profile: str) -> protocols.Driver:
    drivers = {_load(path.strip(), profile) for path in class_paths}
    if len(drivers) != 1:
        raise protocols.Failure(
            "[vpnagent] vpn_device_driver must name one IKE daemon, since "
            f"each would run every router; it has {list(class_paths)}"
        )
    return drivers.pop()


def _load(path: str, profile: str) -> protocols.Driver:
    try:
        driver = importutils.import_class(path)
    except (ImportError, ValueError):
        driver = None
    if not isinstance(driver, protocols.Driver) or driver.profile != profile:
        raise protocols.Failure(
            f"[vpnagent] vpn_device_driver: {path!r} is not a driver that "
            f"this release has for the {profile} agent"
        )
    if driver.retired:
        LOG.warning("Openswan is retired, so %s drives Libreswan", path)
    return driver
