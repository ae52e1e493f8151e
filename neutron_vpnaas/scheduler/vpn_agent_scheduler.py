"""The class paths that the vpn_scheduler_driver option takes."""

from neutron_vpnaas.server.ovn.hosts import scheduler

AZLeastRoutersScheduler = scheduler.FewestRoutersInZone
ChanceScheduler = scheduler.AtRandom
LeastRoutersScheduler = scheduler.FewestRouters
