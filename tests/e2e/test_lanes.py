"""Jobs whose commands run side by side, and what keeps those apart."""

import io
import json
import random
import tarfile

import pytest

from harness.archives import tar_of
from harness.images import shell_members


def submit(api, lanes, **fields):
    lanes = {
        name: lane if isinstance(lane, dict) else {"command": lane} for name, lane in lanes.items()
    }
    return api.submit(None, lanes=lanes, **fields)


def run(api, lanes, **fields):
    return api.wait(submit(api, lanes, **fields))


def printed(api, lanes, **fields):
    job = run(api, lanes, **fields)
    assert job["state"] == "succeeded", job
    return {name: lane["stdout"] for name, lane in job["lanes"].items()}


def endings(job):
    return {
        name: (lane["state"], lane["reason"], lane["exit_code"], lane["signal"])
        for name, lane in job["lanes"].items()
    }


def python(script):
    return ["python3", "-c", script]


def test_ten_lanes_each_have_a_user_a_folder_a_log_and_a_result(api):
    script = """
        id -un; id -u >&2; echo $MAYFLY_LANE > /tmp/name; mkdir out/deep; cp /tmp/name draft
        python3 -Sc 'import os; os.rename("draft", "out/deep/name")'
        echo "[\\"$MAYFLY_LANE\\", 12345678901234567890]" > result.json; chmod 0 out/deep . """
    names = ["out", "Job", *(f"n-{number}" for number in range(8))]
    job = run(api, dict.fromkeys(names, script))
    assert endings(job) == dict.fromkeys(names, ("succeeded", None, 0, None))
    assert (job["state"], job["exit_code"], job["message"]) == ("succeeded", 0, None)
    assert job["result"] == {name: [name, 12345678901234567890] for name in names}
    assert [file["path"] for file in job["outputs"]] == sorted(f"{n}/deep/name" for n in names)
    assert api.output(job["id"], "n-3/deep/name") == b"n-3\n"
    assert api.logs(job["id"], lane="Job") == b"lane-Job\n"
    assert len({lane["stderr"] for lane in job["lanes"].values()}) == 10
    assert sorted(job["stdout"].splitlines()) == sorted(f"{name} | lane-{name}" for name in names)


def test_inputs_are_shared_and_read_only(api):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, mode in [("private", 0o600), ("open", 0o666)]:
            member = tarfile.TarInfo(name)
            member.mode, member.size = mode, len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
    blob = api.put_blob(archive.getvalue())
    inputs = {
        "run.sh": {"text": "echo ran", "executable": True},
        "tree": {"blob": blob, "unpack": True},
        "model": {"blob": api.put_blob(b"weights"), "mount": True},
    }
    script = """
        for try in 'echo >> run.sh' 'rm run.sh' 'mv tree other' 'echo >> tree/open' \\
            'touch tree/new' 'chmod 777 tree' 'echo >> model'
        do sh -c "$try" 2>/dev/null && echo "could $try"; done
        ./run.sh; cat tree/private tree/open model"""
    seen = printed(api, {"a": script, "b": script}, inputs=inputs)
    assert seen == dict.fromkeys("ab", "ran\nprivateopenweights")


def test_variables_secrets_and_stdin_reach_only_their_lane(api, tag):
    api = api.apply_project(tag)
    for name in ("COMMON", "MINE"):
        api.set_secret(name, name.lower())
    script = 'echo "$COMMON,$MINE,$SIZE,$HOME,$USER,$(cat)"'
    own = {"command": script, "env": {"SIZE": "2"}, "secrets": ["MINE"], "stdin": "fed"}
    assert printed(api, {"a": own, "b": script}, env={"SIZE": "1"}, secrets=["COMMON"]) == {
        "a": "common,mine,2,/tmp,lane-a,fed\n",
        "b": "common,,1,/tmp,lane-b,\n",
    }
    narrow = api.with_new_key("submit", secrets=["COMMON"])
    assert "MINE" in narrow.post("/v1/jobs", {"lanes": {"a": own}}).error(403)["message"]


