"""All that the agents do as root, in one privsep daemon.

Arguments and results are plain values. Keys never pass through here:
privsep logs arguments and results at DEBUG.
"""

from oslo_config import cfg
from oslo_privsep import capabilities
from oslo_privsep import priv_context

# This context has its own section, because sharing [privsep] would overwrite
# Neutron's capabilities.
context = priv_context.PrivContext(
    __name__,
    cfg_section="privsep_vpnaas",
    pypath=f"{__name__}.context",
    capabilities=[
        capabilities.CAP_DAC_OVERRIDE,
        capabilities.CAP_KILL,
        capabilities.CAP_NET_ADMIN,
        capabilities.CAP_SYS_ADMIN,
        capabilities.CAP_SYS_PTRACE,
    ],
    timeout=60,
)

# The privsep daemon reads this option itself. Its default, the number of CPUs,
# could leave routers waiting behind one that is stuck.
cfg.CONF.set_default("thread_pool_size", 8, context.cfg_section)


class Error(Exception):
    """A privileged step failed; the text says which, and why."""
