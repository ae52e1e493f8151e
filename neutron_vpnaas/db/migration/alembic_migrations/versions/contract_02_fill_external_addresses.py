"""Give services that predate the address columns their router's addresses."""

from alembic import op

revision = "333dfd6afaa2"
down_revision = "56893333aa52"
depends_on = ("24f28869838b",)


def upgrade() -> None:
    for column, has_colon in (
        ("external_v4_ip", "= 0"),
        ("external_v6_ip", "> 0"),
    ):
        op.execute(f"""
            UPDATE vpnservices SET {column} = (
                SELECT MIN(ip_address) FROM ipallocations
                JOIN routers ON routers.gw_port_id = ipallocations.port_id
                WHERE routers.id = vpnservices.router_id
                AND INSTR(ip_address, ':') {has_colon}
            ) WHERE {column} IS NULL
        """)
