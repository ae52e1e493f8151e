"""The VPN tables.

They are a superset of those of release 29.0.0. Every added column is
nullable, because a server of that release may write to the same database.
"""

import datetime
from typing import Any

# This loads Neutron's tables, which our foreign keys name.
import neutron.db.migration.models.head  # noqa: F401
from neutron_lib.db import model_base
from oslo_utils import uuidutils
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import mysql
from sqlalchemy.orm import Mapped
from sqlalchemy.orm import mapped_column

from neutron_vpnaas.db import _json_text
from neutron_vpnaas.db import exact_text

AUTH_ALGORITHMS = (
    "sha1",
    "sha256",
    "sha384",
    "sha512",
    "aes-xcbc",
    "aes-cmac",
)
_AES_MODES = (
    "",
    "-ctr",
    "-ccm-8",
    "-ccm-12",
    "-ccm-16",
    "-gcm-8",
    "-gcm-12",
    "-gcm-16",
)
ENCRYPTION_ALGORITHMS = (
    "3des",
    *(f"aes-{bits}{mode}" for mode in _AES_MODES for bits in (128, 192, 256)),
)
PFS_GROUPS = tuple(f"group{number}" for number in (2, 5, *range(14, 32)))

_AUTH = sa.Enum(*AUTH_ALGORITHMS, name="vpn_auth_algorithms")
_ENCRYPTION = sa.Enum(*ENCRYPTION_ALGORITHMS, name="vpn_encrypt_algorithms")
_PFS = sa.Enum(*PFS_GROUPS, name="vpn_pfs")
_LIFETIME_UNITS = sa.Enum("seconds", "kilobytes", name="vpn_lifetime_units")
_UUID = sa.String(36)
_STATUS = sa.String(16)
_TEXT = sa.String(255)
_ADDRESS = sa.String(64)
_LONG_TEXT = sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql", "mariadb")
_JSON = _json_text.JsonText()
_KEY = _TEXT.with_variant(exact_text.ExactText(255), "mysql", "mariadb")

# A policy's proposals as the API shows them. NULL stands for none.
Proposals = tuple[dict[str, str], ...]


def _order(column: Any) -> Mapped[datetime.datetime]:
    """Give a time to sort by, since paging skips the rows that have NULL."""
    earliest = datetime.datetime(1970, 1, 2)
    return orm.column_property(
        sa.func.coalesce(column, earliest), deferred=True
    )


class Owned(model_base.BASEV2):
    """A row with an id that belongs to a project."""

    __abstract__ = True

    id: Mapped[str] = mapped_column(
        _UUID, primary_key=True, default=uuidutils.generate_uuid
    )
    project_id: Mapped[str | None] = mapped_column(_TEXT, index=True)

    @orm.declared_attr
    def tenant_id(cls) -> Mapped[str | None]:
        # Neutron's query helpers and filters still know the old name.
        return orm.synonym("project_id")


class Resource(Owned):
    """A row behind one of the API's resources."""

    __abstract__ = True

    name: Mapped[str | None] = mapped_column(_TEXT)
    description: Mapped[str | None] = mapped_column(_TEXT)
    # Upstream's servers and earlier releases set neither.
    created_at: Mapped[datetime.datetime | None] = mapped_column()
    updated_at: Mapped[datetime.datetime | None] = mapped_column()

    @orm.declared_attr
    def created_at_order(cls) -> Mapped[datetime.datetime]:
        return _order(cls.created_at)

    @orm.declared_attr
    def updated_at_order(cls) -> Mapped[datetime.datetime]:
        return _order(cls.updated_at)

    def column_values(self) -> dict[str, Any]:
        return {c.name: getattr(self, c.name) for c in self.__table__.columns}


