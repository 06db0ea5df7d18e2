"""What a job can see, use up and leave behind: on this machine, and in a guest with cgroup v2."""

import contextlib
import io
import tarfile

import pytest

from harness.sandboxes import LiveSandbox
from harness.waiting import wait_until
from probe import roots
from probe.machine import guest_machine, this_machine

MIB = 1 << 20
USERS = pytest.mark.parametrize("user", ["user", "root"])
FIRST_ID = "read _ first _ </proc/self/uid_map; echo $first"


@pytest.fixture(scope="module", params=[this_machine, guest_machine], ids=["here", "guest"])
def machine(request, site):
    roots.fetch()
    with request.param(site) as machine:
        yield machine


@pytest.fixture
def api(machine):
    return machine.api


def printed(api, command, **fields):
    result = api.run(command, **fields)
    assert result["state"] == "succeeded", f"{result['message']}\n{result['stderr']}"
    return result["stdout"]


def pairs(text):
    return dict(line.split(None, 1) for line in text.splitlines())


def seek(word):
    return f"probe seek {word[::-1]}"


@contextlib.contextmanager
def running(api, command, **fields):
    """Yields the job's id, and the host's id for its root."""
    job = api.submit(f"{FIRST_ID}; {command}", **fields)
    api.wait_log(job, "\n")
    try:
        yield job, int(api.logs(job).split()[0])
    finally:
        api.cancel(job)
        api.wait(job)


def processes_of(machine, first_id):
    """How many the job has, as the host sees it. A sandbox that waits has none of this user."""
    return int(machine.sh(f"cat /proc/[0-9]*/status 2>&1 | grep -c '^Uid:.{first_id + 1000}' || :"))


def cgroups_of(machine, first_id):
    slot = (first_id - 1879048192) // 65536
    return machine.sh(f"find /sys/fs/cgroup -name mayfly-slot-{slot} 2>/dev/null || :").split()


def weight_file(machine, first_id):
    """The file, and what it holds for one core and at most."""
    folders = " ".join(cgroups_of(machine, first_id))
    path = machine.sh(f"find {folders} -maxdepth 1 -name cpu.shares -o -name cpu.weight").split()[0]
    return (path, 1024, 262144) if path.endswith("shares") else (path, 100, 10000)


# What a job sees


def test_the_probe_finds_a_canary_that_a_job_is_given(machine, api):
    word = machine.canary
    given = {"env": {"A": word}, "inputs": {"file": {"text": word}, word: {"text": "x"}}}
    found = printed(api, seek(word), **given).split()
    assert {"/job/file", f"/job/{word}"} < set(found)
    assert any(path.endswith("/environ") for path in found)


@USERS
def test_no_file_path_variable_or_key_of_the_host_can_be_found(machine, api, user):
    assert machine.canary in machine.sh(f"cat /proc/{machine.pid}/cmdline /proc/{machine.pid}/fd/7")
    assert printed(api, f"{seek(machine.canary)}; {seek(machine.key)}", user=user) == ""


@USERS
def test_a_command_inherits_three_descriptors_and_no_signal_state(api, user):
    assert printed(api, ["probe", "descriptors"], user=user) == "0\n1\n2\n"
    masks = printed(api, ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], user=user)
    assert masks == f"SigBlk:\t{0:016}\nSigIgn:\t{0:016}\n"


def test_the_only_other_process_is_init(api):
    assert printed(api, "cat /proc/[0-9]*/comm; :", user="root") == "mayfly-init\nsh\n"


def test_every_namespace_is_its_own(machine, api):
    script = "for name in user mnt pid net ipc uts cgroup; do readlink /proc/self/ns/$name; done"
    assert len(set(printed(api, script).split()) - set(machine.sh(script).split())) == 7
    assert printed(api, "hostname") == "mayfly\n"


def test_its_loopback_is_not_the_hosts(machine, api):
    port = machine.listen.rpartition(":")[2]
    assert machine.sh(f"{machine.probe} connect {port}") == "connect done"
    assert printed(api, f"probe connect {port}") == "connect ECONNREFUSED\n"
    assert printed(api, "ip -o link | cut -d: -f2") == " lo\n"


