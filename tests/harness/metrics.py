"""A reader of /metrics."""

import re

from harness.api import Api

_LINE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Scrape:
    """`scrape("mayfly_workers")`: the sum of that metric's series that have the labels given."""

    def __init__(self, api: Api) -> None:
        self.text = api.get("/metrics").expect(200).body.decode()
        self._series: dict[str, list[tuple[dict[str, str], float]]] = {}
        for line in self.text.splitlines():
            if found := _LINE.fullmatch(line):
                labels = dict(_LABEL.findall(found[2] or ""))
                self._series.setdefault(found[1], []).append((labels, float(found[3])))

    def values(self, name: str, **labels: str) -> list[float]:
        series = self._series.get(name, [])
        return [value for its, value in series if labels.items() <= its.items()]

    def __call__(self, name: str, **labels: str) -> float:
        values = self.values(name, **labels)
        assert values, f"there is no {name} with {labels}"
        return sum(values)

    @property
    def types(self) -> dict[str, str]:
        return dict(re.findall(r"^# TYPE (\w+) (\w+)$", self.text, re.MULTILINE))
