"""What a worker keeps of templates and mounted inputs, and the sandboxes that it keeps warm."""

import contextlib
import gzip
import hashlib
import json
import os
import shutil
import threading
import types
import urllib.parse
from pathlib import Path

import pytest

from chaos.disk import Disk
from harness.api import ending
from harness.archives import tar_of
from harness.bucket import Bucket
from harness.switchboard import Switchboard
from harness.waiting import wait_until

MIB = 1 << 20


@pytest.fixture(scope="module")
def rig(make_module_fleet, tmp_path_factory):
    """One worker with a small cache. Each of `hooks` sees all that passes between it and S3."""
    fleet = make_module_fleet(start=False, worker_cache="24MiB", worker_warm=0, worker_drain="0s")
    worker, hooks = fleet.workers[0], []
    disk = Disk(tmp_path_factory.mktemp("cache"))
    worker.data = disk.point / "data"
    with contextlib.ExitStack() as stack:
        stack.callback(disk.unmount)
        s3_port = urllib.parse.urlsplit(fleet.env["MAYFLY_S3_ENDPOINT"]).port
        proxy = stack.enter_context(Switchboard(s3_port))
        proxy.before_passing = lambda data: [hook(data) for hook in list(hooks)]
        worker.env["MAYFLY_S3_ENDPOINT"] = f"http://127.0.0.1:{proxy.port}"
        worker.env["MAYFLY_WORKER_DATA"] = str(worker.data)
        fleet.start()
        yield types.SimpleNamespace(
            fleet=fleet,
            api=fleet.api,
            worker=worker,
            disk=disk,
            hooks=hooks,
            bucket=Bucket(fleet.env),
        )
        fleet.stop()


def make_template(api, *layers, **fields):
    """Returns its id, and the hex digests of its layers."""
    blobs = [api.put_blob(gzip.compress(tar_of(members), 1)) for members in layers]
    made = api.post("/v1/templates", {"from": "base", "layers": blobs, **fields}).expect(201)
    return made.json()["id"], [blob.removeprefix("sha256:") for blob in blobs]


def on_disk(worker, name):
    return bool(list(worker.data.glob(f"sandbox/layers/*/root/{name}")))


@contextlib.contextmanager
def hooking(rig, word, action):
    def hook(data):
        if word.encode() in data:
            action()

    rig.hooks.append(hook)
    try:
        yield
    finally:
        rig.hooks.remove(hook)


@contextlib.contextmanager
def stalling(rig, digest):
    release = threading.Event()
    try:
        with hooking(rig, f"/{digest}/", lambda: release.wait(60)):
            yield
    finally:
        release.set()


def hang_up():
    raise ConnectionResetError


def test_a_slow_layer_is_fetched_once_and_holds_up_only_its_own_jobs(rig, tag):
    api = rig.api
    slow, (stuck, free) = make_template(api, {"stuck": tag.encode()}, {tag: b""})
    other, _ = make_template(api, {"other": tag.encode()})
    with stalling(rig, stuck):
        waiting = [api.submit("cat /stuck", template=slow) for _ in range(4)]
        wait_until(lambda: on_disk(rig.worker, tag), "the layer after the slow one")
        assert api.run("cat /other", template=other)["stdout"] == tag
        assert api.run("true")["state"] == "succeeded"
        assert api.cancel(waiting.pop(), wait="30s")["state"] == "cancelled"
    assert {(api.wait(job)["stdout"], api.job(job)["attempt"]) for job in waiting} == {(tag, 1)}
    log = rig.worker.log()
    assert (log.count(stuck), log.count(free), log.count("back to the queue")) == (1, 1, 0)


def test_a_fetch_that_no_job_waits_for_is_given_up_and_can_start_again(rig, tag):
    template, [layer] = make_template(rig.api, {"file": tag.encode()})
    with stalling(rig, layer):
        job = rig.api.submit("cat /file", template=template)
        imports = rig.worker.data / "sandbox/imports"
        wait_until(lambda: list(imports.iterdir()), "the fetch to start")
        rig.api.cancel(job, wait="30s")
        wait_until(lambda: not list(imports.iterdir()), "its folder to go")
        rig.api.retry(job)
    assert rig.api.wait(job)["stdout"] == tag


