"""What a live sandbox may do as root, and what its pauses and snapshots keep."""

import concurrent.futures
import contextlib
import pathlib
import threading
import urllib.parse

import pytest

from harness.switchboard import Switchboard
from harness.waiting import wait_until
from probe import tree

MIB = 1 << 20
SMALL = {"memory": "64MiB", "disk": "16MiB"}
TREE = ["python3", "-c", pathlib.Path(tree.__file__).read_text()]
# Each line goes to `a` first, so at any one moment `z` is level with it or one behind.
COUNTER = "mkdir m; seq 3000 | (cd m; xargs touch); while sleep 0.001; do echo >>a; echo >>z; done"


@pytest.fixture(scope="module")
def switchboard(services):
    with Switchboard(urllib.parse.urlsplit(services.s3_endpoint).port) as switchboard:
        yield switchboard


@pytest.fixture
def store(switchboard):
    """What lies between the worker of `own_fleet` and the object store."""
    yield switchboard
    switchboard.before_passing = lambda _data: None


@pytest.fixture(scope="module")
def own_fleet(switchboard, make_module_fleet):
    fleet = make_module_fleet(start=False)
    fleet.workers[0].env["MAYFLY_S3_ENDPOINT"] = f"http://127.0.0.1:{switchboard.port}"
    fleet.start()
    return fleet


def change(sandbox, seed):
    sandbox.sh([*TREE, "change", str(seed)], user="root")


def listing(sandbox):
    sandbox.sh(["sh", "-c", '"$@" >/dev/shm/list', "-", *TREE, "list"], user="root")
    reply = sandbox.api.get(sandbox.path + "/files?path=/dev/shm/list&user=root")
    return reply.expect(200).body.decode().splitlines()


def pause_and_resume(sandbox):
    assert sandbox.call("POST", "/pause")["state"] == "paused"
    assert sandbox.call("POST", "/resume", {"lifetime": "10m"})["state"] == "running"


def snapshot(sandbox):
    return sandbox.call("POST", "/snapshots", {})["id"]


# Privilege


def test_sudo_gives_the_sandboxs_root_and_no_more(sandbox):
    status = "grep -E '^(Uid|Cap(Inh|Prm|Eff|Bnd|Amb)|Seccomp):' /proc/self/status"
    as_root = sandbox.sh(status, user="root")
    assert sandbox.sh(f"sudo {status}") == as_root
    assert "CapBnd:\t00000000800405fb\n" in as_root
    for refused in ("cat /proc/1/environ", "mount -t tmpfs x /mnt", "unshare -U true"):
        assert sandbox.run(f"sudo {refused}")["exit_code"] != 0


def test_a_job_gains_nothing_from_sudo(api):
    assert "no new privileges" in api.run("sudo true")["stderr"]


def test_each_start_has_a_boot_id_of_its_own(sandbox):
    path = pathlib.Path("/proc/sys/kernel/random/boot_id")
    first = sandbox.sh(f"cat {path}")
    pause_and_resume(sandbox)
    ids = {first, sandbox.sh(f"cat {path}"), path.read_text()}
    assert [len(each) for each in ids] == [37] * 3


def test_shared_memory_is_half_of_the_limit_whoever_fills_it(make_sandbox):
    sandbox = make_sandbox(limits={"memory": "64MiB"})
    reply = sandbox.api.put(sandbox.path + "/files?path=/dev/shm/big", bytes(40 * MIB))
    assert "space" in reply.json()["error"]["message"]
    assert sandbox.sh("df --output=size -m /dev/shm").split()[-1] == "32"


# Pauses


def test_many_pauses_lose_nothing_and_pile_nothing_up(sandbox):
    layers = "grep -o 'lowerdir=[^,]*' /proc/mounts"
    at_first = sandbox.sh(layers)
    for seed in range(6):
        change(sandbox, seed)
        before = listing(sandbox)
        pause_and_resume(sandbox)
        assert listing(sandbox) == before
    assert sandbox.sh(layers) == at_first


