"""The VPN checks of ``neutron-status upgrade check``."""

from importlib import metadata

from oslo_upgradecheck.upgradecheck import Code


def problems():
    """Give the details of each check that does not succeed, by its title."""
    (entry,) = metadata.entry_points(
        group="neutron.status.upgrade.checks", name="neutron-vpnaas"
    )
    results = {title: run(None) for title, run in entry.load()().get_checks()}
    return {
        title: result.details
        for title, result in results.items()
        if result.code != Code.SUCCESS
    }
