"""Commands in a live sandbox, through /v1/sandboxes/{id}/commands."""

import base64
import contextlib
import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.waiting import wait_until

MIB = 1 << 20

# More than all the buffers between a command and its reader hold.
FLOOD_BYTES = 48 * MIB
FLOOD = f"yes 0123456 | head -c {FLOOD_BYTES}"

# Leaves a sleeper behind in each way that escapes a process group or a parent.
SCATTER = (
    "sleep 901 & (setsid sleep 902 &); sudo sh -c '(setsid sleep 903 &)';"
    "(trap '' TERM; exec sleep 904) & echo ready; wait"
)


def start(sandbox, command, **order):
    """The path of a command that is left running."""
    record = sandbox.call("POST", "/commands", {"command": command, **order})
    return f"/commands/{record['id']}"


def result(sandbox, command):
    record = sandbox.call("GET", f"{command}?wait=2m")
    assert record["state"] == "ended", record
    return record


def ending(record):
    return record["reason"], record["exit_code"], record["signal"]


def send_signal(sandbox, command, name):
    sandbox.call("POST", f"{command}/signal", {"signal": name})


@contextlib.contextmanager
def reading(sandbox, method, route, body=None):
    """Yields the answer's lines as they come, without the keep-alives."""
    with sandbox.api.stream(method, sandbox.path + route, body) as response:
        assert response.status == 200, response.read()
        yield filter(None, map(json.loads, response))


def following(sandbox, command):
    return reading(sandbox, "GET", f"{command}/output?follow=true")


def joined(lines, name="stdout"):
    return b"".join(base64.b64decode(line[name]) for line in lines if name in line)


def output(sandbox, command):
    with reading(sandbox, "GET", f"{command}/output") as lines:
        return list(lines)


def await_output(sandbox, command, text):
    wait_until(lambda: text.encode() in joined(output(sandbox, command)), f"{text!r}", 90)


def sleepers(sandbox):
    script = r"cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -oE 'sleep 9[0-9]{2} '"
    return sorted(int(word) for word in sandbox.run(script)["stdout"].split()[1::2])


def test_a_command_gives_its_record_and_its_output(sandbox):
    record = sandbox.run("echo $$ $A; echo é >&2; exit 3", env={"A": "b"}, tag="first")
    assert record.pop("started_at") <= record.pop("finished_at")
    assert record == {
        "id": 1,
        "pid": record["pid"],
        "tag": "first",
        "command": "echo $$ $A; echo é >&2; exit 3",
        "env": {"A": "b"},
        "abridged": False,
        "workdir": None,
        "user": "user",
        "terminal": False,
        "state": "ended",
        "exit_code": 3,
        "signal": None,
        "reason": "exit",
        "stdout": f"{record['pid']} b\n",
        "stderr": "é\n",
        "truncated": False,
    }
    assert ending(sandbox.run(["sh", "-c", "kill -9 $$"])) == ("signal", None, 9)


def test_users_folders_and_variables(api, make_sandbox, tag):
    secret = f"S_{tag}"
    api.set_secret(secret, "hunter2")
    sandbox = make_sandbox(env={"A": "sandbox", "B": "sandbox"}, secrets=[secret])
    show = f"echo $(id -un) $USER $HOME $PWD $A $B ${secret} $MAYFLY_SANDBOX_ID"
    rest = f"hunter2 {sandbox.id}\n"
    assert sandbox.sh(show) == f"user user /home/user /home/user sandbox sandbox {rest}"
    own = sandbox.sh(show, user="root", env={"B": "own"}, workdir="../etc")
    assert own == f"root root /root /etc sandbox own {rest}"
    assert sandbox.sh("id -un; pwd", user="nobody") == "nobody\n/\n"
    assert sandbox.sh("sudo id -un") == "root\n"
    assert sandbox.sh("ls /proc/self/fd; grep ^Sig[BI] /proc/self/status | cut -f2").split() == [
        *"0123",
        *["0" * 16] * 2,
    ]
    assert "hunter2" not in json.dumps(sandbox.call("GET", "/commands"))

    other = make_sandbox(user="root", workdir="/usr")
    assert other.sh("id -un; pwd") == "root\n/usr\n"
    assert other.sh("pwd", workdir="lib") == "/usr/lib\n"


