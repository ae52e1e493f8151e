"""The traffic of pluto's SAs. Only the kernel counts their packets."""

import contextlib

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons.files import conf_daemon
from neutron_vpnaas.agent.daemons.libreswan import pluto_status
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import pluto


class Counter:
    """Counts one router's traffic. It runs no command while none flows."""

    def __init__(self) -> None:
        self._bytes: dict[str, tuple[str, int, int]] = {}
        # By an SA's number, the packets that it has received and sent.
        self._packets: dict[str, tuple[int, int]] = {}

    def count(
        self, place: conf_daemon.Place, view: pluto_status.View
    ) -> list[_backend.Count]:
        used = {k: v for k, v in view.traffic.items() if any(v[1:])}
        if used != self._bytes:
            self._packets, self._bytes = {}, {}
        if used and not self._bytes:
            # The next count makes up for the packets that this one lacks.
            with contextlib.suppress(privileged.Error):
                status = pluto.list_conns(str(place.folder.path))
                by_spi = dict(ipsec.count_packets(place.namespace))
                self._packets = pluto_status.packets_by_sa(status, by_spi)
                self._bytes = used
        return [
            _backend.Count(
                serial,
                pluto_status.owner(name),
                model.Traffic(
                    received, sent, *self._packets.get(serial, (0, 0))
                ),
            )
            for serial, (name, received, sent) in view.traffic.items()
        ]