def test_proc_sys_and_dev_tell_nothing_of_the_host(machine, api):
    names = "cmdline config.gz diskstats interrupts kallsyms keys locks modules partitions swaps"
    script = f"cd /proc; cat {names} fs/*/*/* irq/*/* 2>/dev/null | head -c 99"
    assert machine.sh(script) != ""
    assert printed(api, script, user="root") == ""
    assert printed(api, "cd /sys; find . -type f | sort | cut -d/ -f5; ls /dev").split() == [
        *("online", "possible", "present", "fd", "full", "null", "progress", "ptmx", "pts"),
        *("random", "shm", "stderr", "stdin", "stdout", "tty", "urandom", "zero"),
    ]
    assert "mayfly-slot" not in printed(api, "cat /proc/*/cgroup /proc/self/mountinfo")


def test_root_cannot_change_what_it_shares_with_later_jobs(api):
    files = "/proc/meminfo /proc/cmdline /sys/devices/system/cpu/online /dev/null /sys /dev"
    script = f"""
        for file in {files}; do chmod 777 $file || touch $file/new || echo kept; done
        for file in /proc/meminfo /proc/sys/kernel/shmmax; do echo 9 >$file || echo kept; done
        echo -1 >/proc/self/oom_score_adj || echo kept
        mknod /tmp/device c 1 3 || echo kept
    """
    assert printed(api, script, user="root") == "kept\n" * 10


def test_another_job_is_out_of_sight(api, tag):
    places = "/tmp/f /job/f /dev/shm/f"
    holder = f"echo $SECRET | tee {places} >/dev/null; exec nc -l -p 7000 -e echo $SECRET"
    with running(api, holder, env={"SECRET": tag}) as (_, other_id):
        script = f"{FIRST_ID}; {seek(tag)}; probe connect 7000"
        own_id, *rest = printed(api, script, user="root").splitlines()
    assert rest == ["connect ECONNREFUSED"]
    assert abs(int(own_id) - other_id) >= 65536
    assert min(int(own_id), other_id) >= 1879048192


def test_a_mounted_input_shows_neither_the_host_nor_the_jobs_that_share_it(machine, api):
    inputs = {"model": {"blob": api.put_blob(b"weights\n"), "mount": True}}
    with running(api, "probe lock model 999", inputs=inputs) as (job, _):
        api.wait_log(job, "lock done")
        script = f"cat model; probe lock model 0; {seek(machine.canary)}"
        assert printed(api, script, inputs=inputs, user="root") == "weights\nlock done\n"


SURVEY = """
    ls -A / /job /job/out /tmp /dev/shm /etc; stat -c %a:%u / /job /job/out /etc/passwd
    find / -maxdepth 0 -mtime +1; cat /etc/passwd; ipcs; df -P / | tail -1; df -Pi / | tail -1
"""


@pytest.mark.parametrize(
    "litter",
    [
        "for f in /a /job/b out/c /tmp/d /dev/shm/e /etc/passwd; do echo $WORD >>$f; done",
        "ln -s /$WORD /tmp/up; chmod 700 / /job; syslogd -C16; sleep 0.1",
        "yes $WORD | head -c 8000000 >/tmp/big; fsync /tmp/big; rm /tmp/big",
        "probe nest $WORD 700; chmod 0 $WORD",
        # A root that was not written to is kept, so the slightest change has to be noticed.
        "chmod 700 /",
        "chown 7 /",
        "touch -d 2001-01-01 /",
        "rmdir /job/out",
    ],
)
def test_nothing_is_left_for_the_next_job_on_the_same_volume(api, tag, litter):
    def run(script, **fields):
        result = api.run(f"{FIRST_ID}\n{script}", limits={"disk": "9MiB"}, user="root", **fields)
        assert result["state"] == "succeeded", f"{result['message']}\n{result['stderr']}"
        return result["stdout"].partition("\n")[::2]

    def survey_the_same_volume():
        pristine = run(SURVEY)[1]
        littered = run(litter, env={"WORD": tag})[0]
        # Blocks that were free are read too.
        reclaim = f"fallocate -l 8900000 /tmp/f; grep -c {tag[:16]} /tmp/f; rm /tmp/f"
        search = f"{reclaim}; {seek(tag)}" if "$WORD" in litter else ""
        slot, seen = run(f"{SURVEY}\n{search}")
        assert seen == pristine + ("0\n" if search else "")
        return slot == littered

    wait_until(survey_the_same_volume, "a job to follow another in its slot")


