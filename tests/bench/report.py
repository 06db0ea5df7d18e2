"""Sums up the rounds, and compares mayfly with the faster peer."""

import dataclasses
import math
import os
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.measure import Rate, Round, Shapes

_LEAST_THROUGHPUT_RATIO = 2
_MOST_LATENCY_RATIO = 0.5
_MOST_TAIL_RATIO = 0.7
_MOST_SHAPE_RATIOS = {"chain": 0.5, "fan-out": 0.6}


@dataclasses.dataclass(frozen=True)
class Summary:
    jobs_per_s: float
    spread: str
    p50_ms: float
    p99_ms: float
    cpu_ms_per_job: float


def summarise(rounds: Sequence[Round]) -> Summary:
    rates = [each.jobs_per_s for each in rounds]
    latencies = sorted(latency for each in rounds for latency in each.latencies_ms)
    return Summary(
        jobs_per_s=statistics.median(rates),
        spread=f"{min(rates):.0f}-{max(rates):.0f}",
        p50_ms=statistics.median(latencies),
        p99_ms=latencies[math.ceil(0.99 * len(latencies)) - 1],
        cpu_ms_per_job=statistics.median(each.cpu_ms_per_job for each in rounds),
    )


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else os.uname().machine
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, Linux {os.uname().release}"


def format_table(summaries: Mapping[str, Summary]) -> list[str]:
    row = "| {:<7} | {:>6} | {:>9} | {:>6} | {:>6} | {:>10} |".format
    lines = [
        row("system", "jobs/s", "range", "p50 ms", "p99 ms", "CPU ms/job"),
        "|---------|-------:|----------:|-------:|-------:|-----------:|",
    ]
    for name, each in summaries.items():
        times = (f"{ms:.2f}" for ms in (each.p50_ms, each.p99_ms, each.cpu_ms_per_job))
        lines.append(row(name, f"{each.jobs_per_s:.0f}", each.spread, *times))
    return lines


def format_ratios(summaries: Mapping[str, Summary]) -> list[str]:
    """Nothing unless mayfly and a peer both ran. The faster peer is chosen for each figure."""
    peers = dict(summaries)
    mayfly = peers.pop("mayfly", None)
    if not mayfly or not peers:
        return []
    rates = {name: each.jobs_per_s for name, each in peers.items()}
    quickest = min(peers, key=lambda name: peers[name].p50_ms)
    latency = mayfly.p50_ms / peers[quickest].p50_ms
    steadiest = min(peers, key=lambda name: peers[name].p99_ms)
    tail = mayfly.p99_ms / peers[steadiest].p99_ms
    return [
        _compare_rates(mayfly.jobs_per_s, rates, _LEAST_THROUGHPUT_RATIO),
        f"p50:    {latency:.2f}x {quickest}'s; target at most {_MOST_LATENCY_RATIO}x: "
        + verdict(latency <= _MOST_LATENCY_RATIO),
        f"p99:    {tail:.2f}x {steadiest}'s; target at most {_MOST_TAIL_RATIO}x: "
        + verdict(tail <= _MOST_TAIL_RATIO),
    ]


def format_rates(rounds: Mapping[str, Sequence[Rate]], least_ratio: float) -> list[str]:
    row = "| {:<7} | {:>6} | {:>13} | {:>10} |".format
    lines = [
        row("system", "jobs/s", "range", "CPU ms/job"),
        "|---------|-------:|--------------:|-----------:|",
    ]
    medians = {}
    for name, its_rounds in rounds.items():
        rates = [each.jobs_per_s for each in its_rounds]
        medians[name] = statistics.median(rates)
        cpu_ms = statistics.median(each.cpu_ms_per_job for each in its_rounds)
        spread = f"{min(rates):.0f}-{max(rates):.0f}"
        lines.append(row(name, f"{medians[name]:.0f}", spread, f"{cpu_ms:.3f}"))
    if (mayfly := medians.pop("mayfly", None)) and medians:
        lines += ["", _compare_rates(mayfly, medians, least_ratio)]
    return lines


def _compare_rates(mayfly: float, peers: Mapping[str, float], least_ratio: float) -> str:
    busiest = max(peers, key=lambda name: peers[name])
    ratio = mayfly / peers[busiest]
    target = f"target at least {least_ratio}x: {verdict(ratio >= least_ratio)}"
    return f"jobs/s: {ratio:.2f}x {busiest}'s; {target}"


def format_shapes(rounds: Mapping[str, Sequence[Shapes]]) -> list[str]:
    row = "| {:<7} | {:<7} | {:>6} | {:>11} | {:>10} |".format
    table = [
        row("shape", "system", "ms", "range", "CPU ms/job"),
        "|---------|---------|-------:|------------:|-----------:|",
    ]
    ratios = []
    for shape, most in _MOST_SHAPE_RATIOS.items():
        medians = {}
        for name, its_rounds in rounds.items():
            costs = [cost for each in its_rounds for cost in each[shape]]
            times = [cost.elapsed_ms for cost in costs]
            medians[name] = statistics.median(times)
            cpu_ms = statistics.median(cost.cpu_ms_per_job for cost in costs)
            spread = f"{min(times):.0f}-{max(times):.0f}"
            table.append(row(shape, name, f"{medians[name]:.0f}", spread, f"{cpu_ms:.2f}"))
        if (mayfly := medians.pop("mayfly", None)) and medians:
            peer = min(medians, key=lambda name: medians[name])
            ratio = mayfly / medians[peer]
            ratios.append(
                f"{shape}: {ratio:.2f}x {peer}'s; target at most {most}x: {verdict(ratio <= most)}"
            )
    return [*table, "", *ratios]