def test_a_command_that_cannot_start_is_refused_and_the_sandbox_goes_on(api, sandbox):
    for order, status, words in [
        ({"command": ["no-such-program"]}, 400, "execute no-such-program: No such file"),
        ({"command": "true", "user": "mallory"}, 400, 'no user "mallory"'),
        ({"command": "true", "workdir": "/größe"}, 400, "enter the folder /größe"),
        ({"command": "true", "workdir": "/root"}, 400, "/root: Permission denied"),
        ({"command": []}, 400, "command: is empty"),
        ({"command": "true", "stdn": True}, 400, "stdin"),
        ({"command": "true", "stdin": 1}, 400, "true, false or text"),
        ({"command": "true", "terminal": {"cols": 0}}, 400, "terminal.cols"),
        ({"command": "true", "stdin": "x" * MIB}, 413, ""),
    ]:
        for query in ({}, {"wait": "1m"}, {"follow": "true"}):
            error = api.post(f"{sandbox.path}/commands", order, **query).error(status)
            assert words in error["message"]
    assert sandbox.run("true")["id"] == 1
    for route in ("/commands/2", "/commands/x", "/commands/2/output"):
        api.get(sandbox.path + route).error(404)
    for route, body in [("signal", {"signal": "TERM"}), ("input", b"x"), ("resize", {})]:
        assert "ended" in api.post(f"{sandbox.path}/commands/1/{route}", body).error(409)["message"]
    api.post(f"{sandbox.path}/commands/1/signal", {"signal": "SOON"}).error(400)


def test_input_is_given_whole_or_streamed(api, sandbox):
    assert sandbox.sh("cat") == ""
    assert sandbox.sh("wc -c", stdin="a\0bc" * 100_000) == "400000\n"
    noise = random.Random(1).randbytes(9 * MIB)
    command = start(sandbox, "sha256sum", stdin=True)
    sandbox.call("POST", f"{command}/input", noise[:5])
    sandbox.call("POST", f"{command}/input?close=true", iter([noise[5:MIB], noise[MIB:]]))
    assert result(sandbox, command)["stdout"].split()[0] == hashlib.sha256(noise).hexdigest()

    deaf = start(sandbox, "sleep 900")
    assert "stdin: true" in api.post(f"{sandbox.path}{deaf}/input", b"x").error(409)["message"]
    assert "no terminal" in api.post(f"{sandbox.path}{deaf}/resize", {}).error(409)["message"]


def test_output_comes_as_it_is_written_and_can_be_read_again(sandbox):
    order = {"command": r"printf 'one\377'; read x; printf $x >&2", "stdin": True}
    with reading(sandbox, "POST", "/commands?follow=true", order) as lines:
        assert next(lines)["command"]["state"] == "running"
        assert joined([next(lines)]) == b"one\xff"
    assert sandbox.call("GET", "/commands/1?wait=10ms")["state"] == "running"
    with reading(sandbox, "GET", "/commands/1/output?follow=true&from=now") as lines:
        next(lines)
        sandbox.call("POST", "/commands/1/input", b"two\n")
        rest = list(lines)
    assert (joined(rest), joined(rest, "stderr")) == (b"", b"two")
    assert ending(rest[-1]["command"]) == ("exit", 0, None)
    again = output(sandbox, "/commands/1")
    assert (joined(again), joined(again, "stderr")) == (b"one\xff", b"two")
    assert result(sandbox, "/commands/1")["stdout"] == "one\ufffd"


def test_with_no_reader_a_command_runs_free_and_its_newest_output_is_kept(make_sandbox):
    sandbox = make_sandbox(limits={"logs": "16KiB"})
    whole = "".join(f"{number}\n" for number in range(1, 500_001)).encode()
    command = start(sandbox, "seq 500000")
    wait_until(lambda: sandbox.call("GET", command)["state"] == "ended", "its end", 90)
    lines = output(sandbox, command)
    assert 4096 < len(joined(lines)) <= 16384
    assert joined(lines) == whole[lines[1]["skipped"] :]
    waited = sandbox.run("seq 500000")
    assert (waited["stdout"].encode(), waited["truncated"]) == (whole[-MIB:], True)


