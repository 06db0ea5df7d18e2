"""Inputs, blobs and outputs."""

import gzip
import hashlib
import io
import random
import tarfile

import pytest

from harness.archives import link_to, tar_of
from harness.bucket import Bucket
from harness.waiting import wait_until
from services.paths import RELEASE_BIN


@pytest.mark.parametrize("size", [0, 1, 1 << 20, (1 << 20) + 1, 17 << 20])
def test_a_blob_goes_in_and_comes_out_whole(api, size):
    content = random.Random(size).randbytes(size)
    digest = hashlib.sha256(content).hexdigest()
    assert api.put_blob(content) == api.put_blob(iter([content])) == f"sha256:{digest}"
    result = api.run("cp a/in out/copy", inputs={"a/in": {"blob": f"sha256:{digest}"}})
    assert result["outputs"] == [{"path": "copy", "size": size, "sha256": digest}]
    assert api.output(result["id"], "copy") == content


def test_one_jobs_outputs_are_anothers_inputs(api):
    script = "mkdir out/d; echo one > out/d/é; echo 'echo ran' > out/x; chmod +x out/x"
    first, empty = api.run(script)["id"], api.run("true")["id"]
    inputs = {
        "all": {"job": first},
        "none": {"job": empty},
        "one": {"job": first, "path": "d/é"},
        "tool": {"job": first, "path": "x"},
        "note": {"text": "two\n"},
    }
    result = api.run("cat all/d/é one note; ./tool; all/x; ls none", inputs=inputs)
    assert (result["stdout"], result["exit_code"]) == ("one\none\ntwo\nran\nran\n", 0)


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_an_archive_is_unpacked(api, pack):
    name = "ü" * 100
    archive = tar_of(
        {"./": b"", f"./deep/{name}": b"text", "link": link_to(f"deep/{name}")},
        dict.fromkeys((f"deep/{name}", "new/twin"), link_to(f"deep/{name}", tarfile.LNKTYPE)),
    )
    result = api.run(
        "cat src/link src/new/twin",
        inputs={"src": {"blob": api.put_blob(pack(archive)), "unpack": True}},
    )
    assert (result["message"], result["stdout"]) == (None, "texttext")


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        (b"not a tar" * 100, "not a readable tar"),
        (tar_of({"f": bytes(5000)})[:2000], "not a readable tar"),
        (tar_of({"../f": b""}), "leads out"),
        (tar_of({"p": {"type": tarfile.FIFOTYPE}}), "no file, folder or symbolic link"),
        (tar_of({"f": link_to("../out", tarfile.LNKTYPE)}), "leads out"),
    ],
    ids=["garbage", "cut", "parent", "fifo", "link"],
)
def test_a_bad_archive_fails_the_job(api, archive, words):
    result = api.run("true", inputs={"src": {"blob": api.put_blob(archive), "unpack": True}})
    assert result["reason"] == "input_failed"
    assert result["message"].startswith("input src: ")
    assert words in result["message"]


def test_a_missing_input_fails_the_job_before_its_command(api):
    done, running = api.run("true")["id"], api.submit("sleep 3")
    absent = "sha256:" + "0" * 64
    for fields, words in [
        ({"inputs": {"f": {"job": running}}}, "no outputs until it ends"),
        ({"inputs": {"f": {"blob": absent}}}, f"input f: there is no blob {absent}"),
        ({"stdin": {"blob": absent}}, "stdin: there is no blob"),
        ({"inputs": {"f": {"job": "absent"}}}, 'no job "absent"'),
        ({"inputs": {"f": {"job": done, "path": "g"}}}, 'no output "g"'),
        ({"inputs": {"f": {"text": ""}, "f/g": {"text": ""}}}, "f/g"),
    ]:
        result = api.run("echo ran", **fields)
        assert (result["reason"], result["stdout"]) == ("input_failed", "")
        assert words in result["message"]


