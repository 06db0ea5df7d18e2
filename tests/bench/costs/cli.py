"""`mayfly run -- true` against `runc run`, each from its start to its exit."""

import subprocess
from pathlib import Path

from bench.bounds.rig import Rig
from bench.report import verdict
from bench.runc import Runc
from bench.sandboxes import elapsed_s, medians_s
from bench.system import BenchError
from services.fleet import client_env
from services.paths import RELEASE_BIN

_MOST_RATIO = 0.5
_PAUSE_S = 0.02


def measure_cli(rig: Rig, folder: Path, tries: int) -> str:
    runc = Runc(folder)
    env = client_env(rig.api.url, rig.api_key)
    argv = [str(RELEASE_BIN / "mayfly"), "run", "--", "true"]

    def run_true() -> None:
        if status := subprocess.call(argv, stdin=subprocess.DEVNULL, cwd=folder, env=env):
            raise BenchError(f"mayfly run exited with {status}")

    before = _succeeded(rig)
    own_s, peer_s = medians_s(
        tries, _PAUSE_S, lambda: elapsed_s(run_true), lambda: elapsed_s(runc.run_true)
    )
    if (counted := _succeeded(rig) - before) != tries + 1:
        raise BenchError(f"the command line ran {tries + 1} times, and {counted} jobs succeeded")
    ratio = own_s / peer_s
    return (
        f"`mayfly run -- true` takes {own_s * 1000:.1f} ms, {ratio:.2f}x `runc run`'s "
        f"{peer_s * 1000:.1f}; target at most {_MOST_RATIO}x: {verdict(ratio <= _MOST_RATIO)}"
    )


def _succeeded(rig: Rig) -> int:
    return int(rig.api.get("/v1/stats").expect(200).json()["total"]["succeeded"])
