"""Whether this process's notifications go anywhere."""

from neutron_lib import rpc
from oslo_config import cfg


def are_enabled() -> bool:
    """oslo.messaging calls a notifier with no driver at all enabled."""
    # Making a notifier registers the option.
    if "oslo_messaging_notifications" not in cfg.CONF:
        rpc.get_notifier("network")
    return bool(set(cfg.CONF.oslo_messaging_notifications.driver) - {"noop"})
