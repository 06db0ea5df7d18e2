"""What a run prints at its end."""

import collections
from collections.abc import Iterator, Sequence

from chaos.checker import Violation
from chaos.history import History
from chaos.stage import Figure

_EXAMPLES = 5


def describe_run(history: History) -> Iterator[str]:
    endings = collections.Counter(f.reason or f.state for f in history.last_answers.values())
    yield f"{len(history.acknowledged)} jobs acknowledged, {len(history.starts)} starts seen"
    yield f"Among them, the jobs of {len(history.pipeline_states)} pipelines"
    yield "Endings: " + ", ".join(f"{count} {name}" for name, count in endings.most_common())


def describe_figures(figures: Sequence[Figure]) -> Iterator[str]:
    for figure in sorted(figures, key=lambda figure: figure.name):
        verdict = "met" if figure.seconds <= figure.target_s else "MISSED"
        yield f"{figure.name}: {figure.seconds:.1f} s; target {figure.target_s:g} s: {verdict}"


def describe_violations(violations: Sequence[Violation]) -> Iterator[str]:
    for rule, count in collections.Counter(each.rule for each in violations).items():
        yield f"VIOLATED, {count} times: {rule}"
        for each in [each for each in violations if each.rule == rule][:_EXAMPLES]:
            yield f"    {each.subject}: {each.detail}"
    if not violations:
        yield "Every check passed"