def test_a_default_acl_is_not_inherited_by_what_was_there_before_it(sandbox):
    sandbox.sh("rm -r /usr/share/doc; mkdir -p /usr/share/doc/d; >/usr/share/doc/f", user="root")
    setting = f"import os; os.setxattr('/usr/share/doc', 'system.posix_acl_default', {tree.ACL!r})"
    sandbox.sh(["python3", "-c", setting], user="root")
    pause_and_resume(sandbox)
    rights = sandbox.sh("cd /usr/share; ls -ld doc doc/* | cut -c-11").splitlines()
    assert rights == ["drwxr-xr-x+", "drwxr-xr-x ", "-rw-r--r-- "]


def test_a_pause_keeps_what_every_sandbox_starts_with(sandbox):
    sandbox.sh("echo 1 >/job/result.json; echo 2 >/job/out/f; echo 3 >/dev/shm/f")
    sandbox.sh("echo 127.0.0.9 mine >>/etc/hosts; chmod 700 /tmp", user="root")
    pause_and_resume(sandbox)
    kept = "cat /job/result.json /job/out/f; tail -1 /etc/hosts; stat -c%a /tmp; ls /dev/shm"
    assert sandbox.sh(kept) == "1\n2\n127.0.0.9 mine\n700\n"


def test_a_resumed_sandbox_has_its_network_again(make_sandbox):
    sandbox = make_sandbox(network={"allow": ["example.invalid"]})
    pause_and_resume(sandbox)
    assert "eth0" in sandbox.sh("cat /proc/net/route")


@pytest.mark.parametrize("fill", ["cat /dev/urandom >f$n", "seq -f $n-%g 9000 | xargs touch"])
def test_a_full_disk_resumes_and_is_as_full(make_sandbox, fill):
    sandbox = make_sandbox(limits={"disk": "16MiB"}, user="root", workdir="/job")
    sandbox.sh("rm /var/lib/dpkg/info/*")
    measure = "find /job -type f -printf '%s\\n' | awk '{n++; s+=$1} END {print n, s}'"
    totals = []
    for number in range(3):
        assert "No space left" in sandbox.run(fill, env={"n": str(number)})["stderr"]
        before = sandbox.sh(measure)
        pause_and_resume(sandbox)
        assert sandbox.sh(measure) == before
        totals.append([int(word) for word in before.split()])
    assert totals[-1][0] <= 4096
    assert totals[-1][1] <= 16 * MIB + 65536


def test_a_sandbox_after_a_resumed_one_has_none_of_its_files(own_fleet, make_sandbox):
    first = make_sandbox(own_fleet.api, limits=SMALL)
    first.sh("echo secret >/tmp/f")
    pause_and_resume(first)
    first.kill()
    for _ in range(6):
        assert make_sandbox(own_fleet.api, limits=SMALL).sh("ls /tmp") == ""


# Snapshots


def test_a_snapshot_starts_sandboxes_and_jobs_on_another_worker(make_fleet, make_sandbox):
    fleet = make_fleet()
    first = make_sandbox(fleet.api)
    change(first, 7)
    first.sh("echo 127.0.0.9 mine >>/etc/hosts; echo a >/tmp/f; echo b >/job/f", user="root")
    template, before = snapshot(first), listing(first)
    first.kill()
    fleet.workers[0].stop()
    fleet.new_worker().start()

    second = make_sandbox(fleet.api, template=template)
    assert listing(second) == before
    job = fleet.api.run("cat /tmp/f /job/f; tail -1 /etc/hosts", template=template)
    assert job["stdout"] == "a\nb\n127.0.0.9 mine\n"

    change(second, 8)
    before = listing(second)
    pause_and_resume(second)
    assert listing(second) == before
    third = make_sandbox(fleet.api, template=snapshot(second))
    assert listing(third) == before
    assert third.sh("tail -1 /etc/hosts") == "127.0.0.9 mine\n"


def test_a_snapshot_is_of_one_moment_and_the_sandbox_goes_on(api, sandbox):
    def count():
        return int(sandbox.sh("cat /job/z 2>/dev/null | wc -l"))

    sandbox.call("POST", "/commands", {"command": COUNTER, "workdir": "/job"})
    wait_until(count, "the counter to start")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        templates = list(threads.map(snapshot, [sandbox] * 3))
    for template in templates:
        ahead, behind = api.run("wc -l <a; wc -l <z", template=template)["stdout"].split()
        assert int(ahead) - int(behind) in (0, 1)
    so_far = count()
    wait_until(lambda: count() > so_far, "the counter to go on")


