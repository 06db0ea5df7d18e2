"""What holds on every local runtime. Each has a fleet whose worker, on an island, has no other.

The tests that are imported run here too, on these fleets.
"""

# ruff: noqa: F401

import contextlib
import os
from pathlib import Path

import pytest

from harness.api import ending
from harness.microvm import microvm_settings
from harness.previews import serve_in
from harness.sandboxes import LiveSandbox
from harness.waiting import wait_until
from island.land import OTHER_V4, PUBLIC_V4
from test_cancel import test_a_running_job_may_tidy_up_and_is_not_retried
from test_files import test_inputs_count_against_the_disk, test_one_jobs_outputs_are_anothers_inputs
from test_jobs import (
    test_a_failure_says_why,
    test_a_list_is_run_as_it_is_and_text_goes_to_a_shell,
    test_a_result_has_everything_and_matches_its_schema,
    test_stdin_is_text_or_a_blob_or_empty,
    test_the_base_template_has_its_tools,
    test_the_environment_is_the_jobs_and_none_of_the_workers,
)
from test_lanes import (
    printed,
    test_a_lanes_daemons_die_with_it_and_the_others_run_on,
    test_inputs_are_shared_and_read_only,
    test_ten_lanes_each_have_a_user_a_folder_a_log_and_a_result,
)
from test_logs import test_a_follower_gets_bytes_while_the_job_runs
from test_network import (
    settled_island,
    test_a_list_allows_its_names_wildcards_ports_and_ranges,
    test_bytes_arrive_whole_in_both_directions,
    test_internet_reaches_public_hosts_by_name_and_address,
    test_private_ranges_and_the_host_are_refused,
    test_the_fleets_services_are_refused_at_a_public_address,
    test_what_a_job_sent_just_before_its_end_still_arrives,
)
from test_previews import (
    test_a_request_arrives_as_it_was_sent,
    test_a_websocket_carries_messages_and_its_end,
    test_large_bodies_go_both_ways,
)
from test_progress import wait_for
from test_sandbox_commands import (
    await_output,
    result,
    send_signal,
    sleepers,
    start,
    test_a_command_gives_its_record_and_its_output,
    test_any_signal_can_be_sent,
    test_input_is_given_whole_or_streamed,
    test_killing_every_process_from_inside_spares_the_sandbox,
)
from test_sandbox_files import (
    files,
    test_a_file_is_written_with_its_folders_and_read_back,
    test_a_full_disk_is_told_apart_and_destroys_nothing,
    test_a_watch_tells_each_kind_of_change,
    test_every_size_arrives_whole,
    test_the_users_permissions_hold,
)
from test_sandbox_saving import (
    pause_and_resume,
    snapshot,
    test_a_pause_keeps_what_every_sandbox_starts_with,
)

MIB = 1 << 20
FIRST_SLOT_ID = 1879048192

# Each runtime, and what else its worker needs.
RUNTIMES = {
    "namespace": lambda site: {},
    "gvisor": lambda site: {},
    "microvm": microvm_settings,
}


@pytest.fixture(scope="module", params=RUNTIMES)
def runtime(request):
    return request.param


@pytest.fixture(scope="module", autouse=True)
def island(site, runtime):
    settings = {"worker_runtimes": runtime, "worker_warm": 1, "worker_lease": "10s"}
    with settled_island(site, **settings, **RUNTIMES[runtime](site)) as island:
        island.api.apply_project("default", runtime=runtime)
        yield island


@pytest.fixture
def fleet(island):
    return island.fleet


@pytest.fixture(scope="module")
def preview(island):
    sandbox = LiveSandbox(island.api)
    yield serve_in(sandbox)
    sandbox.kill()


def output_of(api, command, **fields):
    job = api.run(command, **fields)
    assert ending(job) == ("succeeded", None, 1), job
    return job["stdout"]


# Commands


def test_only_the_namespace_runtime_shows_the_hosts_kernel(api, runtime):
    seen = output_of(api, "uname -rv; hostname").splitlines()
    assert (seen[0] == f"{os.uname().release} {os.uname().version}") == (runtime == "namespace")
    assert seen[1] == "mayfly"


def test_doctor_launches_it(cli, fleet, runtime):
    report = cli.with_env(**fleet.env)("doctor").out
    name = "sandbox" if runtime == "namespace" else runtime
    (row,) = (line for line in report.splitlines() if line.split()[1:2] == [name])
    assert row.startswith("ok") and " ran " in row