def test_inputs_count_against_the_disk(api):
    inputs = {"f": {"blob": api.put_blob(bytes(12 << 20))}}
    result = api.run("true", inputs=inputs, limits={"disk": "8MiB"})
    assert (result["reason"], result["message"]) == (
        "disk_full",
        "the inputs need more than 8MiB; raise limits.disk",
    )


def test_many_outputs_come_as_one_archive_up_to_the_limit(api):
    make = "import sys\nfor n in range(int(sys.argv[1])): open(f'out/{n} %?#', 'w').write(str(n))"
    job = api.run(["python3", "-c", make, "10000"])["id"]
    assert api.output(job, "9999 %?#") == b"9999"
    with tarfile.open(fileobj=io.BytesIO(api.get(f"/v1/jobs/{job}/outputs").body)) as archive:
        assert len(archive.getnames()) == 10_000
        assert archive.extractfile("77 %?#").read() == b"77"
    assert "more than 10000 files" in api.run(["python3", "-c", make, "10001"])["message"]


def test_an_output_takes_a_range(api):
    job = api.run("echo other > out/a; printf 0123456789 > out/f.html")["id"]
    path = f"/v1/jobs/{job}/outputs/f.html"
    part = api.get(path, {"Range": "bytes=2-4"}).expect(206)
    assert (part.body, part.headers["Content-Range"]) == (b"234", "bytes 2-4/10")
    assert part.headers["Content-Type"] == "application/octet-stream"
    assert api.get(path, {"Range": "bytes=-3"}).body == b"789"
    assert api.get(path, {"Range": "bytes=10-"}).error(416)["code"] == "bad_range"
    assert api.request("HEAD", path).expect(200).headers["Content-Length"] == "10"
    api.get(f"/v1/jobs/{job}/outputs/absent").expect(404)


def peak_mib(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def test_two_gibibytes_pass_through_a_small_job_and_small_servers(make_fleet):
    # The sanitizers' own memory would hide what is measured here.
    fleet = make_fleet(start=False)
    for program in fleet.programs:
        program.command[0] = RELEASE_BIN / "mayfly"
    fleet.start()
    chunk = random.Random(2).randbytes(1 << 20)
    blob = fleet.api.put_blob(n.to_bytes(8) + chunk[8:] for n in range(2048))
    result = fleet.api.run(
        "cp big out/big",
        "120s",
        inputs={"big": {"blob": blob}},
        limits={"memory": "64MiB", "disk": "5GiB"},
    )
    assert result["state"] == "succeeded", result
    with fleet.api.stream("GET", f"/v1/jobs/{result['id']}/outputs/big") as response:
        assert "sha256:" + hashlib.file_digest(response, "sha256").hexdigest() == blob
    assert max(peak_mib(program.pid) for program in fleet.programs) < 100


def test_a_small_blob_is_read_where_its_hint_says_or_else_looked_for(fleet, tag):
    blob = fleet.api.put_blob(tag.encode())
    digest = blob.removeprefix("sha256:")
    hint = f"mf:blob:default:{digest}"
    [key] = Bucket(fleet.env).keys(digest)
    folder, _, name = key.rpartition("/")
    assert wait_until(lambda: fleet.redis.get(hint), "the hint") == name.encode()
    # A listing passes over this name.
    Bucket(fleet.env).put(f"{folder}/hinted", b"as hinted")
    for name, content in [("hinted", "as hinted"), ("gone", tag), ("", tag)]:
        fleet.redis.set(hint, name)
        assert fleet.api.run("cat f", inputs={"f": {"blob": blob}})["stdout"] == content


def test_a_long_list_of_outputs_is_not_kept_past_a_retry(api):
    job = api.run('cd out; for n in $(seq 100); do echo "$MAYFLY_ATTEMPT$n" >$n; done; false')["id"]
    assert [api.output(job, name) for name in ("7", "70")] == [b"17\n", b"170\n"]
    assert api.retry(job, wait="60s")["attempt"] == 2
    assert [api.output(job, name) for name in ("7", "70")] == [b"27\n", b"270\n"]
    api.get(f"/v1/jobs/{job}/outputs/101").error(404)
