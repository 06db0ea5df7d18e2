"""The images, run as the Compose file says. `make test-containers` runs these."""

import contextlib
import signal
import socket

import pytest

from chaos.commands import succeeds
from containers.podman import Container
from containers.stack import Stack
from harness.api import Api, ending
from harness.sandboxes import LiveSandbox
from harness.waiting import wait_until
from island import servers
from island.land import NAME_SERVER, PUBLIC_V4, SERVICES
from services.process import start_all, stop_all
from services.scratch import scratch_folder

# The first test builds the images.
pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def stack():
    with scratch_folder("containers") as folder, contextlib.ExitStack() as exits:
        yield Stack(folder, exits)


def test_a_job_takes_and_leaves_files_larger_than_a_part(stack):
    content = servers.BLOCK * 20
    inputs = {"in": {"blob": stack.api.put_blob(content)}}
    job = stack.api.run("cat in in > out/twice; python3 -c 'print(6 * 7)'", inputs=inputs)
    assert job["stdout"] == "42\n"
    assert stack.api.output(job["id"], "twice") == content * 2


def test_the_dispatcher_has_no_privilege_and_has_the_cli(stack):
    status = stack.dispatcher.execute("cat", "/proc/1/status")
    assert "Uid:\t65534" in status and "CapBnd:\t0000000000000000" in status
    command = ["env", "MAYFLY_URL=http://127.0.0.1:7700", "mayfly", "run", "--", "echo", "hello"]
    assert stack.dispatcher.execute(*command) == "hello\n"


def test_the_worker_sizes_itself_by_its_container(stack):
    (worker,) = stack.api.get("/v1/workers").json()["workers"]
    assert worker["size"]["memory_bytes"] == 2048 * 4 // 5 << 20


@pytest.mark.parametrize(
    ("command", "limits", "reason"),
    [
        ("python3 -c 'b\"x\" * (200 << 20)'", {"memory": "64MiB"}, "out_of_memory"),
        ("cat /dev/zero > big", {"disk": "16MiB"}, "disk_full"),
        ("for i in $(seq 20); do sleep 9 & done", {"processes": 8}, "too_many_processes"),
    ],
)
def test_a_limit_holds(stack, command, limits, reason):
    assert stack.api.run(command, limits=limits)["reason"] == reason


def test_a_job_reaches_the_internet_and_not_the_fleet(stack):
    with contextlib.ExitStack() as exits:
        servers.Station(exits)
        servers.NameServer(exits, NAME_SERVER, {"example.com": [PUBLIC_V4]})
        job = stack.api.run(f"curl -s example.com; curl -s {SERVICES}:3900", network="internet")
    assert (job["stdout"], job["exit_code"]) == ("hello\n", 7)


def test_no_service_answers_a_stranger(stack):
    with socket.create_connection((SERVICES, 6379)) as redis:
        redis.sendall(b"PING\r\n")
        assert redis.recv(64).startswith(b"-NOAUTH")
    assert Api(f"http://{SERVICES}:3900", None).get("/mayfly").status == 403
    assert Api(f"http://{SERVICES}:3903", "a-guess").get("/v2/ListKeys").status == 403
    assert not succeeds("kcat", "-L", "-m", "3", "-b", f"{SERVICES}:9092")


def test_doctor_finds_nothing_wrong_beside_a_running_worker(stack):
    assert "one ran with every limit" in stack.worker.execute("mayfly", "doctor")
    assert stack.api.run("true")["state"] == "succeeded"


def test_a_stop_drains_and_a_restart_of_everything_loses_nothing(stack):
    api = stack.api
    sandbox = LiveSandbox(api)
    sandbox.sh("echo kept > note")
    running = api.submit("echo begun; sleep 5; echo done > out/file")
    api.wait_log(running, "begun")
    stack.worker.send_signal(signal.SIGTERM)
    assert stack.worker.wait(180) == 0
    assert ending(api.job(running)) == ("succeeded", None, 1)
    assert sandbox.status()["state"] == "paused"
    waiting = api.submit("echo later")

    stack.dispatcher.stop()
    assert stack.dispatcher.returncode == 0
    stop_all(stack.backends)
    stack.start_backends()
    start_all([stack.dispatcher, stack.worker])
    assert api.wait(waiting)["stdout"] == "later\n"
    assert api.output(running, "file") == b"done\n"
    wait_until(lambda: api.post(f"{sandbox.path}/resume").status == 200, "the resume")
    assert sandbox.sh("cat note") == "kept\n"


def test_a_worker_without_privilege_names_the_remedy(stack):
    worker = stack.container("worker", stack.land.world, privileged=False)
    worker.spawn()
    assert worker.wait(120) == 1
    assert "a container must be privileged" in worker.log()


def test_serve_needs_only_privilege(stack):
    options = ["--privileged", "--network=none", "--volume=/run/mayfly:/run/mayfly"]
    serve = Container(stack.worker.folder.with_name("serve"), options, stack.images["serve"])
    with contextlib.ExitStack() as exits:
        exits.callback(serve.kill)
        serve.start()
        assert serve.execute("mayfly", "run", "--", "echo", "hello") == "hello\n"
        serve.stop()
        assert serve.returncode == 0
