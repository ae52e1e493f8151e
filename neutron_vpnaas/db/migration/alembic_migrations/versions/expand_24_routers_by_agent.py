"""Find an agent's routers without reading those of all agents."""

from neutron_vpnaas.db.migration import repeatable

revision = "c58a1f7e3b90"
down_revision = "6b0e3d94f7a2"


def upgrade() -> None:
    repeatable.add_index("routervpnagentbindings", "vpn_agent_id")