def test_a_reader_can_start_at_the_tail(sandbox):
    for last in (10, 500_000):
        whole = "".join(f"{number}\n" for number in range(1, last + 1)).encode()
        route = f"/commands/{sandbox.run(f'seq {last}')['id']}/output?from=tail"
        with reading(sandbox, "GET", route) as lines:
            assert joined(lines) == whole[-MIB:]


def test_a_lone_reader_paces_the_command_and_loses_nothing(make_sandbox):
    sandbox = make_sandbox(limits={"logs": "16KiB"})
    with reading(sandbox, "POST", "/commands?follow=true", {"command": FLOOD}) as lines:
        next(lines)
        assert sandbox.sh("echo beside") == "beside\n"
        assert sandbox.call("GET", "/commands/1")["state"] == "running"
        assert joined(lines) == b"0123456\n" * (FLOOD_BYTES // 8)


@pytest.mark.parametrize(("logs", "skips"), [("64MiB", False), ("16KiB", True)])
def test_a_slow_reader_holds_up_no_other_and_gets_what_is_kept(make_sandbox, logs, skips):
    sandbox = make_sandbox(limits={"logs": logs})
    command = start(sandbox, f"read go; {FLOOD}", stdin=True)
    with following(sandbox, command) as slow:
        next(slow)
        sandbox.call("POST", f"{command}/input", b"\n")
        assert result(sandbox, command)["exit_code"] == 0
        late = list(slow)
    skipped = sum(line.get("skipped", 0) for line in late)
    assert (skipped > 0) == skips
    assert len(joined(late)) + skipped == FLOOD_BYTES
    assert late[-1]["command"]["exit_code"] == 0


def test_a_reader_that_has_stalled_does_not_hold_up_a_kill(sandbox):
    with reading(sandbox, "POST", "/commands?follow=true", {"command": ["yes"]}) as lines:
        next(lines), next(lines)
        send_signal(sandbox, "/commands/1", "KILL")
        assert ending(sandbox.call("GET", "/commands/1")) == ("signal", None, 9)


def test_a_kill_ends_the_whole_tree_and_no_other(sandbox):
    start(sandbox, ["sleep", "900"])
    command = start(sandbox, SCATTER)
    wait_until(lambda: set(sleepers(sandbox)) == set(range(900, 905)), "all sleepers")
    await_output(sandbox, command, "ready")
    send_signal(sandbox, command, "KILL")
    assert sleepers(sandbox) == [900]
    assert ending(sandbox.call("GET", command)) == ("signal", None, 9)


def test_a_timeout_ends_the_whole_tree(sandbox):
    assert ending(sandbox.run(SCATTER, timeout="1s")) == ("timeout", None, 9)
    assert sleepers(sandbox) == []


def test_any_signal_can_be_sent(sandbox):
    program = (
        "import signal as s\n"
        "wanted = {s.SIGUSR1, s.SIGINT, s.SIGTERM, 40}\n"
        "s.pthread_sigmask(s.SIG_BLOCK, wanted)\n"
        "print('ready', flush=True)\n"
        "while True: print(f'<{s.sigwait(wanted):d}>', flush=True)"
    )
    command = start(sandbox, ["python3", "-c", program])
    await_output(sandbox, command, "ready")
    for name, number in [("USR1", 10), ("sigint", 2), ("TERM", 15), (40, 40)]:
        send_signal(sandbox, command, name)
        await_output(sandbox, command, f"<{number}>")
    send_signal(sandbox, command, "HUP")
    assert ending(result(sandbox, command)) == ("signal", None, 1)


@pytest.mark.parametrize("terminal", [None, {}])
def test_what_a_command_leaves_in_the_background_lives_on_and_can_write(sandbox, terminal):
    later = "cat gate; head -c 3000000 /dev/zero && echo late >&2 && echo alive >done"
    script = f"mkfifo gate done; trap '' HUP; ({later}) & echo early"
    assert sandbox.sh(script, terminal=terminal).strip() == "early"
    assert sandbox.sh("echo >gate; cat done") == "alive\n"


def test_a_background_flood_does_not_hold_up_the_exit(sandbox):
    assert ending(sandbox.run("yes & exit 4")) == ("exit", 4, None)
    assert sandbox.sh("echo next") == "next\n"


def test_a_terminal_has_a_size_and_job_control(sandbox):
    size = {"cols": 100, "rows": 30}
    command = start(sandbox, ["bash", "--norc"], terminal=size, env={"PS1": r"<\#>"})

    def enter(keys, answer):
        sandbox.call("POST", f"{command}/input", keys.encode())
        await_output(sandbox, command, answer)

    enter("echo $TERM $(stty size) $(sudo id -u) >/dev/tty\n", "xterm-256color 30 100 0\r\n")
    # Before each prompt, readline sets the size that it has just read.
    await_output(sandbox, command, "<2>")
    sandbox.call("POST", f"{command}/resize", {"cols": 90, "rows": 20})
    enter("stty size\n", "20 90\r\n")
    enter("python3 -c 'import time; print(6 * 7000); time.sleep(900)'\n", "42000")
    enter("\x03", "KeyboardInterrupt")
    sandbox.call("POST", f"{command}/input", b"exit 5\n")
    record = result(sandbox, command)
    assert (record["terminal"], record["exit_code"], record["stderr"]) == (True, 5, "")


def test_terminals_are_bounded_and_given_back(api, sandbox):
    commands = [start(sandbox, ["sleep", "900"], terminal={}) for _ in range(64)]
    refusal = api.post(f"{sandbox.path}/commands", {"command": "true", "terminal": {}}).error(429)
    assert "terminals" in refusal["message"]
    send_signal(sandbox, commands[0], "KILL")
    order = {"command": "true", "terminal": {}}
    wait_until(lambda: api.post(f"{sandbox.path}/commands", order).status == 201, "a terminal")


def test_a_terminal_loses_no_last_output_and_closing_it_ends_a_read(sandbox):
    expected = [str(number) for number in range(1, 30_001)]
    assert sandbox.sh("seq 30000", terminal={}).split() == expected
    command = start(sandbox, ["wc", "-l"], terminal={})
    sandbox.call("POST", f"{command}/input?close=true", b"a\nb\n")
    assert result(sandbox, command)["stdout"].split()[-1] == "2"


def test_running_out_of_memory_ends_the_command_alone(make_sandbox):
    sandbox = make_sandbox(limits={"memory": "64MiB"})
    bystander = start(sandbox, ["sleep", "900"])
    assert ending(sandbox.run(["tail", "/dev/zero"])) == ("out_of_memory", None, 9)
    assert ending(sandbox.run("tail /dev/zero; exit $?")) == ("out_of_memory", 137, None)
    assert ending(sandbox.run("kill -9 $$")) == ("signal", None, 9)
    assert sandbox.call("GET", bystander)["state"] == "running"


def test_a_fork_bomb_can_be_killed(make_sandbox):
    sandbox = make_sandbox(limits={"processes": 40, "cpu": 0.5})
    program = (
        "import os, time\n"
        "while True:\n"
        "    try: os.fork() or os.setsid()\n"
        "    except OSError: os.write(1, b'full'); time.sleep(0.05)"
    )
    bomb = start(sandbox, ["python3", "-c", program])
    await_output(sandbox, bomb, "full")
    assert sandbox.run(["echo", "still here"])["stdout"] == "still here\n"
    send_signal(sandbox, bomb, "KILL")
    assert sandbox.sh("cat /proc/[0-9]*/comm | grep -c python || true") == "0\n"


def test_killing_every_process_from_inside_spares_the_sandbox(sandbox):
    victim = start(sandbox, ["sleep", "900"])
    sandbox.run("kill -9 -1", user="root")
    assert ending(result(sandbox, victim)) == ("signal", None, 9)
    assert sandbox.sh("echo fine") == "fine\n"


def test_commands_run_side_by_side_up_to_the_limit_of_processes(api, make_sandbox):
    sandbox = make_sandbox(limits={"processes": 12})
    with ThreadPoolExecutor(6) as pool:
        echoes = list(pool.map(lambda number: sandbox.sh(f"echo {number}"), range(60)))
    assert echoes == [f"{number}\n" for number in range(60)]
    commands = [start(sandbox, ["sleep", "900"]) for _ in range(12)]
    refusal = api.post(f"{sandbox.path}/commands", {"command": "true"}).error(429)
    assert "12 running commands" in refusal["message"]
    send_signal(sandbox, commands[0], "KILL")
    sandbox.sh("true")


def states(sandbox):
    return [(each["id"], each["state"]) for each in sandbox.call("GET", "/commands")["commands"]]


def test_the_record_goes_on_through_a_pause_and_outlasts_the_sandbox(api, make_sandbox):
    sandbox = make_sandbox(wake=True)
    sandbox.run("exit 1")
    with following(sandbox, start(sandbox, "sleep 900")) as lines:
        next(lines)
        assert states(sandbox) == [(1, "ended"), (2, "running")]
        sandbox.call("POST", "/pause")
        assert "paused" in list(lines)[-1]["error"]["message"]
    before = [(1, "ended"), (2, "lost")]
    wait_until(lambda: states(sandbox) == before, "the record")
    api.get(f"{sandbox.path}/commands/1/output").error(409)
    assert sandbox.status()["state"] == "paused"

    later = sandbox.run("true")["id"]
    assert states(sandbox) == [*before, (later, "ended")]
    assert sandbox.call("GET", "/commands/1?wait=1m")["exit_code"] == 1
    sandbox.kill()
    wait_until(lambda: states(sandbox) == [*before, (later, "ended")], "the record")
    api.post(f"{sandbox.path}/commands", {"command": "true"}).error(409)


def test_long_orders_are_abridged_and_old_records_come_from_redis(api, sandbox):
    command = "true #" + "é" * 50_000
    records = [sandbox.run(command, env={"A": "x" * 50_000}) for _ in range(60)]
    assert records[0]["abridged"]
    assert command.startswith(records[0]["command"])
    assert len(records[0]["command"].encode()) <= 4096
    api.get(f"{sandbox.path}/commands/1/output").error(404)
    wait_until(lambda: states(sandbox) == [(n, "ended") for n in range(1, 61)], "the record")
    assert sandbox.call("GET", "/commands/1")["exit_code"] == 0


def test_when_its_worker_dies_streams_end_and_the_command_is_lost(make_fleet, make_sandbox):
    fleet = make_fleet(worker_lease="5s")
    sandbox = make_sandbox(fleet.api)
    with following(sandbox, start(sandbox, "sleep 900")) as lines:
        next(lines)
        wait_until(lambda: fleet.redis.exists(f"mf:live-commands:{sandbox.id}"), "its record")
        fleet.workers[0].kill()
        assert "error" in list(lines)[-1]
    wait_until(lambda: sandbox.status()["state"] == "lost", "the loss")
    assert states(sandbox) == [(1, "lost")]


def test_a_reading_key_can_only_look_and_another_project_not_even_that(api, sandbox, tag):
    sandbox.sh("true", env={"TOKEN": "s3cret"})
    reader, stranger = api.with_new_key("read"), api.apply_project(f"p{tag}")
    for route in ("/commands", "/commands/1", "/commands/1/output"):
        assert b"s3cret" in api.get(sandbox.path + route).expect(200).body
        assert b"s3cret" not in reader.get(sandbox.path + route).expect(200).body
        stranger.get(sandbox.path + route).error(404)
    reader.post(f"{sandbox.path}/commands", {"command": "true"}).error(403)
    stranger.post(f"{sandbox.path}/commands", {"command": "true"}).error(404)
    for route in ("input", "signal", "resize"):
        reader.post(f"{sandbox.path}/commands/1/{route}", {}).error(403)
    sandbox.kill()
    wait_until(lambda: b"s3cret" in api.get(f"{sandbox.path}/commands/1").body, "its record")
    assert "env" not in reader.get(f"{sandbox.path}/commands/1").expect(200).json()
    limited = api.with_new_key("submit", secrets=[])
    assert "env" not in limited.get(f"{sandbox.path}/commands/1").expect(200).json()
