"""Confirms each new port, in place of ovs-vswitchd and ovn-controller."""

import itertools
import sys
from typing import Any

from ovs import poller
from ovs.db import idl

_SCHEMA = "/usr/share/openvswitch/vswitch.ovsschema"


class Switch(idl.Idl):
    def __init__(self, remote: str) -> None:
        schema = idl.SchemaHelper(_SCHEMA)
        schema.register_columns("Open_vSwitch", ["cur_cfg", "next_cfg"])
        schema.register_columns("Interface", ["ofport", "external_ids"])
        super().__init__(remote, schema)
        self._numbers = itertools.count(1)
        self._new: list[Any] = []

    def notify(self, event: str, row: Any, updates: Any = None) -> None:
        if event == idl.ROW_CREATE and hasattr(row, "ofport"):
            self._new.append(row)

    def confirm(self) -> bool:
        """Say whether there was anything to confirm."""
        rows = self.tables["Open_vSwitch"].rows.values()
        behind = [row for row in rows if row.cur_cfg != row.next_cfg]
        if not (behind or self._new):
            return False
        transaction = idl.Transaction(self)
        while self._new:
            port = self._new.pop()
            port.ofport = [next(self._numbers)]
            port.setkey("external_ids", "ovn-installed", "true")
        for row in behind:
            row.cur_cfg = row.next_cfg
        transaction.commit_block()
        return True


def main(remote: str) -> None:
    switch = Switch(remote)
    while True:
        switch.run()
        if not switch.confirm():
            waiting = poller.Poller()
            switch.wait(waiting)
            waiting.block()


if __name__ == "__main__":
    main(*sys.argv[1:])
