"""A cloud whose OVN agents run as kolla-ansible would run them."""

import dataclasses

from tools.lab import cloud
from tools.lab import spec
from tools.lab import venvs

DOMAIN = ".example.test"
# Docker's defaults, and those that Neutron's own privsep needs.
_CAPABILITIES = """
    audit_write chown dac_override fowner fsetid kill mknod net_bind_service
    net_raw setfcap setgid setpcap setuid sys_chroot
    dac_read_search net_admin sys_admin sys_ptrace
"""
_READ_ONLY_SYSCTLS = """
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
exec "$@"
"""
# A command that follows this runs as in the agent's container.
ENTER = (
    *("unshare", "--mount", "--propagation", "unchanged"),
    *("sh", "-ec", _READ_ONLY_SYSCTLS, "sh", "setpriv", "--bounding-set"),
    ",+".join(["-all", *_CAPABILITIES.split()]),
)
# The image has no recommended packages, and so neither VICI nor openssl. The
# lab's own kernel may lack ESP, so the plugin for user space stays.
_AS_THE_IMAGE = f"""
dpkg --listfiles libstrongswan-standard-plugins libstrongswan-extra-plugins \\
    libcharon-extra-plugins strongswan-swanctl |
    grep '/plugins/.*[.]so$' | grep -v kernel-libipsec | xargs rm
rm /etc/neutron/rootwrap.d/vpnaas.filters
cp {venvs.SOURCE}/etc/neutron/rootwrap.d/* /etc/neutron/rootwrap.d
mount --bind /run/netns /run/netns
mount --make-shared /run/netns
ovs-vsctl set open . "external_ids:hostname=$1"
"""


@dataclasses.dataclass(frozen=True)
class Spec(spec.Spec):
    chassis: int = 1


class Cloud(cloud.Cloud):
    def _start_chassis(self, number: int) -> cloud.Chassis:
        chassis = super()._start_chassis(number)
        chassis.name += DOMAIN
        chassis.node.shell(_AS_THE_IMAGE, chassis.name)
        chassis.agent.argv[:0] = ENTER
        return chassis

    def _agent_listens(self, host: str) -> bool:
        return super()._agent_listens(host + DOMAIN)
