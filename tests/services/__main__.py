"""The command line behind scripts/fleet and scripts/test."""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from services.backends import Backends, running_backends
from services.fleet import Fleet, client_env, settings_from_env
from services.kafka import fetch_kafka
from services.minio import fetch_minio
from services.paths import BASE_TAR, BUILD, RELEASE_BIN
from services.ports import HOST, free_port, is_free
from services.process import ServiceError, recorded_pid, start_all, stop_recorded
from services.scratch import scratch_folder
from services.tools import fetch_all_tools

_USUAL_PORT = 7700
_STOP_ORDER = ("dispatcher", "worker-*", "kafka", "minio", "redis")


def _process_folders(folder: Path) -> list[Path]:
    return [path for pattern in _STOP_ORDER for path in sorted(folder.glob(pattern))]


def _write_env(path: Path, variables: Mapping[str, str]) -> None:
    """Writes NAME=value lines that only the user who asked, through sudo or not, can read."""
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.writelines(f"{name}={value}\n" for name, value in variables.items())
        if os.geteuid() == 0 and "SUDO_UID" in os.environ:
            os.fchown(file.fileno(), int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"]))


def _start_programs(folder: Path, backends: Backends, workers: int) -> None:
    port = _USUAL_PORT if is_free(_USUAL_PORT) else free_port()
    settings = {"listen": f"{HOST}:{port}", **settings_from_env()}
    fleet = Fleet(folder, RELEASE_BIN, backends.services, workers, **settings)
    print(f"Starting a dispatcher and {workers} worker{'' if workers == 1 else 's'}")
    if not BASE_TAR.exists():
        print(f"The first worker makes the base template, once; see {folder}/worker-1/log")
    fleet.start()
    _write_env(folder / "client.env", client_env(fleet.url, fleet.api_key))
    print(f"The fleet is at {fleet.url}, with its logs in {folder}/*/log. To use it:\n")
    print(f"    set -a; . {shlex.quote(os.path.relpath(folder / 'client.env'))}; set +a")
    print(f"    {os.path.relpath(RELEASE_BIN / 'mayfly')} run -- echo hello")


def start(args: argparse.Namespace) -> int:
    folder = args.folder.resolve()
    if running := [path.name for path in _process_folders(folder) if recorded_pid(path)]:
        raise ServiceError(f"already running: {', '.join(running)}; run `make fleet-stop` first")
    backends = Backends(folder)
    print("Starting Kafka, Redis and MinIO")
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(stop, args)
        start_all(backends.processes)
        _write_env(folder / "services.env", backends.services.env())
        if args.services_only:
            print(f"Their addresses and credentials are in {folder}/services.env")
        else:
            _start_programs(folder, backends, args.workers)
        on_failure.pop_all()
    return 0


def stop(args: argparse.Namespace) -> int:
    stopped = [path.name for path in _process_folders(args.folder) if stop_recorded(path)]
    for name in ("client.env", "services.env"):
        (args.folder / name).unlink(missing_ok=True)
    print(f"Stopped {', '.join(stopped)}" if stopped else "Nothing was running")
    return 0


def fetch(_: argparse.Namespace) -> int:
    fetch_kafka()
    fetch_minio()
    return 0


def tools(_: argparse.Namespace) -> int:
    fetch_all_tools()
    return 0


def run(args: argparse.Namespace) -> int:
    with scratch_folder("services") as folder, running_backends(folder) as backends:
        env = os.environ | backends.services.env("MAYFLY_TEST_")
        with subprocess.Popen(args.command, env=env) as child:
            # The command cleans up after itself, and needs the services until it has. A terminal
            # sends it SIGINT directly.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    return child.returncode


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fleet")
    verbs = parser.add_subparsers(required=True)
    for action, purpose in (
        (start, "start a fleet in the background"),
        (stop, "stop what `start` started"),
        (fetch, "download Kafka and MinIO"),
        (tools, "download the programs that only the tests run"),
        (run, "run a command beside fresh services, named in its MAYFLY_TEST_* variables"),
    ):
        verbs.add_parser(action.__name__, help=purpose).set_defaults(action=action)
    for verb in ("start", "stop"):
        verbs.choices[verb].add_argument(
            "--folder", type=Path, default=BUILD / "fleet", help="where data and logs are kept"
        )
    verbs.choices["start"].add_argument(
        "--workers", type=int, default=os.environ.get("WORKERS", "2"), help="default: $WORKERS or 2"
    )
    verbs.choices["start"].add_argument(
        "--services-only", action="store_true", help="Kafka, Redis and MinIO, without mayfly"
    )
    verbs.choices["run"].add_argument("command", nargs=argparse.REMAINDER)
    return parser


def main() -> int:
    args = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(args.action(args))
    except (ServiceError, OSError) as error:
        print(f"fleet: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