class VPNService(Resource):
    __tablename__ = "vpnservices"

    status: Mapped[str] = mapped_column(_STATUS)
    admin_state_up: Mapped[bool]
    router_id: Mapped[str] = mapped_column(_UUID, sa.ForeignKey("routers.id"))
    subnet_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("subnets.id")
    )
    flavor_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("flavors.id", name="fk_vpnservices_flavors_id")
    )
    external_v4_ip: Mapped[str | None] = mapped_column(sa.String(16))
    external_v6_ip: Mapped[str | None] = mapped_column(sa.String(64))
    connections: Mapped[list["IPsecSiteConnection"]] = orm.relationship(
        viewonly=True, order_by="IPsecSiteConnection.id"
    )


class IKEPolicy(Resource):
    __tablename__ = "ikepolicies"

    auth_algorithm: Mapped[str] = mapped_column(_AUTH)
    encryption_algorithm: Mapped[str] = mapped_column(_ENCRYPTION)
    phase1_negotiation_mode: Mapped[str] = mapped_column(
        sa.Enum("main", "aggressive", name="ike_phase1_mode")
    )
    lifetime_units: Mapped[str] = mapped_column(_LIFETIME_UNITS)
    lifetime_value: Mapped[int]
    ike_version: Mapped[str] = mapped_column(
        sa.Enum("v1", "v2", name="ike_versions")
    )
    pfs: Mapped[str] = mapped_column(_PFS)
    additional_proposals: Mapped[Proposals | None] = mapped_column(_JSON)
    additional_key_exchange: Mapped[str | None] = mapped_column(sa.String(16))


class IPsecPolicy(Resource):
    __tablename__ = "ipsecpolicies"

    transform_protocol: Mapped[str] = mapped_column(
        sa.Enum("esp", "ah", "ah-esp", name="ipsec_transform_protocols")
    )
    auth_algorithm: Mapped[str] = mapped_column(_AUTH)
    encryption_algorithm: Mapped[str] = mapped_column(_ENCRYPTION)
    encapsulation_mode: Mapped[str] = mapped_column(
        sa.Enum("tunnel", "transport", name="ipsec_encapsulations")
    )
    lifetime_units: Mapped[str] = mapped_column(_LIFETIME_UNITS)
    lifetime_value: Mapped[int]
    # The module _pfs reads and writes these two.
    pfs: Mapped[str] = mapped_column(_PFS)
    without_pfs: Mapped[bool | None]
    additional_proposals: Mapped[Proposals | None] = mapped_column(_JSON)
    additional_key_exchange: Mapped[str | None] = mapped_column(sa.String(16))


class VPNCertificate(Resource):
    __tablename__ = "vpn_certificates"

    # This and the CRL are PEM.
    certificate: Mapped[str] = mapped_column(sa.Text)
    encrypted_private_key: Mapped[str | None] = mapped_column(sa.Text)
    crl: Mapped[str | None] = mapped_column(_LONG_TEXT)
    # The earliest expiry in the chain.
    expires_at: Mapped[datetime.datetime]
    expiry_notified_at: Mapped[datetime.datetime | None]


class VPNEndpoint(model_base.BASEV2):
    __tablename__ = "vpn_endpoints"

    endpoint: Mapped[str] = mapped_column(_TEXT, primary_key=True)
    endpoint_group_id: Mapped[str] = mapped_column(
        _UUID,
        sa.ForeignKey("vpn_endpoint_groups.id", ondelete="CASCADE"),
        primary_key=True,
    )
    # The place in the list as typed; NULL in rows of earlier releases.
    position: Mapped[int | None]


class VPNEndpointGroup(Resource):
    __tablename__ = "vpn_endpoint_groups"

    endpoint_type: Mapped[str] = mapped_column(
        sa.Enum(
            "subnet", "cidr", "vlan", "network", "router", name="endpoint_type"
        )
    )
    endpoints: Mapped[list[VPNEndpoint]] = orm.relationship(
        order_by=(VPNEndpoint.position, VPNEndpoint.endpoint),
        cascade="all, delete-orphan",
        lazy="selectin",
    )


class IPsecPeerCidr(model_base.BASEV2):
    __tablename__ = "ipsecpeercidrs"

    cidr: Mapped[str] = mapped_column(sa.String(64), primary_key=True)
    ipsec_site_connection_id: Mapped[str] = mapped_column(
        _UUID,
        sa.ForeignKey("ipsec_site_connections.id", ondelete="CASCADE"),
        primary_key=True,
    )
    # The place in the list as typed; NULL in rows of earlier releases.
    position: Mapped[int | None]


