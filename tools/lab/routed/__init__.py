"""A route-based far end: strongSwan and BIRD 2, with one or two tunnels."""

from tools.lab.routed.gateway import Gateway as Gateway
from tools.lab.routed.plan import Bgp as Bgp
from tools.lab.routed.plan import Plan as Plan
from tools.lab.routed.plan import Tunnel as Tunnel
from tools.lab.routed.plan import tunnels_at as tunnels_at
