"""Names that the server and the agents must agree on."""

SERVER_TOPIC = "ipsec_driver"
AGENT_TOPIC = "ipsec_agent"
DIAGNOSTICS_TOPIC = "ipsec_agent_inquiries"
RPC_VERSION = "1.0"
# This adds the server's get_vpn_services_on_routers.
RPC_VERSION_BY_ROUTER = "1.1"
# This adds the server's sync.
RPC_VERSION_SYNC = "1.2"
# This adds the server's report, and capabilities to its sync.
RPC_VERSION_REPORT = "1.3"
# This adds the server's stepped_down.
RPC_VERSION_STEP_DOWN = "1.4"
# This adds the server's report_usage.
RPC_VERSION_USAGE = "1.5"
# This adds known to the server's sync.
RPC_VERSION_KNOWN = "1.6"

ACTIVE = "ACTIVE"
DOWN = "DOWN"
ERROR = "ERROR"
PENDING_CREATE = "PENDING_CREATE"

# This marks a pair that the leak filter drops in both directions.
REVOKED = "revoked"

# The values of route_mode. The first means a policy-based connection.
STATIC, ROUTED, BGP = "static", "routed", "bgp"
MAX_TUNNELS = 2
# The names of the XFRM interfaces of route-based tunnels begin with this.
TUNNEL_DEVICE_PREFIX = "vpn-"

# The CIDR that holds every address, by IP version.
ANYWHERE = {4: "0.0.0.0/0", 6: "::/0"}

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"

OVN_AGENT_TYPE = "VPN Agent"
OVN_AGENT_BINARY = "neutron-ovn-vpn-agent"

# Keys in the external_ids of the agent's Chassis_Private row.
OVN_AGENT_ID_KEY = "neutron:ovn-vpnagent-id"
OVN_AGENT_HEARTBEAT_KEY = "neutron:ovn-vpnagent-sb-cfg"
OVN_AGENT_DESCRIPTION_KEY = "neutron:description-vpnagent"

# The link between an OVN router and its VPN namespace.
TRANSIT_CIDR = "169.254.0.0/28"
TRANSIT_ROUTER_IP = "169.254.0.1"
TRANSIT_NAMESPACE_IP = "169.254.0.2"
TRANSIT_CIDR_V6 = "fd76:706e:6161::/64"
TRANSIT_ROUTER_IP_V6 = "fd76:706e:6161::1"
TRANSIT_NAMESPACE_IP_V6 = "fd76:706e:6161::2"

# The device that strongSwan makes for ESP in user space.
USERSPACE_ESP_DEVICE = "ipsec0"

NETNS_WRAPPER = "neutron-vpn-netns-wrapper"

# The fields of a policy that name an algorithm.
ALGORITHM_FIELDS = ("encryption_algorithm", "auth_algorithm", "pfs")
# The pfs of an IPsec policy whose SAs make no key exchange of their own.
NO_PFS = "none"
