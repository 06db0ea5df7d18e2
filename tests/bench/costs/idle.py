"""The memory and CPU of a fleet that has nothing to do."""

import time
from collections.abc import Iterator

from bench.bounds.rig import NO_OP, Rig
from bench.processes import children, cpu_s, descendants, memory_bytes
from bench.report import verdict
from bench.sandboxes import MIB
from bench.system import BenchError

_MOST_MIB = 30
_MOST_SHARE = 0.005
# A worker remembers its results for ten seconds, and then trims its heap.
_SETTLE_S = 15


def measure_idle(rig: Rig, seconds: int, when: str) -> Iterator[str]:
    time.sleep(_SETTLE_S)
    servers = {each.name: [each.pid] for each in rig.fleet.programs}
    groups = dict(servers)
    for worker in rig.fleet.workers:
        launcher = children([worker.pid])
        warm = descendants(launcher)
        if not warm:
            raise BenchError(f"{worker.name} has no warm sandbox")
        groups[f"{worker.name}'s launcher"] = launcher
        groups[f"{worker.name}'s {len(children(launcher))} warm sandboxes"] = warm
    before = {name: cpu_s(pids) for name, pids in groups.items()}
    time.sleep(seconds)
    shares = {name: (cpu_s(pids) - before[name]) / seconds for name, pids in groups.items()}

    yield f"Idle for {seconds} s, {when}:"
    for name, pids in groups.items():
        rss, pss = (memory_bytes(pids, kind) / MIB for kind in ("Rss", "Pss"))
        line = f"  {name}: {rss:.1f} MiB resident (PSS {pss:.1f}), {shares[name]:.2%} of a core"
        if name in servers:
            line += (
                f"; target at most {_MOST_MIB} MiB: {verdict(rss <= _MOST_MIB)}"
                f"; under {_MOST_SHARE:.1%}: {verdict(shares[name] < _MOST_SHARE)}"
            )
        yield line
    # A fleet that had hung would have been as quiet.
    rig.run_one(NO_OP)
