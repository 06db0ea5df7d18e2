"""What a template and a mounted input cost: the first time on a worker, and from then on."""

import argparse
import contextlib
import os
import statistics
import sys
import time
from pathlib import Path

from bench.options import positive, run_in_scratch
from bench.report import describe_machine
from bench.system import BenchError
from harness.api import Api
from harness.archives import tar_of
from services.fleet import settings_env, settings_from_env
from services.paths import BASE_TAR, RELEASE_BIN
from services.programs import Serve

# Between jobs, so that each finds a warm sandbox and an idle machine.
_PAUSE_S = 0.02


def _time_ms(api: Api, fields: dict[str, object]) -> float:
    time.sleep(_PAUSE_S)
    start = time.perf_counter()
    result = api.post("/v1/jobs", {"command": ["true"], **fields}, wait="120s").json()
    if result.get("state") != "succeeded":
        raise BenchError(f"a job did not succeed: {result}")
    return 1000 * (time.perf_counter() - start)


def _report(api: Api, what: str, jobs: int, **fields: object) -> None:
    first_ms = _time_ms(api, fields)
    later_ms = statistics.median(_time_ms(api, fields) for _ in range(jobs))
    print(f"{what}: first job {first_ms:.0f} ms, then p50 {later_ms:.2f} ms", flush=True)


def _make(api: Api, layers: list[str]) -> str:
    return str(api.post("/v1/templates", {"layers": layers}).expect(201).json()["id"])


def _run(folder: Path, jobs: int, mebibytes: int) -> None:
    settings = {"worker_base_tar": BASE_TAR, **settings_from_env()}
    with contextlib.ExitStack() as stack:
        serve = Serve(folder / "serve", RELEASE_BIN, settings_env(settings))
        stack.callback(serve.stop)
        serve.start()
        api = Api(serve.url, serve.api_key)
        print(describe_machine())
        _report(api, "base", jobs)
        debian = api.put_blob(BASE_TAR.read_bytes())
        _report(api, "Debian, as one new layer", jobs, template=_make(api, [debian]))
        small = [api.put_blob(tar_of({str(number): b""})) for number in range(31)]
        _report(api, "31 small layers on that", jobs, template=_make(api, [debian, *small]))
        weights = api.put_blob(os.urandom(1 << 20) for _ in range(mebibytes))
        inputs = {"weights": {"blob": weights, "mount": True}}
        _report(api, f"base with {mebibytes} MiB mounted", jobs, inputs=inputs)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench-templates")
    parser.add_argument("--jobs", type=positive, default=200, help="of each kind (200)")
    parser.add_argument("--mebibytes", type=positive, default=2048, help="to mount (2048)")
    options = parser.parse_args()
    return run_in_scratch("templates", lambda folder: _run(folder, options.jobs, options.mebibytes))


if __name__ == "__main__":
    sys.exit(main())