# It leaves its mark wherever it can, as openly as it can, and says where when the other calls.
HOST = """
import ctypes, json, os, pty, socket, subprocess
os.umask(0)
places = [top for top, _, _ in os.walk("/")
          if not top.startswith(("/proc", "/sys")) and os.access(top, os.W_OK)]
for place in places:
    open(place + "/host-mark", "w").write("x")
    os.chmod(place, 0o777) if os.stat(place).st_uid == os.getuid() else 0
libc = ctypes.CDLL(None)
assert min(libc.shmget(77, 64, 0o1777), libc.msgget(77, 0o1777), libc.semget(77, 1, 0o1777)) >= 0
assert libc.mq_open(b"/host-mark", os.O_CREAT | os.O_RDWR, 0o777, None) >= 0
terminal = os.ttyname(pty.openpty()[1])
os.chmod(terminal, 0o666)
daemon = subprocess.Popen(["setsid", "sleep", "777"])
caller, _ = socket.create_server(("127.0.0.1", 7000)).accept()
caller.sendall(json.dumps([os.getpid(), daemon.pid, os.getppid()]).encode())
caller.recv(1)
assert daemon.poll() is None
print(*sorted(places))
"""

GUEST = """
import ctypes, json, os, resource, signal, socket, time
while (host := socket.socket()).connect_ex(("127.0.0.1", 7000)):
    time.sleep(0.02)
pids = [*json.loads(host.recv(99)), os.getppid(), 1]
def succeeds(call, *arguments):
    try:
        return call(*arguments) != -1
    except OSError:
        return False
libc = ctypes.CDLL(None)
tries = {
    "signal": lambda pid: os.kill(pid, signal.SIGKILL),
    "look": lambda pid: os.stat(f"/proc/{pid}"),
    "trace": lambda pid: libc.ptrace(0x4206, pid, 0, 0),
    "limit": lambda pid: resource.prlimit(pid, resource.RLIMIT_NOFILE, (1, 1)),
}
succeeds(os.kill, -1, signal.SIGKILL)
print(json.dumps({
    "reached": [(name, pid) for name in tries for pid in pids if succeeds(tries[name], pid)],
    "processes": [pid for pid in os.listdir("/proc") if pid.isdigit() and int(pid) != os.getpid()],
    "files": [top for top, folders, files in os.walk("/") if "host-mark" in files
              or any(name.startswith(".lane") for name in folders)],
    "ipc": [kind for kind in ("shm", "msg", "sem") if list(open("/proc/sysvipc/" + kind))[1:]],
    "queue": libc.mq_open(b"/host-mark", os.O_RDONLY) >= 0,
    "terminals": [name for name in os.listdir("/dev/pts") if name != "ptmx"],
}))
"""


def test_no_lane_reaches_anothers_files_or_processes(api):
    seen = printed(api, {"host": python(HOST), "guest": python(GUEST)})
    assert seen["host"] == "/dev/shm /job /job/out /tmp /var/tmp\n"
    assert {kind: found for kind, found in json.loads(seen["guest"]).items() if found} == {}


def test_a_templates_links_do_not_lead_a_lanes_set_up_out_of_the_template(api, cli, tag):
    links = {"etc/passwd": "/proc/self/maps", "etc/group": "/proc/self/exe", "var/tmp": "/job/out"}
    members = {name: {"type": tarfile.SYMTYPE, "linkname": to} for name, to in links.items()}
    (cli.folder / "root").write_bytes(tar_of(shell_members() | members))
    cli("template", "import", tag, "root").expect(0)
    script = 'while read -r line; do echo "$line"; done </etc/passwd; echo kept >out/x'
    job = run(api, {"a": script}, template=tag)
    assert job["state"] == "succeeded", job
    assert "/bin/sh" in job["stdout"]
    assert "lane-a" not in job["stdout"]
    assert [file["path"] for file in job["outputs"]] == ["a/x"]


def test_a_lanes_daemons_die_with_it_and_the_others_run_on(api):
    leaver = """
import os, signal, socket, time
server = socket.create_server(("127.0.0.1", 7000))
caller, _ = server.accept()
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        os.fork() and os._exit(0)
"""
    watcher = """
import socket, time
while (other := socket.socket()).connect_ex(("127.0.0.1", 7000)):
    time.sleep(0.02)
print(other.recv(1))
"""
    seen = printed(api, {"leaver": python(leaver), "watcher": python(watcher)})
    assert seen["watcher"] == "b''\n"