# Trouble


def test_a_worker_that_drains_saves_more_sandboxes_than_it_does_at_once(own_fleet, make_sandbox):
    sandboxes = [make_sandbox(own_fleet.api, limits=SMALL) for _ in range(12)]
    for sandbox in sandboxes:
        sandbox.sh(f"echo {sandbox.id} >/tmp/f")
    own_fleet.workers[0].stop(120)
    own_fleet.workers[0].start()
    assert {sandbox.status()["state"] for sandbox in sandboxes} == {"paused"}
    for sandbox in sandboxes:
        sandbox.call("POST", "/resume", {"lifetime": "10m"})
        assert sandbox.sh("cat /tmp/f") == f"{sandbox.id}\n"


def test_without_the_store_a_pause_fails_and_the_sandbox_runs_on(own_fleet, store, make_sandbox):
    def hang_up(_data):
        raise ConnectionResetError

    sandbox = make_sandbox(own_fleet.api)
    sandbox.sh("echo kept >/tmp/f")
    store.before_passing = hang_up
    assert (
        "save the sandbox's files"
        in own_fleet.api.post(sandbox.path + "/pause").error(503)["message"]
    )
    assert sandbox.sh("cat /tmp/f") == "kept\n"
    store.before_passing = lambda _data: None
    pause_and_resume(sandbox)
    assert sandbox.sh("cat /tmp/f") == "kept\n"


def test_a_snapshot_does_not_take_a_name_that_was_given_meanwhile(
    own_fleet, store, make_sandbox, tag
):
    api, sandbox = own_fleet.api, make_sandbox(own_fleet.api)
    reached, released = threading.Event(), threading.Event()
    store.before_passing = lambda _data: (reached.set(), released.wait(120))
    with concurrent.futures.ThreadPoolExecutor() as threads:
        saving = threads.submit(api.post, sandbox.path + "/snapshots", {"name": tag})
        assert reached.wait(60)
        made = api.post("/v1/templates", {"name": tag, "from": "base"}).expect(200, 201).json()
        released.set()
        saving.result().expect(409)
    assert api.get(f"/v1/templates/{tag}").json()["id"] == made["id"]


def test_a_frozen_sandbox_can_be_killed(own_fleet, store, make_sandbox):
    sandbox = make_sandbox(own_fleet.api)
    sandbox.call("POST", "/commands", {"command": ["sh", "-c", "sleep 1d; :", sandbox.id]})

    def is_alive():
        lines = []
        for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                lines.append(path.read_bytes())
        return any(sandbox.id.encode() in line for line in lines)

    assert is_alive()
    reached, released = threading.Event(), threading.Event()
    store.before_passing = lambda _data: (reached.set(), released.wait(120))
    with concurrent.futures.ThreadPoolExecutor() as threads:
        saving = threads.submit(own_fleet.api.post, sandbox.path + "/snapshots", {})
        assert reached.wait(60)
        sandbox.kill()
        wait_until(lambda: not is_alive(), "its processes to die")
        released.set()
        assert saving.result().status == 409


# Usage


def test_usage_tells_of_memory_disk_and_processor(make_sandbox):
    sandbox = make_sandbox(limits={"memory": "256MiB", "disk": "64MiB"})
    before = sandbox.call("GET", "/usage")["samples"][-1]
    sandbox.sh("head -c 20M /dev/urandom >/tmp/f; head -c 30M /dev/zero >/dev/shm/f")
    usage = sandbox.call("GET", "/usage")
    after = usage["samples"][-1]
    assert usage["limits"] == {
        "cpu_millis": 1000,
        "memory_bytes": 256 * MIB,
        "disk_bytes": 64 * MIB,
    }
    assert usage["samples"][0] == before
    assert before["disk_bytes"] < MIB < 19 * MIB < after["disk_bytes"] < 21 * MIB
    assert after["memory_bytes"] > 29 * MIB < after["cache_bytes"]
    assert after["cpu_ms"] > before["cpu_ms"]
    assert 0 < max(sample["cpu_percent"] for sample in usage["samples"]) <= 100
