"""The longest that one script holds Redis."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Iterator

from bench.bounds.rig import Rig
from bench.report import verdict

_LOGGED_FROM_MS = 1
_MOST_MS = 10


@dataclasses.dataclass
class Watch:
    """Reads Redis's slow log for each phase."""

    rig: Rig
    lines: list[str] = dataclasses.field(default_factory=list)

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        redis = self.rig.redis
        redis.config_set("slowlog-log-slower-than", _LOGGED_FROM_MS * 1000)
        redis.config_set("slowlog-max-len", 1_000_000)
        redis.slowlog_reset()
        begin = time.perf_counter()
        yield
        elapsed_s = time.perf_counter() - begin
        times = [each["duration"] / 1000 for each in redis.slowlog_get(-1)] or [_LOGGED_FROM_MS]
        self.lines.append(
            f"  {name}: {elapsed_s:.2f} s; longest script {max(times):.1f} ms "
            f"(median {statistics.median(times):.1f} of {len(times)} slow ones); "
            f"target at most {_MOST_MS}: {verdict(max(times) <= _MOST_MS)}"
        )
