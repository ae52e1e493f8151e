"""Which releases of Neutron this package can serve."""

from importlib import metadata

OLDEST, NEWEST = 28, 29


def refusal() -> str | None:
    """Say why the installed Neutron cannot be served, if so."""
    version = metadata.version("neutron")
    major = int(version.partition(".")[0])
    if OLDEST <= major <= NEWEST:
        return None
    # Before 28, Neutron runs no plugin's work in its OVN maintenance worker,
    # so there would be no failover and no repair of the router policies.
    remedy = "Neutron" if major < OLDEST else "neutron-vpnaas"
    return (
        f"Neutron {version} is not supported: this neutron-vpnaas needs "
        f"Neutron {OLDEST} to {NEWEST}. Upgrade {remedy}"
    )
