"""The command line behind scripts/chaos."""

import argparse
import dataclasses
import os
import secrets
import signal
import sys
from pathlib import Path

from chaos import leftovers, report
from chaos.cgroups import Cgroup, private_cgroup
from chaos.checker import Violation, check
from chaos.cluster import Cluster
from chaos.director import Director
from chaos.namespace import run_isolated
from chaos.plan import FULL, SHORT, Fault, Plan, make_plan
from chaos.stage import Stage
from services.paths import BASE_TAR, RELEASE_BIN
from services.scratch import scratch_folder


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="chaos")
    add = parser.add_argument
    add("--seed", type=int, default=secrets.randbelow(10**6), help="by default, a new one")
    add("--short", action="store_true", help="the form that `make test` runs")
    add("--jobs", type=int, help=f"jobs under faults ({FULL.jobs}; short: {SHORT.jobs})")
    add("--lease", type=int, help=f"in seconds ({FULL.lease_s}; short: {SHORT.lease_s})")
    faults = list(Fault)
    add("--faults", nargs="+", type=Fault, choices=faults, default=faults, help="by default, all")
    return parser


def _plan(args: argparse.Namespace) -> Plan:
    form = SHORT if args.short else FULL
    form = dataclasses.replace(
        form, jobs=args.jobs or form.jobs, lease_s=args.lease or form.lease_s
    )
    return make_plan(args.seed, form, list(dict.fromkeys(args.faults)))


def _run(plan: Plan, folder: Path, cgroup: Cgroup) -> int:
    bin_dir = Path(os.environ.get("MAYFLY_TEST_BIN", RELEASE_BIN)).resolve()
    base_tar = Path(os.environ.get("MAYFLY_TEST_BASE_TAR", BASE_TAR)).resolve()
    mounts = leftovers.mount_points()
    cluster = Cluster(folder, cgroup, bin_dir, base_tar, plan)
    cluster.start()
    stage = Stage(cluster, plan)
    director = Director(stage)
    director.play()
    print("", *report.describe_run(stage.history), sep="\n")
    print(f"Uploads cut short by a worker's death: {stage.uploads_cut_short}")
    print(f"Unfinished uploads that MinIO forgot in a restart: {len(stage.forgotten_uploads)}")
    violations = check(stage.history) + leftovers.await_sweep(stage)
    violations += leftovers.stop_fleet(cluster, mounts)
    violations += [
        Violation("sanitizer", "found", text) for text in cluster.sanitizers.take_reports()
    ]
    print(*report.describe_figures(director.figures), sep="\n")
    print(*report.describe_violations(violations), sep="\n")
    return 1 if violations else 0


def main() -> int:
    args = _parser().parse_args()
    plan = _plan(args)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Seed {args.seed}", file=sys.stderr)
    try:
        with scratch_folder("chaos") as folder, private_cgroup() as cgroup:
            status = run_isolated(lambda: _run(plan, folder, cgroup))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if status != 0:
        print(f"chaos: seed {args.seed} failed; see build/logs/chaos", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