# What a job may do


def test_lanes_are_held_in_as_a_job_is_and_kept_apart(api):
    calls = "probe calls; probe descriptors; grep -E '^(Cap|Sig[BI])' /proc/self/status; :"
    marks = "for place in /job /tmp /dev/shm; do echo > $place/mark-$MAYFLY_LANE; done; sleep 0.5"
    look = "echo /job/mark* /tmp/mark* /dev/shm/mark*; set /proc/[0-9]*; echo $#"
    script = f"{calls}; echo 0.5 > $MAYFLY_PROGRESS; {marks}; {look}"
    lanes = api.run(None, lanes={name: {"command": script} for name in "ab"})["lanes"]
    usual = printed(api, calls)
    for name, lane in lanes.items():
        assert (
            lane["stdout"] == f"{usual}/job/mark-{name} /tmp/mark-{name} /dev/shm/mark-{name}\n1\n"
        )
    assert len(lanes) == 2


@USERS
def test_refused_system_calls_fail_with_their_errno(api, user):
    answers = pairs(printed(api, "probe calls", user=user))
    assert len(answers) == 47
    assert {name: errno for name, errno in answers.items() if errno != "ENOSYS"} == {
        "socket:audit": "EPROTONOSUPPORT",
        "ioctl:type": "EPERM",
        "ioctl:type_high": "EPERM",
        "syncfs": "done",  # without effect
        # These pass the filter, and the kernel answers.
        "socket:raw": "EPERM",
        "socket:inet": "EINVAL",
        "ioctl:size": "EBADF",
        "setpriority:higher": "EACCES",
        # Init answers these as the kernel would.
        "sched_getaffinity:nobody": "ESRCH",
        "sched_getaffinity:no_room": "EINVAL",
        "sched_getaffinity:nowhere": "EFAULT",
        "sysinfo:nowhere": "EFAULT",
    }


@pytest.mark.parametrize(("user", "held"), [("user", 0), ("root", 0x800405FB)])
def test_root_has_few_capabilities_and_the_user_none(api, user, held):
    status = pairs(printed(api, "grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status", user=user))
    assert {name: int(value, 16) for name, value in status.items()} == {
        "CapPrm:": held,
        "CapEff:": held,
        "CapBnd:": 0x800405FB,
        "CapInh:": 0,
        "CapAmb:": 0,
        "NoNewPrivs:": 1,
        "Seccomp:": 2,
    }


def test_root_cannot_disturb_init(api):
    assert pairs(printed(api, "probe init", user="root")) == {
        "trace": "EPERM",
        "descriptors": "EACCES",
        "memory": "EACCES",
        "limits": "EPERM",
    }


# Limits


@pytest.mark.parametrize(("cpu", "cores", "mib"), [(0.25, 1, 48), (1.5, 2, 64), (1, 1, 300)])
def test_the_machine_is_as_large_as_the_limits(api, cpu, cores, mib):
    script = """
        probe machine; echo cpuinfo $(grep -c ^processor /proc/cpuinfo)
        echo stat $(grep -c '^cpu[0-9]' /proc/stat); grep MemTotal /proc/meminfo
    """
    assert pairs(printed(api, script, limits={"cpu": cpu, "memory": mib * MIB})) == {
        **dict.fromkeys(["affinity", "sysconf", "cpuinfo", "stat"], str(cores)),
        "memory": str(mib * MIB),
        "MemTotal:": f"{mib * 1024} kB",
    }


