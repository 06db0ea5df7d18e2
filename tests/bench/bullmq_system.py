"""BullMQ on Redis: two Node.js processes of four slots each."""

import contextlib
import json
import secrets
import subprocess
from pathlib import Path
from typing import Any

from bench.bubblewrap import bubblewrap_prefix
from bench.peer import Peer
from bench.system import TIMEOUT_S, BenchError, Server
from services.ports import HOST, free_port
from services.process import Process
from services.redis import Redis

_PROGRAMS = Path(__file__).with_name("bullmq")
_PROCESSES = 2
_SLOTS = 4


class BullmqSystem(Peer, Server):
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        super().__init__(folder, stack)
        self._redis_port = port = str(self.keep_running(Redis(folder / "redis")).port)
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
        return float(self._call("runBurst", [{"command": command}] * count))

    def run_transfers(self, jobs: list[dict[str, object]]) -> float:
        return float(self._call("runBurst", jobs))

    def run_chain(self, command: list[str], length: int) -> float:
        return float(self._call("runChain", command, length))

    def run_fan_out(self, command: list[str], width: int) -> float:
        return float(self._call("runFanOut", command, width))

    def count_succeeded(self) -> int:
        return int(self._call("countSucceeded"))

    def only_take_submits(self) -> None:
        self._call("pause")
        port = str(free_port())
        self.url, self.api_key = f"http://{HOST}:{port}", secrets.token_hex(16)
        server = ["node", f"{_PROGRAMS}/server.js", self._redis_port, port, self.api_key]
        self.keep_running(Process(self.folder / "server", server)).wait_for_log("listening")

    def count_waiting(self) -> int:
        return int(self._call("countWaiting"))

    def _call(self, method: str, *parameters: object) -> Any:
        assert self._client.stdin and self._client.stdout
        print(json.dumps([method, *parameters]), file=self._client.stdin, flush=True)
        if not (answer := self._client.stdout.readline()):
            raise BenchError(f"BullMQ's client exited in {method}")
        return json.loads(answer)