def test_the_first_failure_is_the_jobs_and_the_rest_finish(api):
    lanes = {
        "a": "sleep 0.6; kill -TERM $$",
        "b": "echo kept > out/b; exit 75",
        "c": "sleep 0.6; echo fine > out/c",
    }
    job = run(api, lanes)
    assert (job["state"], job["reason"], job["exit_code"]) == ("failed", "exit", 75)
    assert job["message"] == (
        "lane b: exited with status 75; lane a: ended by signal 15 (Terminated)"
    )
    assert endings(job) == {
        "a": ("failed", "signal", None, 15),
        "b": ("failed", "exit", 75, None),
        "c": ("succeeded", None, 0, None),
    }
    assert [file["path"] for file in job["outputs"]] == ["b/b", "c/c"]


@pytest.mark.parametrize(
    ("command", "limits", "reason", "words"),
    [
        (["no-such"], {}, "start_failed", "lane bad: cannot run no-such"),
        ("sleep 99", {"timeout": "1s"}, "timeout", "lane bad: ran longer than 1s"),
        ("sleep 0.4; tail /dev/zero", {"memory": "32MiB"}, "out_of_memory", "limits.memory"),
        ("sleep 0.4; cat /dev/zero > /tmp/x", {"disk": "4MiB"}, "disk_full", "limits.disk"),
        ("sleep 0.4; while :; do sleep 99 & done", {"processes": 9}, "too_many_processes", "9"),
    ],
    ids=lambda value: value if value in ("timeout", "out_of_memory", "disk_full") else "",
)
def test_a_limit_is_named_in_the_lane_that_met_it(api, command, limits, reason, words):
    job = run(api, {"bad": command, "good": "true"}, limits=limits)
    assert (job["reason"], job["lanes"]["bad"]["reason"]) == (reason, reason)
    assert words in job["message"]
    assert job["lanes"]["good"]["state"] == "succeeded"


def test_a_bad_result_names_its_lane(api):
    job = run(api, {"a": "echo 1 > result.json", "b": "ln -s /etc/passwd result.json"})
    assert (job["reason"], job["result"]) == ("output_failed", {"a": 1})
    assert job["message"] == "result.json of lane b: is a symbolic link"
    job = run(api, dict.fromkeys("ab", "printf '\"%040000d\"' 0 > result.json"))
    assert job["message"].startswith("result.json of lane b: is larger than 64KiB, with the other")


def test_a_step_may_have_lanes_that_read_what_it_needs_and_are_cached(api, tag):
    lanes = {
        name: {"command": f"tr a {name} < in/make/x > out/x; seq 2000 # {tag}"} for name in "bc"
    }
    steps = {
        "make": {"command": "echo a > out/x"},
        "both": {"lanes": lanes, "needs": ["make"], "cache": True},
        "join": {"command": "cat in/both/b/x in/both/c/x", "needs": ["both"]},
    }
    for is_cached in (False, True):
        ended = api.post("/v1/pipelines", {"steps": steps}, wait="60s").expect(201).json()["steps"]
        [both], [join] = ended["both"]["jobs"], ended["join"]["jobs"]
        assert api.job(join)["stdout"] == "b\nc\n"
        assert bool(api.job(both)["message"]) == is_cached
        assert len(api.logs(both, lane="c").split()) == 2000


def test_a_retry_runs_every_lane_again(api):
    lanes = {"a": "echo a$MAYFLY_ATTEMPT", "b": "test $MAYFLY_ATTEMPT = 2 || exit 75"}
    job = run(api, lanes, retry={"backoff": "1ms", "when": [75]})
    assert (job["state"], job["attempt"]) == ("succeeded", 2)
    assert api.attempts(job["id"])[0]["lanes"]["b"]["exit_code"] == 75
    assert [api.logs(job["id"], lane="a", attempt=n) for n in (1, 2)] == [b"a1\n", b"a2\n"]