def test_a_job_is_not_tied_to_a_core_even_if_it_asks(machine, api):
    allowed = "grep Cpus_allowed: /proc/self/status"
    assert printed(api, f"taskset 1 {allowed}").strip() == machine.sh(allowed)


def test_a_job_gets_its_share_of_processor_time_and_no_more(machine, api):
    share, window = 0.4, 8

    def best_share():
        samples = [tuple(map(int, line.split())) for line in api.logs(job).splitlines()[1:]]
        shares = [0.0]
        for (wall, cpu), (later_wall, later_cpu) in zip(samples, samples[window:], strict=False):
            # A window may hold one period's allowance more than it has periods.
            assert later_cpu - cpu <= share * (later_wall - wall + 100_000) * 1.05
            shares.append((later_cpu - cpu) / (later_wall - wall))
        return max(shares)

    with running(api, "exec probe spin 4", limits={"cpu": share}) as (job, first_id):
        path, core_weight, most_weight = weight_file(machine, first_id)

        def has_had_its_share():
            # Only the limit is to hold it back, however busy the machine is.
            machine.sh(f"echo {most_weight} >{path}")
            return best_share() >= 0.9 * share

        wait_until(has_had_its_share, "two seconds at its full share")
        machine.sh(f"echo {int(share * core_weight)} >{path}")


def test_a_job_weighs_as_much_as_its_limit_until_it_wants_more(machine, api):
    share = 0.1
    with running(api, "exec sleep 999", limits={"cpu": share}) as (_, first_id):
        path, core_weight, _ = weight_file(machine, first_id)
        weight = int(share * core_weight)
        # On a slow machine it uses its whole share just to start, and gives way for that long.
        wait_until(lambda: int(machine.sh(f"cat {path}")) == weight, "it to have its own weight")
    with running(api, "exec probe spin 4", limits={"cpu": share}) as (_, first_id):
        path, _, _ = weight_file(machine, first_id)
        wait_until(lambda: int(machine.sh(f"cat {path}")) <= weight / 10, "it to give way")


@pytest.mark.parametrize(
    ("command", "limits", "reason", "words"),
    [
        (
            f"probe allocate {40 * MIB}",
            {"memory": "32MiB"},
            "out_of_memory",
            "32MiB; raise limits.memory",
        ),
        (
            f"probe allocate {40 * MIB} || sleep 999",
            {"memory": "32MiB"},
            "out_of_memory",
            "limits.memory",
        ),
        (
            f"exec probe write /dev/shm/f {40 * MIB} 0",
            {"memory": "16MiB"},
            "out_of_memory",
            "limits.memory",
        ),
        (
            "exec probe fork 9",
            {"processes": 9},
            "too_many_processes",
            "9 processes; raise limits.processes",
        ),
        ("exec probe spin 9", {"processes": 9}, "too_many_processes", "limits.processes"),
        (f"probe write f {6 * MIB} 0", {"disk": "5MiB"}, "disk_full", "raise limits.disk"),
        (f"exec probe map f {6 * MIB}", {"disk": "5MiB"}, "disk_full", "raise limits.disk"),
        ("probe files 5000 0", {"disk": "5MiB"}, "disk_full", "number of files; raise limits.disk"),
        ("trap '' TERM; sleep 999", {"timeout": "200ms"}, "timeout", "200ms; raise limits.timeout"),
        ("exec probe spin 1", {"timeout": "1s", "cpu": 0.01}, "timeout", "or limits.cpu"),
    ],
)
def test_each_limit_gives_its_own_reason(api, command, limits, reason, words):
    result = api.run(command, limits=limits)
    assert (result["state"], result["reason"]) == ("failed", reason), result
    assert words in result["message"]
    if reason == "out_of_memory":
        allowed = int(limits["memory"].removesuffix("MiB")) * MIB
        assert result["usage"]["peak_memory_bytes"] == pytest.approx(allowed, abs=MIB)


