"""Turning resources into the rows of a table."""

from collections.abc import Iterable
from collections.abc import Mapping

from neutron_vpnaas_client import api


def of(titles: Mapping[str, str], rows: Iterable[api.Resource]) -> api.Table:
    """Give a column to each field that has a title. A row may lack some."""
    cells = [[row.get(field) for field in titles] for row in rows]
    return list(titles.values()), cells