def test_logs_are_live_and_a_cancel_reaches_each_lane(fleet, api, cli):
    polite = "trap 'echo bye; exit 3' TERM; printf ready; sleep 99 & wait"
    job = submit(api, {"polite": polite, "plain": "echo up; exec sleep 99", "early": "echo done"})
    with cli.start("logs", "-f", "--lane", "polite", job) as follower:
        assert follower.stdout.read(5) == b"ready"
        api.wait_log(job, "plain | up\n")
        api.wait_log(job, "early | done\n")
        assert "no lane" in cli("logs", "-f", "--lane", "typo", job).expect(1).err
        api.cancel(job)
        assert follower.stdout.read() == b"bye\n"
    result = api.wait(job)
    assert result["state"] == "cancelled"
    assert endings(result)["polite"] == ("cancelled", None, 3, None)
    assert endings(result)["plain"] == ("cancelled", None, None, 15)
    assert "polite | readybye\n" in result["stdout"]
    assert "polite: cancelled" in cli("status", job).expect().out
    assert not fleet.redis.keys(f"mf:std*:{job}")


def test_the_jobs_log_breaks_a_long_line_between_characters(api):
    job = run(api, {"a": python("print('x' * 8191 + 'éy', '', sep='\\n'); print(end='z')")})
    assert api.logs(job["id"]).decode() == f"a | {'x' * 8191}é\na | y\na | \na | z\n"


def test_a_lanes_log_is_exact_and_has_its_share_of_the_limit(api):
    data = random.Random(5).randbytes(2_500_000)
    inputs = {"data": {"blob": api.put_blob(data)}}
    lanes = {"big": "cat data >&2", "small": "head -c 99 data", "flood": "yes | head -c 4000000"}
    job = run(api, lanes, inputs=inputs, limits={"logs": "9MiB"})
    assert api.logs(job["id"], "stderr", lane="big") == data
    assert api.logs(job["id"], lane="small", offset=9) == data[9:99]
    assert api.logs(job["id"], lane="big") == b""
    assert job["lanes"]["flood"]["logs"]["stdout"]["cut"]
    assert b"854272 bytes cut here" in api.logs(job["id"], lane="flood")
    assert api.get(f"/v1/jobs/{job['id']}/logs", lane="typo").error(404)["field"] == "lane"
    assert api.get(f"/v1/jobs/{job['id']}/logs", lane="../x").error(400)["field"] == "lane"


ONE = {"a": {"command": "true"}}


@pytest.mark.parametrize(
    ("job", "field"),
    [
        ({"lanes": {}}, "lanes"),
        ({"lanes": ONE, "command": "true"}, "lanes"),
        ({"lanes": {f"l{n}": ONE["a"] for n in range(11)}}, "lanes"),
        ({"lanes": {"a/b": ONE["a"]}}, "lanes.a/b"),
        ({"lanes": {"a": {}}}, "lanes.a.command"),
        ({"lanes": {"a": {"command": "true", "user": "root"}}}, "lanes.a.user"),
        (
            {"lanes": {"a": {"command": "x", "secrets": ["A"]}}, "env": {"A": ""}},
            "lanes.a.secrets[0]",
        ),
        ({"lanes": {"a": {"command": "x", "env": {"A": ""}}}, "secrets": ["A"]}, "secrets"),
        ({"lanes": ONE, "user": "root"}, "user"),
        ({"lanes": ONE, "stdin": "x"}, "stdin"),
        ({"lanes": ONE, "save_layer": True}, "save_layer"),
        ({"lanes": ONE, "inputs": {"out/x": {"text": ""}}}, "inputs.out/x"),
    ],
)
def test_what_lanes_cannot_do_is_refused_by_name(api, job, field):
    assert api.post("/v1/jobs", job).expect(400, 413).json()["error"]["field"] == field


def test_a_yaml_file_as_windows_saves_it(cli):
    text = "\ufefflanes:\r\n  NO:\r\n    command: [printenv, V]\r\n    env: {V: 1.10}\r\n\r\n"
    (cli.folder / "job.yaml").write_bytes(text.encode())
    job = cli("submit", "--wait", "--json", "job.yaml").expect().json()
    assert job["lanes"]["NO"]["stdout"] == "1.10\n"