def test_a_job_may_use_all_of_each_limit_whatever_the_last_one_met(api):
    limits = {"memory": "32MiB", "processes": 9, "disk": "17MiB"}
    for _ in range(2):
        assert api.run("probe fork 9; probe allocate 99000000", limits=limits)["state"] == "failed"
        script = f"probe allocate {28 * MIB} && probe write f {17 * MIB} 0 && exec probe fork 8"
        assert printed(api, script, limits=limits) == "8\n"
        idle = api.run("exit 1", limits=limits)
        assert (idle["reason"], idle["usage"]["peak_memory_bytes"] < 3 * MIB) == ("exit", True)


@pytest.mark.parametrize("mib", [1, 16, 5, 40, 33])
def test_the_disk_limit_is_exact_in_every_class_and_after_a_change(api, mib):
    size = printed(api, f"probe write f {50 * MIB} 0 || stat -c %s f", limits={"disk": mib * MIB})
    assert 0 <= int(size) - mib * MIB <= 64 << 10


@pytest.mark.parametrize(
    "command",
    [
        f"probe write f {64 * MIB} {4 * MIB}",
        f"probe write f {32 * MIB} 0 && probe allocate {5 * MIB}",
        f"probe map f {32 * MIB}",
        f"for f in 1 2 3 4; do probe write $f {16 * MIB} 0 & done; wait",
        "probe files 4000 5000",
    ],
)
def test_writing_to_disk_is_never_out_of_memory(api, command):
    result = api.run(command, "140s", limits={"memory": "8MiB", "disk": "100MiB"})
    assert (result["state"], result["stderr"]) == ("succeeded", ""), result
    assert result["usage"]["peak_memory_bytes"] > 7 * MIB


def test_a_flood_of_output_is_cut_and_fails_nothing(api):
    result = api.run("head -c 5000000 /dev/zero | tee /dev/stderr", limits={"logs": "16KiB"})
    assert result["state"] == "succeeded"
    for stream in ("stdout", "stderr"):
        log = api.logs(result["id"], stream)
        assert b"raise limits.logs" in log
        assert log.count(0) == 16 << 10


def test_neighbours_without_restraint_harm_neither_the_worker_nor_a_job(machine, api):
    hogs = ["probe spin 16", "probe swarm", f"probe churn {40 * MIB}", "yes"]
    limits = {"cpu": 0.5, "memory": "64MiB", "processes": 32, "logs": "16KiB"}
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(running(api, f"exec {hog}", limits=limits)) for hog in hogs]
        for number in range(3):
            assert printed(api, f"echo {number} | cat") == f"{number}\n"
        for job, _ in jobs:
            assert (api.job(job)["state"], api.job(job)["attempt"]) == ("running", 1)
    assert [processes_of(machine, first_id) for _, first_id in jobs] == [0] * len(hogs)