def test_root_has_the_same_few_capabilities_and_the_user_none(api):
    script = "grep -E '^Cap(Eff|Bnd)' /proc/self/status | cut -f2; ls /proc/self/fd"
    for user, held in (("user", 0), ("root", 0x800405FB)):
        effective, bounding, *descriptors = output_of(api, script, user=user).split()
        assert (int(effective, 16), int(bounding, 16)) == (held, 0x800405FB)
        assert descriptors == [*"0123"]


@pytest.mark.parametrize("user", ["user", "root"])
def test_the_standard_streams_can_be_opened_by_name(api, user):
    job = api.run("cat /dev/stdin >/dev/stdout; echo err >/dev/stderr", stdin="in", user=user)
    assert (job["stdout"], job["stderr"]) == ("in", "err\n")


def test_a_job_finds_nothing_of_the_one_before_it(api):
    places = "/left /tmp/left /job/left /dev/shm/left"
    for _ in range(3):
        assert output_of(api, f"ls {places} 2>/dev/null; touch {places}", user="root") == ""


def test_progress_is_told(api):
    job = api.submit("echo 1/4 first >$MAYFLY_PROGRESS; echo 1/2 half >/dev/progress; sleep 999")
    wait_for(api, job, 0.5, "half")
    assert api.cancel(job, wait="60s")["state"] == "cancelled"


def test_a_kill_ends_what_a_live_command_has_started_and_no_other(sandbox):
    start(sandbox, ["sleep", "900"])
    command = start(sandbox, "s=sleep; $s 901 & setsid $s 902 & (setsid $s 903 &); wait")
    wait_until(lambda: len(sleepers(sandbox)) == 4, "all sleepers")
    send_signal(sandbox, command, "KILL")
    wait_until(lambda: sleepers(sandbox) == [900], "its sleepers to die")


def test_a_terminal_has_a_size_and_takes_lines(sandbox):
    script = "stty size; read line; echo got $line; exit 5"
    command = start(sandbox, script, terminal={"cols": 100, "rows": 30})
    await_output(sandbox, command, "30 100\r\n")
    sandbox.call("POST", f"{command}/input", b"this\n")
    await_output(sandbox, command, "got this\r\n")
    assert result(sandbox, command)["exit_code"] == 5


# Caps

FORKS = """
import os, time
for count in range(99):
    try: os.fork() or time.sleep(999)
    except BlockingIOError: print(count); raise
"""


@pytest.mark.parametrize(
    ("command", "limits", "reason", "printed"),
    [
        ("echo up; sleep 1; tail /dev/zero", {"memory": "64MiB"}, "out_of_memory", "up\n"),
        ("cat /dev/zero >/dev/shm/f", {"memory": "64MiB"}, "out_of_memory", ""),
        (["python3", "-uc", FORKS], {"processes": 9}, "too_many_processes", "8\n"),
        (
            "cat /dev/zero >/tmp/f || ! du -m /tmp/f",
            {"disk": "5000KiB"},
            "disk_full",
            "5\t/tmp/f\n",
        ),
        ("trap '' TERM; sleep 999", {"timeout": "1s"}, "timeout", ""),
    ],
    ids=["memory", "shared-memory", "processes", "disk", "timeout"],
)
def test_each_cap_holds_and_gives_its_reason(api, command, limits, reason, printed):
    job = api.run(command, limits=limits)
    assert (ending(job), job["stdout"]) == (("failed", reason, 1), printed), job
    assert f"limits.{next(iter(limits))}" in job["message"]


def test_a_job_may_use_most_of_its_memory_and_write_more_than_that(api):
    script = (
        "python3 -c 'b\"x\" * (44 << 20)' && dd if=/dev/zero of=f bs=1M count=150 && stat -c %s f"
    )
    assert output_of(api, script, limits={"memory": "64MiB"}) == f"{150 * MIB}\n"


def test_processor_time_is_capped_and_counted(api):
    spin = "timeout 3 sh -c 'while :; do :; done'"
    usage = api.run(f"{spin} & {spin}; wait", limits={"cpu": 0.25})["usage"]
    assert 0 < usage["cpu_ms"] <= 0.5 * usage["wall_ms"] + 200


@pytest.mark.parametrize(("cpu", "cores"), [(0.5, 1), (1.5, 2)])
def test_the_machine_is_as_large_as_the_limits(api, cpu, cores):
    script = "nproc; grep -c ^processor /proc/cpuinfo; grep MemTotal /proc/meminfo"
    seen = output_of(api, script, limits={"cpu": cpu, "memory": "200MiB"}).split()
    assert seen == [str(cores), str(cores), "MemTotal:", str(200 * 1024), "kB"]