class IPsecSiteConnection(Resource):
    __tablename__ = "ipsec_site_connections"

    # This is always an address. A DNS name is kept in peer_hostname.
    peer_address: Mapped[str] = mapped_column(_TEXT)
    peer_hostname: Mapped[str | None] = mapped_column(_TEXT)
    peer_id: Mapped[str] = mapped_column(_TEXT)
    local_id: Mapped[str | None] = mapped_column(_TEXT)
    route_mode: Mapped[str] = mapped_column(sa.String(8))
    mtu: Mapped[int]
    initiator: Mapped[str] = mapped_column(
        sa.Enum("bi-directional", "response-only", name="vpn_initiators")
    )
    auth_mode: Mapped[str] = mapped_column(sa.String(16))
    psk: Mapped[str] = mapped_column(_KEY)
    # The module _previous_keys reads and writes these three.
    previous_psk: Mapped[str | None] = mapped_column(_KEY)
    previous_psk_expires_at: Mapped[datetime.datetime | None]
    rotation_digest: Mapped[str | None] = mapped_column(sa.String(64))
    # Only a route-based connection has the columns from here to bgp. The
    # module _tunnels reads and writes them.
    local_inside_address: Mapped[str | None] = mapped_column(_ADDRESS)
    peer_inside_address: Mapped[str | None] = mapped_column(_ADDRESS)
    second_peer_address: Mapped[str | None] = mapped_column(_ADDRESS)
    second_peer_id: Mapped[str | None] = mapped_column(_TEXT)
    second_local_inside_address: Mapped[str | None] = mapped_column(_ADDRESS)
    second_peer_inside_address: Mapped[str | None] = mapped_column(_ADDRESS)
    second_psk: Mapped[str | None] = mapped_column(_KEY)
    second_previous_psk: Mapped[str | None] = mapped_column(_KEY)
    second_previous_psk_expires_at: Mapped[datetime.datetime | None]
    second_rotation_digest: Mapped[str | None] = mapped_column(sa.String(64))
    # A JSON list. It is NULL while each tunnel has the connection's status.
    tunnel_statuses: Mapped[str | None] = mapped_column(sa.Text)
    bgp: Mapped[dict[str, Any] | None] = mapped_column(_JSON)
    # The module _secrets reads and writes the encrypted columns.
    encrypted_psk: Mapped[str | None] = mapped_column(sa.Text)
    encrypted_previous_psk: Mapped[str | None] = mapped_column(sa.Text)
    second_encrypted_psk: Mapped[str | None] = mapped_column(sa.Text)
    second_encrypted_previous_psk: Mapped[str | None] = mapped_column(sa.Text)
    encrypted_ppk: Mapped[str | None] = mapped_column(sa.Text)
    ppk_id: Mapped[str | None] = mapped_column(_TEXT)
    local_certificate_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("vpn_certificates.id")
    )
    peer_ca_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("vpn_certificates.id")
    )
    dpd_action: Mapped[str] = mapped_column(
        sa.Enum(
            "hold",
            "clear",
            "restart",
            "disabled",
            "restart-by-peer",
            name="vpn_dpd_actions",
        )
    )
    dpd_interval: Mapped[int]
    dpd_timeout: Mapped[int]
    status: Mapped[str] = mapped_column(_STATUS)
    status_reason: Mapped[str | None] = mapped_column(sa.String(64))
    status_detail: Mapped[str | None] = mapped_column(sa.String(1024))
    status_changed_at: Mapped[datetime.datetime | None] = mapped_column()
    status_changed_at_order = _order(status_changed_at)
    # How often the status has changed, and the seconds that it was ACTIVE
    # before up_since. NULL stands for 0.
    status_changes: Mapped[int | None] = mapped_column(sa.BigInteger)
    seconds_up: Mapped[int | None] = mapped_column(sa.BigInteger)
    up_since: Mapped[datetime.datetime | None]
    # The host that reported the status. It is NULL if the server set the
    # status, or an agent of an earlier release.
    status_host: Mapped[str | None] = mapped_column(_TEXT, index=True)
    # The last status_host that was not NULL.
    last_host: Mapped[str | None] = mapped_column(_TEXT)
    # Whether it was ACTIVE before its reason became AGENT_DOWN.
    was_active: Mapped[bool | None]
    # This rises with each change to what the agent runs. NULL stands for 1.
    generation: Mapped[int | None]
    # The generation that status_host has applied.
    observed_generation: Mapped[int | None]
    # The order in which the router's keys and identities were set.
    key_rank: Mapped[int | None]
    admin_state_up: Mapped[bool]
    # NULL marks a connection made by release 29.0.0 or earlier, whose
    # tunnel may rely on algorithms outside its policies.
    strict: Mapped[bool | None]
    vpnservice_id: Mapped[str] = mapped_column(
        _UUID, sa.ForeignKey("vpnservices.id")
    )
    ikepolicy_id: Mapped[str] = mapped_column(
        _UUID, sa.ForeignKey("ikepolicies.id")
    )
    ipsecpolicy_id: Mapped[str] = mapped_column(
        _UUID, sa.ForeignKey("ipsecpolicies.id")
    )
    local_ep_group_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("vpn_endpoint_groups.id")
    )
    peer_ep_group_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("vpn_endpoint_groups.id")
    )
    peer_cidrs: Mapped[list[IPsecPeerCidr]] = orm.relationship(
        order_by=(IPsecPeerCidr.position, IPsecPeerCidr.cidr),
        cascade="all, delete-orphan",
        lazy="selectin",
    )

    def __repr__(self) -> str:
        # The inherited method prints every column, the key included.
        return f"<IPsecSiteConnection {self.id}>"


