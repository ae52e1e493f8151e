"""Sums up the processes whose name or process group is an argument."""

import contextlib
import json
import os
import pathlib
import re
import sys


def _figures(
    process: pathlib.Path, fields: list[str]
) -> tuple[float, int, int, float]:
    memory = re.findall(
        r"\nPss: +(\d+)", (process / "smaps_rollup").read_text()
    )
    return (
        sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"),
        int(fields[8]),
        int(fields[17]),
        sum(map(int, memory)) / 1024,
    )


def main(marks: set[str]) -> None:
    found = [(0.0, 0, 0, 0.0)]
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            stat = (process / "stat").read_text().partition("(")[2]
            name, _, rest = stat.rpartition(")")
            fields = rest.split()
            if marks & {name, fields[2]}:
                found.append(_figures(process, fields))
    print(json.dumps([sum(column) for column in zip(*found, strict=True)]))


if __name__ == "__main__":
    main(set(sys.argv[1:]))
