"""What only the runtime `microvm` has. test_runtimes.py has what it shares with the others."""

import io
import os
import signal
import tarfile
from pathlib import Path

import pytest

from harness.api import ending
from harness.microvm import microvm_settings
from harness.waiting import wait_until
from services.fleet import settings_env

MIB = 1 << 20
FIRST_SLOT_ID = 1879048192


@pytest.fixture(scope="module")
def fleet(site, make_module_fleet):
    settings = {"worker_runtimes": "namespace,microvm", "worker_warm": 0, "worker_memory": "1GiB"}
    return make_module_fleet(worker_cancel_grace="0s", **settings, **microvm_settings(site))


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def qemu_of(worker, ram_mib):
    """The one whose guest has this much memory: each test here has a size of its own."""
    family = [worker.pid]
    for pid in family:
        try:
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            family += children_of(pid)
        except OSError:
            continue
        if "qemu" in words[0] and f"{ram_mib}M" in words:
            return pid
    raise AssertionError("there is no such QEMU")


def start_sleeper(fleet, memory_mib, script="sleep 999", **limits):
    limits["memory"] = memory_mib * MIB
    job = fleet.api.submit(f"echo up; {script}", runtime="microvm", limits=limits)
    fleet.api.wait_log(job, "up")
    return job, qemu_of(fleet.workers[0], memory_mib + memory_mib // 32 + 128)


def test_one_worker_gives_each_job_the_runtime_that_it_names(api):
    kernels = {
        runtime: api.run(["uname", "-r"], runtime=runtime, wait="120s")["stdout"].strip()
        for runtime in ("namespace", "microvm")
    }
    assert kernels["namespace"] == os.uname().release != kernels["microvm"]
    assert kernels["microvm"].endswith("-cloud-amd64")


def memory_cap_of(pid):
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    groups = dict(line.split(":", 2)[1:] for line in lines)
    tree, name = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    slot = groups[tree][groups[tree].index("mayfly-slot-") :]
    (cap,) = (
        Path(top, name).read_text()
        for top, _, _ in os.walk(Path("/sys/fs/cgroup", tree))
        if top.endswith(slot)
    )
    return int(cap)


def test_qemu_has_no_privilege_and_is_capped_from_outside(fleet):
    job, qemu = start_sleeper(fleet, 128)
    lines = Path(f"/proc/{qemu}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    assert int(status["Uid"].split()[0]) >= FIRST_SLOT_ID
    assert int(status["CapBnd"], 16) == int(status["CapEff"], 16) == 0
    assert int(status["NoNewPrivs"]) == 1
    own = Path("/proc/self/status").read_text().split("Seccomp_filters:")[1].split()[0]
    assert int(status["Seccomp_filters"]) == int(own) + 2
    for kind in ("user", "mnt", "pid", "net", "ipc"):
        assert (
            Path(f"/proc/{qemu}/ns/{kind}").readlink() != Path(f"/proc/self/ns/{kind}").readlink()
        )
    assert memory_cap_of(qemu) == (128 + 4 + 1 + 320) * MIB
    assert fleet.api.cancel(job, wait="60s")["state"] == "cancelled"


def test_a_job_whose_guest_dies_runs_again(fleet):
    job, qemu = start_sleeper(fleet, 96, "test $MAYFLY_ATTEMPT = 2 || sleep 999")
    os.kill(qemu, signal.SIGKILL)
    assert ending(fleet.api.wait(job, "120s")) == ("succeeded", None, 2)


def test_a_guest_that_stands_still_is_ended_from_outside(fleet):
    job, qemu = start_sleeper(fleet, 160)
    os.kill(qemu, signal.SIGSTOP)
    assert fleet.api.cancel(job, wait="120s")["state"] == "cancelled"
    wait_until(lambda: not Path(f"/proc/{qemu}").exists(), "QEMU to die")


def test_the_guests_own_memory_takes_room_on_the_worker(api):
    limits = {"memory": "900MiB"}
    assert api.run(["true"], limits=limits)["state"] == "succeeded"
    refusal = api.post("/v1/jobs", {"command": "true", "runtime": "microvm", "limits": limits})
    assert "has 1024MiB, and its microVM needs 1255MiB" in refusal.error(400)["message"]


def layer_with(name, link_to=None):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        member = tarfile.TarInfo(name)
        if link_to:
            member.type, member.linkname = tarfile.SYMTYPE, link_to
        tar.addfile(member)
    return archive.getvalue()


def test_a_template_may_have_more_layers_than_a_guest_has_devices(api):
    layers = [api.put_blob(layer_with(f"opt/{number}")) for number in range(40)]
    template = api.post("/v1/templates", {"from": "base", "layers": layers}).json()["id"]
    job = api.run("ls /opt | wc -l", template=template, runtime="microvm", wait="120s")
    assert job["stdout"] == "40\n", job


@pytest.mark.parametrize("runtime", ["namespace", "microvm"])
def test_links_that_a_guest_could_put_in_a_layer_misdirect_no_mount(api, runtime):
    places = ["dev", "proc", "sys", "tmp", "job"]
    layers = [api.put_blob(layer_with(place, link_to="/usr")) for place in places]
    template = api.post("/v1/templates", {"from": "base", "layers": layers}).json()["id"]
    script = "cd /; stat -c %F dev proc sys tmp job | uniq; ls -d usr/bin dev/null proc/1"
    job = api.run(script, template=template, runtime=runtime, wait="120s")
    assert job["stdout"].split() == ["directory", "dev/null", "proc/1", "usr/bin"], job


def test_a_layer_that_is_mostly_holes_is_refused(api, make_sandbox):
    sandbox = make_sandbox()
    sandbox.sh("truncate -s 400M /tmp/holes")
    order = {"template": sandbox.call("POST", "/snapshots", {})["id"], "runtime": "microvm"}
    sandbox.kill()
    job = api.run(["true"], **order, wait="120s")
    assert job["reason"] == "invalid"
    assert "sparse files" in job["message"]
    assert "sparse files" in api.post("/v1/sandboxes", order).error(400)["message"]


def finding_of(cli, **settings):
    env = settings_env({"worker_runtimes": "microvm", **settings})
    checks = cli.with_env(**env)("doctor", "--json", timeout_s=200).json()["checks"]
    return next(check for check in checks if check["name"] == "microvm")


def test_doctor_boots_a_guest(bare_cli, site):
    finding = finding_of(bare_cli, **microvm_settings(site))
    assert (finding["ok"], finding["message"]) == (True, "a guest ran a command, emulated")


def test_kvm_is_used_or_the_remedy_named_but_nothing_is_emulated_unasked(bare_cli, site):
    guest = microvm_settings(site)["worker_microvm_guest"]
    finding = finding_of(bare_cli, worker_microvm_guest=guest)
    assert ("with KVM" if finding["ok"] else "worker.microvm.accelerator") in finding["message"]


def test_a_kernel_that_does_not_boot_is_told_in_qemus_words(bare_cli, site, tmp_path):
    (tmp_path / "kernel").write_bytes(b"no kernel")
    (tmp_path / "initramfs").touch()
    finding = finding_of(bare_cli, **microvm_settings(site) | {"worker_microvm_guest": tmp_path})
    assert not finding["ok"]
    assert "the guest stopped as it booted: qemu" in finding["message"]


def test_a_worker_with_no_guest_stops_and_names_the_remedy(bare_cli, fleet, tmp_path):
    own = {"worker_data": tmp_path / "data", "worker_microvm_guest": tmp_path / "nothing"}
    outcome = bare_cli.with_env(**fleet.env | settings_env(own))("worker").expect(1)
    assert f"mayfly make-guest {tmp_path}/nothing" in outcome.err