class VPNExtGW(Owned):
    """The ports and the transit link that give an OVN router its VPN."""

    __tablename__ = "vpn_ext_gws"

    router_id: Mapped[str] = mapped_column(
        _UUID, sa.ForeignKey("routers.id"), unique=True
    )
    status: Mapped[str] = mapped_column(_STATUS)
    # When a request last worked on it; NULL while none does.
    claimed_at: Mapped[datetime.datetime | None]
    # The id of the request that took the lease last.
    claimed_by: Mapped[str | None] = mapped_column(_TEXT)
    # When an operator last took the router from its agent.
    unbound_at: Mapped[datetime.datetime | None]
    gw_port_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("ports.id", ondelete="SET NULL")
    )
    transit_port_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("ports.id", ondelete="SET NULL")
    )
    transit_network_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("networks.id", ondelete="SET NULL")
    )
    transit_subnet_id: Mapped[str | None] = mapped_column(
        _UUID, sa.ForeignKey("subnets.id", ondelete="SET NULL")
    )


class RouterVPNAgentBinding(model_base.BASEV2):
    """The OVN VPN agent that hosts a router."""

    __tablename__ = "routervpnagentbindings"

    router_id: Mapped[str] = mapped_column(
        _UUID,
        sa.ForeignKey("routers.id", ondelete="CASCADE"),
        primary_key=True,
        unique=True,
    )
    # There is no foreign key, as OVN agents have no row in the agents table.
    vpn_agent_id: Mapped[str] = mapped_column(
        _UUID, primary_key=True, index=True
    )


class VPNRouterLock(model_base.BASEV2):
    """The row that every change to a router's VPNs writes.

    Galera keeps row locks on one node. It does refuse the second of two
    transactions that write the same row, and Neutron then repeats it.
    """

    __tablename__ = "vpn_router_locks"

    router_id: Mapped[str] = mapped_column(
        _UUID,
        sa.ForeignKey("routers.id", ondelete="CASCADE"),
        primary_key=True,
    )
    times_taken: Mapped[int] = mapped_column(sa.BigInteger)