def test_an_outage_in_a_fetch_or_an_export_costs_no_attempt_and_no_second_run(rig, tag):
    api, log = rig.api, rig.worker.log
    layer = api.put_blob(tar_of({"start": bytes(MIB), "end": f"cut {tag}".encode()}))
    template = api.post("/v1/templates", {"from": "base", "layers": [layer]}).json()["id"]
    upload = f"PUT /{rig.fleet.env['MAYFLY_S3_BUCKET']}/v1/projects/default/blobs/"
    with hooking(rig, upload, hang_up):
        with hooking(rig, f"cut {tag}", hang_up):
            job = api.submit("cp /end copy", template=template, save_layer=True)
            wait_until(
                lambda: f"job={job} attempt=1 outcome=unstarted" in log(), "the fetch to fail"
            )
        wait_until(lambda: "store the job's layer" in log(), "the export to fail")
    result = api.wait(job)
    assert (result["state"], result["attempt"]) == ("succeeded", 1)
    inputs = {"saved": {"blob": result["layer"], "unpack": True}}
    assert api.run("cat saved/job/copy", inputs=inputs)["stdout"] == f"cut {tag}"


def test_a_kafka_header_cannot_pass_off_another_projects_layer_as_the_base(rig, tag):
    template, [layer] = make_template(rig.api, {tag: b""})
    rig.api.run("true", template=template)
    [path] = rig.worker.data.glob(f"sandbox/layers/*/root/{tag}")
    other = rig.api.apply_project(tag)
    for name in (path.parts[-3], layer):
        job = json.dumps({"id": name, "command": "true"}).encode()
        rig.fleet.topics_of(tag).produce(job, headers={"mayfly-template": name})
        wait_until(lambda id=name: other.get(f"/v1/jobs/{id}").status == 200, "its admission")
        assert other.wait(name)["message"].startswith("template base: ")


def test_the_least_recently_used_layers_go_but_never_one_in_use(rig, tag):
    api, worker = rig.api, rig.worker
    templates = {
        name: make_template(api, {name: bytes(7 * MIB)})[0] for name in ("busy", "a", "b", "c")
    }
    busy = api.submit("echo up; sleep 600", template=templates["busy"])
    api.wait_log(busy, "up")
    for name in "abac":
        assert api.run(f"wc -c </{name}", template=templates[name])["stdout"] == f"{7 * MIB}\n"
    wait_until(lambda: not on_disk(worker, "b"), "an eviction")
    assert [name for name in templates if on_disk(worker, name)] == ["busy", "a", "c"]
    api.cancel(busy, wait="30s")

    worker.stop()
    worker.start()
    assert api.run("test -s /c", template=templates["c"])["state"] == "succeeded"
    assert "fetched" not in worker.log()
    assert api.run("test -s /b", template=templates["b"])["state"] == "succeeded"
    wait_until(lambda: not on_disk(worker, "busy"), "an eviction of what the last run left")


def test_no_layer_is_fetched_while_those_in_use_fill_the_cache(rig):
    api = rig.api
    one, two, late = (make_template(api, {name: bytes(13 * MIB)})[0] for name in ("x", "y", "late"))
    holders = [api.submit("echo up; sleep 600", template=each) for each in (one, two)]
    for holder in holders:
        api.wait_log(holder, "up")
    waiter = api.submit("test -s /late", template=late)
    rig.worker.wait_for_log(f"job={waiter} attempt=1 outcome=unstarted")
    assert not on_disk(rig.worker, "late")
    for holder in holders:
        api.cancel(holder)
    assert ending(api.wait(waiter)) == ("succeeded", None, 1)


def test_what_is_larger_than_the_cache_fails_and_names_the_setting(rig):
    one, _ = make_template(rig.api, {"huge": bytes(25 * MIB)})
    two, _ = make_template(rig.api, {"half": bytes(13 * MIB)}, {"more": bytes(13 * MIB)})
    for result in rig.api.run_all({"command": "true", "template": each} for each in (one, two)):
        assert result["reason"] == "start_failed" and "worker.cache" in result["message"]


def test_a_layer_that_was_changed_in_the_store_is_never_used(rig, tag):
    template, [layer] = make_template(rig.api, {tag: b"good"})
    [key] = rig.bucket.keys(layer)
    rig.bucket.put(key, tar_of({tag: b"evil"}))
    result = rig.api.run(f"cat /{tag}", template=template)
    assert result["reason"] == "start_failed" and "do not have that SHA-256" in result["message"]
    assert not on_disk(rig.worker, tag)


