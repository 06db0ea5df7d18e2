"""How long one project's flood of jobs holds up another's single job."""

import concurrent.futures
import itertools
import statistics
import time
from collections.abc import Callable, Iterator

from bench.bounds.rig import Rig
from bench.report import verdict
from bench.system import BenchError
from harness.api import Api

_MOST_MS = 1000
_SAMPLES = 8
_PAUSE_S = 0.1


def measure_fairness(rig: Rig, depth: int) -> Iterator[str]:
    """The flood's jobs are no-ops, so a slot comes free every few milliseconds."""
    other = rig.api.apply_project("other")
    _start_ms(other)
    names = (f"new-{number}" for number in itertools.count())
    cases: dict[str, Callable[[], float]] = {
        "another project's job": lambda: _start_ms(other),
        "the first of a new queue": lambda: _start_ms(other, queue=next(names)),
        "the first of a new project": lambda: _start_ms(rig.api.apply_project(next(names))),
    }
    during: dict[str, list[float]] = {name: [] for name in cases}
    with concurrent.futures.ThreadPoolExecutor() as pool:
        flood = pool.submit(rig.submit_no_ops, depth)
        for name in itertools.cycle(cases):
            if flood.done():
                break
            during[name].append(cases[name]())
        flood.result()
    after = {name: [case() for _ in range(_SAMPLES)] for name, case in cases.items()}
    if rig.waiting() == 0 or not all(during.values()):
        raise BenchError(f"a flood of {depth} was over too soon")

    for moment, samples in (("While one project submits", during), ("After it has sent", after)):
        yield f"{moment} {depth:,} jobs, the time from submit to start of:"
        for name, times in samples.items():
            yield (
                f"  {name}: {statistics.median(times):.0f} ms, at most {max(times):.0f} "
                f"of {len(times)}; target under {_MOST_MS}: {verdict(max(times) < _MOST_MS)}"
            )


def _start_ms(api: Api, **fields: str) -> float:
    """By the job's own reading of the clock."""
    time.sleep(_PAUSE_S)
    submitted_ns = time.time_ns()
    result = api.run(["/bin/date", "+%s%N"], "60s", **fields)
    return (int(result["stdout"]) - submitted_ns) / 10**6
