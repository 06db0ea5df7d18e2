"""BullMQ on Redis: two Node.js processes of four slots each."""

import contextlib
import json
import subprocess
from pathlib import Path
from typing import Any

from bench.bubblewrap import bubblewrap_prefix
from bench.system import TIMEOUT_S, BenchError, System
from services.process import Process
from services.redis import Redis

_PROGRAMS = Path(__file__).with_name("bullmq")
_PROCESSES = 2
_SLOTS = 4


class BullmqSystem(System):
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        super().__init__(folder, stack)
        port = str(self.keep_running(Redis(folder / "redis")).port)
        worker = ["node", f"{_PROGRAMS}/worker.js", port, str(_SLOTS), *bubblewrap_prefix(folder)]
        for number in range(1, _PROCESSES + 1):
            self.keep_running(Process(folder / f"worker-{number}", worker))
        client = ["node", f"{_PROGRAMS}/client.js", port, str(TIMEOUT_S)]
        self._client = stack.enter_context(
            subprocess.Popen(client, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(self._client.terminate)

    def run_one(self, command: list[str]) -> tuple[float, int | None]:
        seconds, exit_code = self._call("runOne", command)
        return seconds, exit_code

    def run_many(self, command: list[str], count: int) -> float:
        return float(self._call("runMany", command, count))

    def run_chain(self, command: list[str], length: int) -> float:
        return float(self._call("runChain", command, length))

    def run_fan_out(self, command: list[str], width: int) -> float:
        return float(self._call("runFanOut", command, width))

    def count_succeeded(self) -> int:
        return int(self._call("countSucceeded"))

    def _call(self, method: str, *parameters: object) -> Any:
        assert self._client.stdin and self._client.stdout
        print(json.dumps([method, *parameters]), file=self._client.stdin, flush=True)
        if not (answer := self._client.stdout.readline()):
            raise BenchError(f"BullMQ's client exited in {method}")
        return json.loads(answer)