class VPNSubnetLock(model_base.BASEV2):
    """Like VPNRouterLock, for a subnet's deletion and its use in a group."""

    __tablename__ = "vpn_subnet_locks"

    subnet_id: Mapped[str] = mapped_column(
        _UUID,
        sa.ForeignKey("subnets.id", ondelete="CASCADE"),
        primary_key=True,
    )
    times_taken: Mapped[int] = mapped_column(sa.BigInteger)


class VPNAgentHost(model_base.BASEV2):
    """What a host's agent said when it last fetched its VPNs."""

    __tablename__ = "vpn_agent_hosts"

    host: Mapped[str] = mapped_column(_TEXT, primary_key=True)
    heard_at: Mapped[datetime.datetime]
    # The next three are NULL for an agent of an earlier release.
    capabilities: Mapped[str | None] = mapped_column(sa.Text)
    resync_interval: Mapped[int | None]
    # Since when its reports have named their host.
    reports_since: Mapped[datetime.datetime | None]
    # When another host first contradicted it, and a JSON list of the routers
    # concerned. Its next fetch clears both.
    disputed_at: Mapped[datetime.datetime | None]
    disputed_routers: Mapped[str | None] = mapped_column(sa.Text)


class VPNDisabledAgent(model_base.BASEV2):
    """An OVN agent to which the scheduler gives no router."""

    __tablename__ = "vpn_disabled_agents"

    agent_id: Mapped[str] = mapped_column(_UUID, primary_key=True)


# The next two tables have no foreign key, which would fail a report that
# crosses with a deletion. Housekeeping removes the rows that are left over.


class VPNConnectionTraffic(model_base.BASEV2):
    __tablename__ = "vpn_connection_traffic"

    connection_id: Mapped[str] = mapped_column(_UUID, primary_key=True)
    bytes_in: Mapped[int] = mapped_column(sa.BigInteger)
    bytes_out: Mapped[int] = mapped_column(sa.BigInteger)
    packets_in: Mapped[int] = mapped_column(sa.BigInteger)
    packets_out: Mapped[int] = mapped_column(sa.BigInteger)
    # The four totals that each recent epoch has reported, the latest last.
    epochs: Mapped[dict[str, Any] | None] = mapped_column(_JSON)
    updated_at: Mapped[datetime.datetime]


class VPNConnectionHistory(model_base.BASEV2):
    __tablename__ = "vpn_connection_history"

    connection_id: Mapped[str] = mapped_column(_UUID, primary_key=True)
    # Events with the same key fold into one row.
    entry_key: Mapped[str] = mapped_column(sa.String(64), primary_key=True)
    # The time in microseconds, which orders the entries of one second.
    position: Mapped[int] = mapped_column(sa.BigInteger)
    first_at: Mapped[datetime.datetime]
    last_at: Mapped[datetime.datetime] = mapped_column(index=True)
    times: Mapped[int]
    kind: Mapped[str] = mapped_column(sa.String(16))
    status: Mapped[str | None] = mapped_column(_STATUS)
    status_reason: Mapped[str | None] = mapped_column(sa.String(64))
    detail: Mapped[str | None] = mapped_column(sa.String(1024))
    generation: Mapped[int | None]
    host: Mapped[str | None] = mapped_column(_TEXT)


class VPNChore(model_base.BASEV2):
    """A periodic job that only one of the servers is to run."""

    __tablename__ = "vpn_chores"

    name: Mapped[str] = mapped_column(sa.String(64), primary_key=True)
    ran_at: Mapped[datetime.datetime | None]


class VPNPendingNotifications(model_base.BASEV2):
    """A batch of notifications of changed statuses that is to be sent."""

    __tablename__ = "vpn_pending_notifications"

    id: Mapped[int] = mapped_column(
        sa.BigInteger().with_variant(sa.Integer, "sqlite"),
        primary_key=True,
        autoincrement=True,
    )
    # A JSON list, with a list of values for each notification.
    entries: Mapped[str] = mapped_column(_LONG_TEXT)
    # When a server began to send them; NULL while none does.
    claimed_at: Mapped[datetime.datetime | None]
    # A random token, which changes with each write to the row.
    claimed_by: Mapped[str | None] = mapped_column(_UUID)