def test_a_mounted_input_is_read_only_outside_the_disk_limit_and_fetched_once(rig):
    weights = os.urandom(6 * MIB)
    inputs = {
        "model/weights": {"blob": rig.api.put_blob(weights), "mount": True},
        "note": {"text": "copied"},
        "tool": {
            "blob": rig.api.put_blob(b"#!/bin/sh\necho ran"),
            "mount": True,
            "executable": True,
        },
        "set": {
            "blob": rig.api.put_blob(tar_of({"a/.wh.b": {"data": b"own\n", "mode": 0o600}})),
            "mount": True,
            "unpack": True,
        },
    }
    script = "sha256sum <model/weights; ./tool; cat set/a/.wh.b; echo >>model/weights; touch set/x"
    job = {"command": script, "inputs": inputs, "limits": {"disk": "1MiB"}}
    for result in rig.api.run_all([job, job | {"user": "root"}]):
        assert result["stdout"] == f"{hashlib.sha256(weights).hexdigest()}  -\nran\nown\n"
        assert "cannot create model/weights" in result["stderr"]
        assert "'set/x': Read-only file system" in result["stderr"]
    assert rig.worker.log().count(hashlib.sha256(weights).hexdigest()) == 1
    assert rig.api.run("ls /.inputs")["exit_code"] == 2

    inputs["model/weights"]["mount"] = False
    assert rig.api.run(script, inputs=inputs, limits={"disk": "1MiB"})["reason"] == "disk_full"
    missing = rig.api.run(
        "true", inputs=inputs | {"m": {"blob": f"sha256:{'0' * 64}", "mount": True}}
    )
    assert missing["reason"] == "input_failed" and missing["message"].startswith("input m: ")
    many = {"command": "true", "inputs": {str(n): inputs["tool"] for n in range(17)}}
    assert rig.api.post("/v1/jobs", many).error(413)["field"] == "inputs"


def test_the_command_line_mounts_files_and_folders(rig, bare_cli, tmp_path):
    (tmp_path / "set").mkdir()
    for path in ("small", "copied", "set/member"):
        (tmp_path / path).write_text(f"{path}\n")
    options = ["--mount", "a=small", "--mount", "set", "-i", "copied"]
    script = "cat a set/member copied; find * -type l"
    ran = bare_cli.at(rig.api.url, rig.api.key)("run", *options, "sh", "-c", script).expect(0)
    assert ran.out.split() == ["small", "set/member", "copied", "a", "set"]


def sandboxes_with(name):
    """How many sandboxes on this host have that file at the top of their root."""
    count = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_init = (process / "status").read_text().split("NSpid:")[1].split()[1] == "1"
            count += is_init and (process / "root" / name).exists()
    return count


def test_a_projects_warm_pool_follows_its_templates_name(rig, tag):
    api = rig.api.apply_project(tag, warm=[{"template": "mine", "size": 3}])
    make_template(api, {f"{tag}-1": b""}, name="mine")
    wait_until(lambda: sandboxes_with(f"{tag}-1") == 3, "three warm sandboxes")
    make_template(api, {f"{tag}-2": b""}, name="mine")
    wait_until(lambda: sandboxes_with(f"{tag}-2") == 3, "three of the new template")
    wait_until(lambda: sandboxes_with(f"{tag}-1") == 0, "the old ones to go")
    assert api.run(f"test -e /{tag}-2", template="mine")["state"] == "succeeded"
    rig.api.apply_project(tag)
    wait_until(lambda: sandboxes_with(f"{tag}-2") == 0, "the pool to go")


def test_a_warm_pool_does_not_fetch_again_what_can_never_fit(rig, tag):
    api = rig.api.apply_project(tag, warm=[{"template": "huge"}, {"template": "small"}])
    make_template(api, {"huge": bytes(25 * MIB)}, name="huge")
    wait_until(lambda: "cannot keep template huge" in rig.worker.log(), "the first try")
    for turn in range(3):
        make_template(api, {f"{tag}-{turn}": b""}, name="small")
        wait_until(lambda name=f"{tag}-{turn}": sandboxes_with(name), "the other pool")
    rig.api.apply_project(tag)
    assert rig.worker.log().count("cannot keep template huge") == 1


def test_unused_layers_go_when_the_disk_is_full_or_too_full_for_a_new_one(rig):
    api, worker = rig.api, rig.worker
    worker.stop()
    worker.env["MAYFLY_WORKER_CACHE"] = "1GiB"
    worker.start()
    old, _ = make_template(api, {"old": bytes(40 * MIB)})
    new, _ = make_template(api, {"new": bytes(90 * MIB)})
    small = {"disk": "1MiB"}
    assert api.run("true", template=old, limits=small)["state"] == "succeeded"
    with (rig.disk.point / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(worker.data).free - 80 * MIB)
    assert api.run("true", "20s", template=new, limits=small)["state"] == "succeeded"
    assert not on_disk(worker, "old")
    os.unlink(ballast.name)
    with rig.disk.full():
        wait_until(lambda: not on_disk(worker, "new"), "an eviction")
        assert api.run("true", limits=small)["state"] == "succeeded"


def test_a_template_may_have_128_layers(rig):
    layers = ({f"n/{n}": b"", "top": b"%d\n" % n} for n in range(127))
    result = rig.api.run(
        "set /n/*; echo $# $(cat /top)", template=make_template(rig.api, *layers)[0]
    )
    assert result["stdout"] == "127 126\n", result
