"""What an agent is asked to run and what it finds, as immutable values."""

from neutron_vpnaas.model.connection import (
    DISTINGUISHED_NAME as DISTINGUISHED_NAME,
)
from neutron_vpnaas.model.connection import Address as Address
from neutron_vpnaas.model.connection import Bgp as Bgp
from neutron_vpnaas.model.connection import Certificate as Certificate
from neutron_vpnaas.model.connection import (
    DeadPeerDetection as DeadPeerDetection,
)
from neutron_vpnaas.model.connection import Endpoint as Endpoint
from neutron_vpnaas.model.connection import Identity as Identity
from neutron_vpnaas.model.connection import Ike as Ike
from neutron_vpnaas.model.connection import Interface as Interface
from neutron_vpnaas.model.connection import Ipsec as Ipsec
from neutron_vpnaas.model.connection import Network as Network
from neutron_vpnaas.model.connection import Pair as Pair
from neutron_vpnaas.model.connection import Ppk as Ppk
from neutron_vpnaas.model.connection import PreSharedKey as PreSharedKey
from neutron_vpnaas.model.connection import Proposal as Proposal
from neutron_vpnaas.model.connection import RoutedTunnel as RoutedTunnel
from neutron_vpnaas.model.connection import Routing as Routing
from neutron_vpnaas.model.connection import SiteConnection as SiteConnection
from neutron_vpnaas.model.connection import Subnets as Subnets
from neutron_vpnaas.model.connection import Tunnel as Tunnel
from neutron_vpnaas.model.connection import is_aead as is_aead
from neutron_vpnaas.model.inspection import ChildFacts as ChildFacts
from neutron_vpnaas.model.inspection import Event as Event
from neutron_vpnaas.model.inspection import IkeFacts as IkeFacts
from neutron_vpnaas.model.inspection import Inspection as Inspection
from neutron_vpnaas.model.inspection import Traffic as Traffic
from neutron_vpnaas.model.inspection import Usage as Usage
from neutron_vpnaas.model.inspection import covers as covers
from neutron_vpnaas.model.router import Port as Port
from neutron_vpnaas.model.router import Router as Router
from neutron_vpnaas.model.router import Service as Service
from neutron_vpnaas.model.router import Transit as Transit
from neutron_vpnaas.model.router import Unreadable as Unreadable
from neutron_vpnaas.model.router import Withheld as Withheld
from neutron_vpnaas.model.status import MAX_DETAIL as MAX_DETAIL
from neutron_vpnaas.model.status import Reason as Reason
from neutron_vpnaas.model.status import ServiceReport as ServiceReport
from neutron_vpnaas.model.status import TunnelStatus as TunnelStatus
