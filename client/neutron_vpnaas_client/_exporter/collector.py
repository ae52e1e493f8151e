"""Answering a scrape with what the API says at that moment."""

from collections.abc import Callable
import logging
import threading
from typing import Any

from prometheus_client import core
from prometheus_client import registry

from neutron_vpnaas_client import _rest
from neutron_vpnaas_client._exporter import inventory
from neutron_vpnaas_client._exporter import metrics

LOG = logging.getLogger(__name__)


class Collector(registry.Collector):
    def __init__(self, connect: Callable[[], Any], page_size: int) -> None:
        """`connect` gives the SDK's proxy for the Networking API."""
        self._connect, self._page_size = connect, page_size
        self._lock = threading.Lock()
        self._readings = 0
        self._latest: list[core.Metric] = []

    def collect(self) -> list[core.Metric]:
        # Scrapes that overlap share one reading, so that they never pile up
        # on an API that is slow already.
        readings = self._readings
        with self._lock:
            if readings == self._readings:
                self._latest = self._read()
                self._readings += 1
            return self._latest

    def _read(self) -> list[core.Metric]:
        try:
            cloud = _rest.Client(self._connect())
            found = metrics.families(inventory.read(cloud, self._page_size))
        except Exception as error:
            # A part of the connections would look as if the rest had gone.
            LOG.error("Cannot read the API: %r", error)
            found = []
        is_up = core.GaugeMetricFamily(
            f"{metrics.PREFIX}api_up",
            "Whether the whole API was read. If not, nothing else is shown.",
            float(bool(found)),
        )
        return [is_up, *found]