def test_a_live_sandbox_tells_its_usage_and_is_held_to_its_memory(make_sandbox, runtime):
    sandbox = make_sandbox(limits={"memory": "128MiB"})
    sandbox.sh("head -c 20M /dev/zero >/tmp/f; head -c 30M /dev/zero >/dev/shm/f")
    sample = sandbox.call("GET", "/usage")["samples"][-1]
    assert 19 * MIB < sample["disk_bytes"] < 21 * MIB
    assert sample["memory_bytes"] > 29 * MIB
    if runtime == "gvisor":  # It cannot lose one process to the host's kernel and go on.
        sandbox.api.post(f"{sandbox.path}/commands", {"command": ["tail", "/dev/zero"]})
        wait_until(lambda: sandbox.status()["state"] == "lost", "it to end", 120)
        assert "raise limits.memory" in sandbox.status()["message"]
    else:
        assert sandbox.run(["tail", "/dev/zero"])["reason"] == "out_of_memory"
        assert sandbox.sh("stat -c %s /tmp/f") == f"{20 * MIB}\n"


def test_sudo_works_in_a_live_sandbox_or_says_why_not(sandbox, runtime):
    record = sandbox.run("sudo id -u")
    if runtime == "gvisor":
        assert "no new privileges" in record["stderr"]
    else:
        assert record["stdout"] == "0\n"


# Networks and lanes


def test_there_is_no_network_by_default(api):
    script = f"tail -n +3 /proc/net/dev | cut -d: -f1; curl -s {PUBLIC_V4} || echo $?"
    assert output_of(api, script).split() == ["lo", "7"]


def test_a_live_sandboxs_network_can_be_changed(make_sandbox):
    sandbox = make_sandbox(network={"allow": [PUBLIC_V4]})
    fetch = f"for host in {PUBLIC_V4} {OTHER_V4}; do curl -s $host || echo refused; done"
    assert sandbox.sh(fetch).split() == ["hello", "refused"]
    sandbox.call("PUT", "/network", {"network": {"allow": [OTHER_V4]}})
    assert sandbox.sh(fetch).split() == ["refused", "hello"]


MARKER = """
import os, socket
for place in ("/job", "/tmp", "/var/tmp", "/dev/shm"): open(place + "/mark", "w")
caller, _ = socket.create_server(("127.0.0.1", 7000)).accept()
caller.recv(1)
print("unharmed")
"""

SEEKER = """
import glob, os, socket, time
while (marker := socket.socket()).connect_ex(("127.0.0.1", 7000)): time.sleep(0.02)
try: os.kill(-1, 9)
except OSError: pass
print([mark for depth in range(5) for mark in glob.glob("/[!p]*" + "/*" * depth + "/mark")])
print([path for path in glob.glob("/proc/[0-9]*/cmdline") if "unh" "armed" in open(path).read()])
print(os.listdir("/job/out"))
"""


def test_lanes_see_neither_the_files_nor_the_processes_of_each_other(api):
    lanes = {"marker": ["python3", "-c", MARKER], "seeker": ["python3", "-c", SEEKER]}
    assert printed(api, lanes) == {"marker": "unharmed\n", "seeker": "[]\n" * 3}


# Layers

CHANGES = """
    rm /usr/bin/git; rm -r /etc/apt; mkdir /etc/apt; echo new >/etc/apt/only; echo more >>/etc/issue
    cd /tmp; echo twin >one; ln one two; ln -s one link; chown 12:34 one; chmod 4751 one
    touch -d @1000000000 one
"""
SURVEY = """
    ls -d /usr/bin/git /etc/apt/* 2>/dev/null; tail -1 /etc/issue
    cd /tmp; stat -c '%h %u:%g %a %Y' two; cat link
"""
CHANGED = "/etc/apt/only\nmore\n2 12:34 4751 1000000000\ntwin\n"


def test_a_saved_layer_has_what_the_job_added_changed_and_deleted(api):
    layer = api.run(CHANGES, user="root", save_layer=True)["layer"]
    template = api.post("/v1/templates", {"from": "base", "layers": [layer]}).json()["id"]
    assert output_of(api, SURVEY, template=template, user="root") == CHANGED


def test_pauses_and_snapshots_keep_the_same(api, make_sandbox):
    sandbox = make_sandbox(user="root")
    sandbox.sh(CHANGES)
    start(sandbox, ["sleep", "900"])
    template = snapshot(sandbox)
    assert sleepers(sandbox) == [900]
    pause_and_resume(sandbox)
    assert (sandbox.sh(SURVEY), sleepers(sandbox)) == (CHANGED, [])
    assert make_sandbox(template=template, user="root").sh(SURVEY) == CHANGED


