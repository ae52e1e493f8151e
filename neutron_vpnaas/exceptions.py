"""The API errors that neutron-lib lacks.

Clients see the class name as the error's type, so the names are fixed.
"""

from collections.abc import Iterator
import contextlib

from neutron_lib import exceptions


class VPNAlgorithmDenied(exceptions.BadRequest):
    message = (
        "This cloud does not allow %(field)s '%(value)s' for new use. "
        "Choose another value"
    )


class VPNCombinationNotSupported(exceptions.BadRequest):
    message = "This connection could never come up: %(why)s"


class VPNInvalidField(exceptions.BadRequest):
    message = "Invalid input for %(field)s. Reason: %(why)s."


class VPNPeerCidrIsLocal(exceptions.BadRequest):
    message = (
        "Peer CIDR %(cidr)s is also a local subnet of the connection, so "
        "no traffic could take the tunnel"
    )


class VPNTooManySubnetPairs(exceptions.BadRequest):
    message = (
        "%(local)d local subnets and %(peer)d peer CIDRs make more than "
        "the %(limit)d pairs that one connection can carry"
    )


class VPNSubnetPairLimitExceeded(exceptions.Conflict):
    message = (
        "The connections %(scope)s would have %(total)d pairs of a local "
        "subnet and a peer CIDR, and the limit is %(limit)d. Use fewer and "
        "wider peer CIDRs"
    )


class VPNSubnetNotSupported(exceptions.BadRequest):
    message = "A VPN on this router cannot carry %(cidr)s: %(why)s"


class DuplicateIPsecSiteConnection(exceptions.Conflict):
    message = (
        "Connection %(connection_id)s already joins the same subnets to "
        "the same peer with the same policies, key and settings"
    )


class RouterReschedulingFailed(exceptions.Conflict):
    message = (
        "No live VPN agent can host router %(router_id)s. Ask the operator "
        "to check neutron-ovn-vpn-agent, the router's availability zones and "
        "the server's log"
    )


class RouterSchedulingFailed(exceptions.Conflict):
    message = "Router %(router_id)s did not go to agent %(agent_id)s: %(why)s"


class RouterHostedByVPNAgent(exceptions.Conflict):
    message = "Router %(router_id)s is already on VPN agent %(agent_id)s"


class VPNAgentInUse(exceptions.InUse):
    message = "VPN agent %(agent_id)s cannot be retired: %(why)s"


class InvalidVPNAgent(exceptions.NotFound):
    message = "Agent %(agent_id)s is not a registered VPN agent"


class RouterIsNotVPNExternal(exceptions.BadRequest):
    message = (
        "Router %(router_id)s has no VPN gateway. Create a new VPN service "
        "on it to build one"
    )


class VPNGatewayInError(exceptions.Conflict):
    message = (
        "The VPN gateway of router %(router_id)s is incomplete. Create a "
        "new VPN service on the router to repair it"
    )


class VPNGatewayNotReady(exceptions.BadRequest):
    message = (
        "Another request is still changing the VPN gateway of router "
        "%(router_id)s. Try again"
    )


class VPNNetworkInUse(exceptions.InUse):
    message = "Network %(network_id)s links router %(router_id)s to its VPN"


class RouteInUseByVPN(exceptions.InUse):
    message = "A VPN connection needs the route to %(destinations)s"


class VPNConnectionNotRunning(exceptions.Conflict):
    message = "Connection %(id)s is not running: %(why)s"


class VPNAgentUnavailable(exceptions.ServiceUnavailable):
    message = "Connection %(id)s cannot be reached: %(why)s"


class VPNFeatureNotAvailable(exceptions.Conflict):
    message = (
        "This connection could not run: %(why)s. Ask the operator to "
        "upgrade the router's agents"
    )


class VPNSecretKeysMissing(exceptions.Conflict):
    message = (
        "This cloud cannot store a %(field)s, because it has no key to "
        "encrypt it with. Ask the operator to set [vpnaas] secret_keys"
    )


class VPNCertificateNotFound(exceptions.NotFound):
    message = "Certificate %(certificate_id)s could not be found"


class VPNCertificateInUse(exceptions.InUse):
    message = "Certificate %(certificate_id)s is in use by a connection"


class VPNEditTooWide(exceptions.Conflict):
    message = (
        "The edit would change the connections of %(total)d routers, and the "
        "limit is %(limit)d. Make a new %(kind)s, and give it to the "
        "connections one by one"
    )


class VPNUsedByOtherProject(exceptions.InUse):
    message = (
        "Connection %(connection_id)s of another project uses this %(kind)s, "
        "so only an administrator can change it"
    )


@contextlib.contextmanager
def naming_connection(connection_id: str) -> Iterator[None]:
    """Say in the block's error which connection it is about."""
    try:
        yield
    except exceptions.NeutronException as error:
        error.msg = f"Connection {connection_id} cannot take this: {error.msg}"
        raise
