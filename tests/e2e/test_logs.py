"""Logs are exact, live and bounded."""

import random
import re

import pytest


@pytest.mark.parametrize("size", [0, 1, 4096, 4097, 1 << 20, (3 << 20) + 5])
def test_each_stream_is_kept_byte_for_byte(api, size):
    content = random.Random(size).randbytes(size)
    result = api.run("cat f; tail -c +2 f >&2", inputs={"f": {"blob": api.put_blob(content)}})
    assert result["logs"]["stdout"] == {"size": size, "cut": False}
    assert api.logs(result["id"]) == content
    assert api.logs(result["id"], "stderr") == content[1:]
    assert api.logs(result["id"], offset=size // 2) == content[size // 2 :]


def test_a_follower_gets_bytes_while_the_job_runs(api):
    job = api.submit("echo first; sleep 1; seq 400000; sleep 1; echo last")
    numbers = "".join(f"{n}\n" for n in range(1, 400_001)).encode()
    with api.stream("GET", f"/v1/jobs/{job}/logs", follow="true") as response:
        assert response.read(6) == b"first\n"
        assert api.logs(job).startswith(b"first\n")
        assert response.read(len(numbers)) == numbers
        assert api.job(job)["state"] == "running"
        assert response.read() == b"last\n"


def test_a_long_log_keeps_both_ends_and_marks_the_cut(api):
    result = api.run("seq 1000000", limits={"logs": "64KiB"})
    whole = "".join(f"{n}\n" for n in range(1, 1_000_001)).encode()
    mark = rb"\n\[mayfly: (\d+) bytes cut here; raise limits.logs\]\n"
    start, cut, end = re.split(mark, api.logs(result["id"]))
    assert (start, end) == (whole[: 32 << 10], whole[-(32 << 10) :])
    assert int(cut) == len(whole) - (64 << 10)
    assert result["logs"]["stdout"]["cut"]
    assert result["stdout"].encode() == whole[-4096:]


def test_a_log_of_exactly_the_limit_is_whole(api):
    result = api.run("head -c 65536 /dev/zero", limits={"logs": "64KiB"})
    assert api.logs(result["id"]) == bytes(65536)


def test_a_stretch_is_read_from_the_end_or_by_its_length(api):
    whole = "".join(f"{n}\n" for n in range(1, 400_001)).encode()
    job = api.submit("seq 400000; sleep 600")
    api.wait_log(job, "\n400000\n")

    def stretch(**query):
        answer = api.get(f"/v1/jobs/{job}/logs", **query).expect(200)
        return int(answer.headers["Mayfly-Log-Offset"]), answer.body

    for _ in ("running", "ended"):
        for tail in (1, 5000, 2 << 20, 1 << 30):
            assert stretch(tail=tail) == (max(len(whole) - tail, 0), whole[-tail:])
        assert stretch(tail=5000, offset=len(whole) - 7) == (len(whole) - 7, b"400000\n")
        assert stretch(offset=9, length=1 << 20) == (9, whole[9 : 9 + (1 << 20)])
        assert stretch(tail=7, length=3, follow="true")[1] == b"400"
        assert stretch(tail=9, stream="stderr") == (0, b"")
        api.cancel(job, wait="60s")