def test_a_mounted_input_is_read_only_even_to_root(api):
    inputs = {"model": {"blob": api.put_blob(b"weights\n"), "mount": True}}
    script = "echo >>model || chmod 777 model || cat model"
    assert output_of(api, script, inputs=inputs, user="root") == "weights\n"


# Endings

# In this order: gVisor hangs up on a group that a process leaves while another in it is stopped.
CLINGING = (
    "setsid sh -c 'trap \"\" TERM HUP; sleep 999 &'; sleep 999 & kill -STOP $!; echo clinging"
)


def family_of(worker):
    """The folder in /proc of each of its descendants, and that one's user."""
    parents, users = {}, {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            status = dict(line.split(":", 1) for line in (folder / "status").open())
            parents[folder], users[folder] = int(status["PPid"]), int(status["Uid"].split()[0])
    family, elders = {}, {worker.pid}
    while children := [folder for folder, parent in parents.items() if parent in elders]:
        family |= {child: users[child] for child in children}
        elders = {int(child.name) for child in children}
    return family


def holdings_of(family):
    """Their slots' cgroups and their volumes, by inode: another worker may take a free name."""
    paths = set()
    for folder, user in family.items():
        with contextlib.suppress(OSError):
            devices = {
                line.split()[0] for line in (folder / "mounts").open() if "/dev/loop" in line
            }
            paths |= {Path("/sys/block", Path(device).name, "loop") for device in devices}
        if user >= FIRST_SLOT_ID:
            slot = f"mayfly-slot-{(user - FIRST_SLOT_ID) >> 16}"
            paths |= {Path(top) for top, _, _ in os.walk("/sys/fs/cgroup") if top.endswith(slot)}
    return inodes_of(paths)


def inodes_of(paths):
    inodes = set()
    for path in paths:
        with contextlib.suppress(OSError):
            inodes.add((path, path.stat().st_ino))
    return inodes


def await_gone(inodes, what):
    assert inodes
    wait_until(lambda: inodes.isdisjoint(inodes_of(path for path, _ in inodes)), what, 60)


@pytest.fixture
def bare_worker(island):
    """The worker, started anew with no sandbox but those that a test asks for."""
    worker = island.worker
    usual = dict(worker.env)
    worker.stop(120)
    worker.env["MAYFLY_WORKER_WARM"] = "0"
    worker.start()
    yield worker
    worker.env.update(usual)
    if not worker.running:
        worker.start()


def test_a_resume_follows_no_link_that_lies_where_the_launcher_mounts(
    bare_worker, make_sandbox, runtime
):
    """The links are planted on its volume, as a gVisor that has been taken over could do it."""
    sandbox = make_sandbox(user="root")
    sandbox.sh("echo kept >/mark")
    uppers = [folder / "cwd/volume/upper" for folder in family_of(bare_worker)]
    uppers = [upper for upper in uppers if os.path.exists(upper / "mark")]
    assert len(uppers) == (runtime != "microvm")  # The host never mounts a guest's disk.
    for upper in uppers:
        owner = upper.stat().st_uid
        for name in (".mayfly-init", ".mayfly-stat.so"):
            (upper / name).symlink_to("/dev/zero")
            os.lchown(upper / name, owner, owner)
    pause_and_resume(sandbox)
    assert sandbox.sh("cat /mark") == "kept\n"


def test_no_process_outlives_its_job_and_none_is_the_hosts_root(api, bare_worker):
    job = api.submit(f"{CLINGING}; wait", network="internet", user="root")
    api.wait_log(job, "clinging")
    family = family_of(bare_worker)
    confined = {folder for folder, user in family.items() if user >= FIRST_SLOT_ID}
    names = {(folder / "comm").read_text() for folder in set(family) - confined}
    assert names == {"mayfly-launcher\n"}
    processes = inodes_of(confined)
    assert api.cancel(job, wait="60s")["state"] == "cancelled"
    await_gone(processes, "its processes to die")


def test_a_killed_worker_leaves_nothing_and_its_job_runs_again(api, bare_worker):
    job = api.submit(f"{CLINGING}; test $MAYFLY_ATTEMPT = 2 || wait")
    api.wait_log(job, "clinging")
    family = family_of(bare_worker)
    processes, holdings = inodes_of(family), holdings_of(family)
    bare_worker.kill()
    await_gone(holdings, "its volumes and cgroups to go")
    await_gone(processes, "its processes to die")
    bare_worker.start()
    assert ending(api.wait(job, "120s")) == ("succeeded", None, 2)
