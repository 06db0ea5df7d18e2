"""What the kernel counts of other processes."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path


def children(pids: Iterable[int]) -> list[int]:
    lists = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [int(child) for path in lists for child in path.read_text().split()]


def descendants(pids: Iterable[int]) -> list[int]:
    found = children(pids)
    return found + descendants(found) if found else []


def cpu_s(pids: Iterable[int]) -> float:
    """Of all their threads, and of the children that they have waited for."""
    total = 0.0
    for pid in pids:
        reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
        # This is clock_getcpuclockid(pid), which Python lacks. /proc counts only in ticks.
        total += time.clock_gettime(~pid << 3 | 2)
        total += sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
    return total


def memory_bytes(pids: Iterable[int], kind: str = "Rss") -> int:
    """`kind` is a line of smaps_rollup."""
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(kib) for text in texts for kib in re.findall(rf"\n{kind}: +(\d+)", text)) << 10
