"""Settings of Neutron that harm VPNs. Each function names the harm, if any.

The server logs them at start, and ``neutron-status upgrade check`` lists them.
"""

from neutron.conf.plugins.ml2.drivers.ovn import ovn_conf
from oslo_config import cfg
import oslo_messaging.opts

_RABBIT = "oslo_messaging_rabbit"


def flooding() -> str | None:
    """This concerns only the OVN profile."""
    ovn_conf.register_opts()
    if cfg.CONF.ovn.localnet_learn_fdb:
        return None
    return (
        "[ovn] localnet_learn_fdb is off, so each packet that leaves a "
        "chassis for the external network is copied to every VPN on that "
        "chassis. Set it to true, and set [ovn] fdb_age_threshold."
    )


def shared_reply_queue() -> str | None:
    if _RABBIT not in cfg.CONF:
        # oslo.messaging registers them only when it connects.
        listed = dict(oslo_messaging.opts.list_opts())
        cfg.CONF.register_opts(listed[_RABBIT], _RABBIT)
    # Under uWSGI, the default is "uwsgi" for every OpenStack service.
    found = cfg.CONF.get_location("processname", _RABBIT)
    is_set = found and found.location is not cfg.Locations.opt_default
    if is_set or not cfg.CONF[_RABBIT].use_queue_manager:
        return None
    return (
        f"[{_RABBIT}] use_queue_manager is on and processname is not set, so "
        "Neutron's API can share a reply queue with another API of its host. "
        "Diagnostics, resets and moves then time out at random. Set "
        "processname = neutron-api for the API alone."
    )