def test_jobs_cannot_take_all_the_processes_that_the_host_has(machine, api):
    with running(api, "sleep 999", limits={"processes": 65536}) as (_, first_id):
        (slot,) = (path for path in cgroups_of(machine, first_id) if "/mayfly-jobs/" in path)
        one_job, all_jobs = map(
            int, machine.sh(f"cat {slot}/work/pids.max {slot}/../pids.max").split()
        )
        script = f"cat /proc/sys/kernel/pid_max /proc/sys/kernel/threads-max {slot}/../../pids.max"
        bounds = machine.run(script)[1].split()
    assert all_jobs <= 0.75 * min(int(bound) for bound in bounds if bound.isdecimal())
    assert one_job == min(65536, max(1024, all_jobs // 4))


def test_the_worker_outweighs_a_job(machine):
    nice = int(machine.sh(f"cut -d' ' -f19 /proc/{machine.pid}/stat"))
    leaf = f"/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/{machine.pid}/cgroup)"
    assert nice == -10 or machine.sh(f"cat {leaf}/cpu.weight") == "1000"


# Outputs


def test_only_regular_files_leave_a_sandbox(machine, api):
    script = f"""
        cd out; echo kept >file; ln file hard; mkfifo pipe; mkdir folder
        ln -s {machine.folder}/secret host; ln -s / root; ln -s loop loop; ln -s /dev/zero zero
        ln -s /proc/1/fd/3 channel; ln -s ../.. folder/up; mknod device c 1 5; mknod white c 0 0
        syslogd -n & sleep 0.1
    """
    result = api.run(script, user="root")
    assert [output["path"] for output in result["outputs"]] == ["file", "hard"]
    assert api.output(result["id"], "hard") == b"kept\n"
    assert (result["state"], "only regular files" in result["message"]) == ("succeeded", True)


@pytest.mark.parametrize("make", ["ln -s {folder}", "ln -s /etc", "mkfifo"])
def test_out_and_the_result_are_not_followed_or_waited_for(machine, api, make):
    make = make.format(folder=machine.folder)
    result = api.run(f"rmdir out; {make} out; {make} result.json")
    assert (result["reason"], result["outputs"], result["result"]) == ("output_failed", [], None)
    assert "result.json: is a" in result["message"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("truncate -s 1000G sparse", "larger than 8MiB"),
        (f"probe write f {3 * MIB} 0; ln f g; ln f h", "larger than 8MiB"),
        ("probe nest d 1500", "folders deep"),
        (f"probe nest {'n' * 255} 30", "longer than"),
        ("touch $(printf '\\377')", "not UTF-8"),
        ("mkdir d; touch d/f; chmod 0 d", "out/d: Permission denied"),
    ],
)
def test_outputs_that_cannot_be_taken_fail_the_job_and_say_why(api, script, words):
    result = api.run(f"cd out; {script}", limits={"disk": "8MiB"})
    assert (result["reason"], result["exit_code"], result["outputs"]) == ("output_failed", 0, [])
    assert words in result["message"]


def test_odd_names_and_holes_come_back_as_they_are(api):
    names = [
        "-rf",
        "...",
        " ",
        "a b?#%2e%2e",
        "\"'$(x)*",
        "é\u202e\U0001f41b",
        "n" * 255,
        "..a/b..",
        "a\nb\r\x1b[2J",
        "a\\b",
    ]
    script = (
        'cd out; mkdir ..a; for name; do echo -n "=$name" >"./$name"; done; truncate -s 2M hole'
    )
    job = api.run(["sh", "-c", script, "sh", *names])["id"]
    wanted = {name: f"={name}".encode() for name in names} | {"hole": bytes(2 * MIB)}
    assert {name: api.output(job, name) for name in wanted} == wanted
    with tarfile.open(fileobj=io.BytesIO(api.get(f"/v1/jobs/{job}/outputs").body)) as archive:
        assert sorted(archive.getnames()) == sorted(wanted)


# Live sandboxes


def test_live_sandboxes_are_kept_warm_for_a_project_that_asks(machine, api, tag):
    def count():
        inits = (pid for pid, name in machine.descendants().items() if name == "mayfly-init")
        files = " ".join(f"/proc/{pid}/status" for pid in inits)
        return machine.sh(f"cat {files} /dev/null 2>&1 || :").count("NoNewPrivs:\t0")

    api.apply_project(tag, warm=[{"live": True, "size": 2, "limits": {"disk": "16MiB"}}])
    wait_until(lambda: count() >= 2, "two warm sandboxes")
    api.apply_project(tag)


def test_a_live_sandbox_is_frozen_saved_measured_and_restored(machine, api):
    sandbox = LiveSandbox(api, workdir="/job", limits={"memory": "64MiB", "disk": "32MiB"})
    first_id = int(sandbox.sh(FIRST_ID))
    # Init answers nproc, so a freeze can catch the two in the middle of that.
    sandbox.call("POST", "/commands", {"command": "while :; do nproc >>a; nproc >>z; done"})
    wait_until(lambda: sandbox.run("test -s z")["exit_code"] == 0, "the loop to start")
    template = sandbox.call("POST", "/snapshots", {})["id"]
    ahead, behind = map(int, printed(api, "wc -l <a; wc -l <z", template=template).split())
    assert ahead - behind in (0, 1)
    wait_until(lambda: int(sandbox.sh("wc -l <z")) > behind, "the loop to go on")
    sandbox.sh("head -c 4194304 /dev/zero >/dev/shm/f; echo kept >/tmp/f")
    assert sandbox.call("GET", "/usage")["samples"][-1]["cache_bytes"] > MIB

    sandbox.call("POST", "/pause")
    wait_until(lambda: processes_of(machine, first_id) == 0, "its frozen processes to die")
    sandbox.call("POST", "/resume", {})
    assert sandbox.sh("cat /tmp/f") == "kept\n"
    sandbox.kill()


# Endings

CLINGING = "trap '' TERM HUP; setsid sleep 999 & (setsid probe fork 3 &); sleep 999 & kill -STOP $!"


@pytest.mark.parametrize(
    ("ending", "limits"),
    [("exit 0", {}), ("kill -KILL $$", {}), ("wait", {"timeout": "500ms"})],
)
def test_nothing_outlives_its_job(machine, api, ending, limits):
    result = api.run(f"{FIRST_ID}; {CLINGING}; {ending}", limits=limits, wait="20s")
    assert processes_of(machine, int(result["stdout"].split()[0])) == 0


@pytest.mark.parametrize("machine", [guest_machine], ids=["guest"], indirect=True)
def test_a_job_with_a_network_waits_for_the_tun_module_and_holds_up_no_other(machine, api):
    """Only in the guest, which has no route out."""
    api.apply_project("default", allow_private=["10.0.2.15:7700", "fd00::15"])
    machine.sh("ip address add fd00::15/128 dev lo; httpd -p '[fd00::15]:80' -h /etc")
    urls = "10.0.2.15:7700/healthz [fd00::15]/passwd 10.0.2.15:7701 [fd00::15]:81"
    fetch = f"for url in {urls}; do wget -qO /dev/null http://$url; echo $?; done"
    job = api.submit(f"set -f; {fetch}", network="internet")
    wait_until(lambda: "modprobe tun" in machine.sh("cat log"), "the worker to name the remedy")
    assert printed(api, "echo well") == "well\n"
    machine.sh("insmod tun.ko")
    result = api.wait(job)
    assert (result["stdout"].split(), result["attempt"]) == (["0", "0", "1", "1"], 1), result
    assert result["stderr"].count("Connection refused") == 2
    assert result["message"].startswith("10.0.2.15:7701 is a private address")


@pytest.mark.parametrize("victim", ["worker", "launcher"])
def test_nothing_outlives_its_worker(machine, api, victim):
    job = api.submit(f"{FIRST_ID}; {CLINGING}; echo clinging; wait", at_most_once=True)
    api.wait_log(job, "clinging")
    first_id = int(api.logs(job).split()[0])
    assert processes_of(machine, first_id) >= 3
    family = machine.descendants()
    launcher = next(pid for pid, name in family.items() if name == "mayfly-launcher")
    mounts = " ".join(f"/proc/{pid}/mounts" for pid in family)
    loops = machine.sh(f"cat {mounts} 2>&1 | grep -o '^/dev/loop[0-9]*' | sort -u").split()
    # Another worker may take a number that is free, so each thing is known by its inode.
    images = " ".join(
        f"/sys/block/{loop.removeprefix('/dev/')}/loop/backing_file" for loop in loops
    )
    survey = f"""
        cat {images} 2>/dev/null || :
        stat -c %n:%i {" ".join(cgroups_of(machine, first_id))} 2>/dev/null || :
    """
    held = set(machine.sh(survey).splitlines())
    assert len(held) > len(loops) > 0
    commands = f"cat {' '.join(f'/proc/{pid}/cmdline' for pid in family)} 2>/dev/null || :"
    machine.end("KILL", machine.pid if victim == "worker" else launcher)
    try:
        wait_until(lambda: not machine.sh(commands), "its processes to die")
        wait_until(lambda: held.isdisjoint(machine.sh(survey).splitlines()), "volumes and cgroups")
        assert machine.canary not in machine.sh("cat /proc/mounts")
    finally:
        machine.start()
    assert printed(api, "echo well") == "well\n"
