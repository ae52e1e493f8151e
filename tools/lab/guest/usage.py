"""Sums up the processes whose name or command line has a word of the input."""

import contextlib
import json
import os
import pathlib
import re
import sys


def _figures(process: pathlib.Path) -> tuple[float, int, int, float]:
    fields = (process / "stat").read_text().rpartition(")")[2].split()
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
            words = re.split(r"[\0 ()]", (process / "cmdline").read_text())
            words.append((process / "comm").read_text().strip())
            if marks.intersection(words):
                found.append(_figures(process))
    print(json.dumps([sum(column) for column in zip(*found, strict=True)]))


if __name__ == "__main__":
    main(set(sys.stdin.read().split()))
