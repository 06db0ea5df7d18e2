"""`mayfly sandbox`, as a person at a shell uses it."""

import base64
import contextlib
import fcntl
import io
import json
import os
import random
import signal
import subprocess
import tarfile
import termios
import threading

import httpx
import pytest

from harness.switchboard import Switchboard
from harness.terminal import Terminal
from harness.waiting import wait_until
from harness.web import Answer, Web

NOISE = random.Random(11).randbytes(5_000_000)
SMALL = ("--memory", "128MiB", "--disk", "256MiB", "--cpu", "0.5")
NO_ONE = "a" * 26


@pytest.fixture
def create(cli):
    made = []

    def make(*options, stdin=None):
        printed = cli("sandbox", "create", "--lifetime", "20m", *options, stdin=stdin).expect().out
        made.append(printed.removesuffix("\n"))
        return made[-1]

    yield make
    if made:
        cli("sandbox", "kill", *made).expect()


@pytest.fixture
def box(create):
    return create(*SMALL, "--workdir", "/tmp")


def sh(cli, box, script, *options, stdin=None):
    return cli("sandbox", "exec", box, *options, "--", "sh", "-c", script, stdin=stdin)


def status(cli, box):
    return cli("sandbox", "status", "--json", box).expect().json()


def commands(cli, box):
    return cli("sandbox", "logs", "--json", box).expect().json()["commands"]


def wait_for_commands_to_end(cli, box):
    wait_until(lambda: all(one["state"] == "ended" for one in commands(cli, box)), "their end")
    return commands(cli, box)


def tree(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["craete"], 'did you mean "create"?'),
        (["create", "--memory", "lots"], "--memory: "),
        (["create", "--on-expiry", "paws"], "--on-expiry: "),
        (["exec", NO_ONE], "needs ID [--] COMMAND"),
        (["exec", NO_ONE, "--timeout", "soon", "true"], "--timeout: "),
        (["exec", "-n", NO_ONE, "-d", "true"], "all before the id, or all after it"),
        (["shell", NO_ONE, "--memory", "1g"], "with an id, the only options"),
        (["cp", "a", "b"], "exactly one side must be ID:PATH"),
        (["cp", "a:x", "b:y"], "exactly one side must be ID:PATH"),
        (["logs", "-f", NO_ONE], "--follow needs a command's number"),
        (["preview", NO_ONE, "70000"], "is not a port"),
    ],
)
def test_a_wrong_command_line_is_named_without_a_server(bare_cli, arguments, complaint):
    assert complaint in bare_cli("sandbox", *arguments).expect(2).err


def test_a_mistake_in_a_sandboxs_file_has_its_line(bare_cli, tmp_path):
    (tmp_path / "box.yaml").write_text("lifetime: 5m\nlimits:\n  memroy: 1g\n")
    complaint = bare_cli("sandbox", "create", "box.yaml").expect(1).err
    assert 'box.yaml: line 3: limits.memroy: unknown field; did you mean "memory"?' in complaint


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffenv:\r\n  A: NO\r\n  B: file\r\nlimits: {memory: 64MiB, disk: 64MiB}\r\n",
        '{"env": {"A": "NO", "B": "file"}, "limits": {"memory": "64MiB", "disk": "64MiB"}}',
    ],
)
def test_create_reads_a_file_and_options_override_it(cli, create, text):
    box = create("-e", "B=option", "--memory", "96MiB", "-", stdin=text.encode())
    assert sh(cli, box, "echo $A $B").expect().out == "NO option\n"
    assert "96MiB of memory, 64MiB of disk" in cli("sandbox", "status", box).expect().out


def test_a_sandbox_is_listed_until_it_is_killed(cli, create, tag):
    box = create(*SMALL, "-l", f"test={tag}", "-l", "note=a\x1b[2Jb")
    listing = cli("sandbox", "list", "-l", f"test={tag}").expect().out
    assert [line.split()[:2] for line in listing.splitlines()[1:]] == [[box, "running"]]
    assert "note=a?[2Jb" in listing
    before = status(cli, box)["expires_at"]
    cli("sandbox", "extend", box, "2h").expect()
    assert status(cli, box)["expires_at"] > before
    assert NO_ONE in cli("sandbox", "kill", NO_ONE, box).expect(1).err
    assert cli("sandbox", "list", "--json", "-l", f"test={tag}").json() == {"sandboxes": []}
    assert box in sh(cli, box, "true").expect(125).err


def test_files_outlast_a_pause_and_start_a_snapshot(cli, create, tag):
    box = create(*SMALL)
    sh(cli, box, "echo kept > ~/note").expect()
    assert "paused" in cli("sandbox", "pause", box).expect().out
    assert "paused" in sh(cli, box, "true").expect(125).err
    assert "running" in cli("sandbox", "resume", box, "20m").expect().out
    assert cli("sandbox", "snapshot", box, f"s{tag}").expect().out == f"s{tag}\n"
    assert sh(cli, create(*SMALL, "-t", f"s{tag}"), "cat ~/note").expect().out == "kept\n"


def test_create_takes_secrets_and_makes_one_that_is_public_and_wakes(cli, api, create, tag):
    api.set_secret(f"S{tag}", "hush")
    box = create(*SMALL, "--secret", f"S{tag}", "--public", "--wake")
    assert httpx.URL(cli("sandbox", "preview", box, "80").expect().out.strip()).query == b""
    cli("sandbox", "pause", box).expect()
    assert sh(cli, box, f"echo $S{tag}").expect().out == "hush\n"


def test_preview_prints_a_link_that_works(cli, api, box):
    sh(cli, box, "echo served > page; python3 -m http.server 8000", "--detach").expect()
    link = httpx.URL(
        cli("sandbox", "preview", "--expires", "20m", box, "8000").expect().out.strip()
    )
    local = link.copy_with(host="127.0.0.1", path="/page")
    headers = {"Host": link.netloc.decode()}
    answer = wait_until(
        lambda: (got := httpx.get(local, headers=headers, timeout=60)).status_code != 502 and got,
        "the server",
    )
    assert answer.text == "served\n"


def test_exec_passes_bytes_exactly_both_ways(cli, box):
    outcome = sh(cli, box, "cat; printf 'a\\0b' >&2; exit 3", stdin=NOISE).expect(3)
    assert (outcome.stdout == NOISE, outcome.stderr) == (True, b"a\0b")


def test_exec_loses_no_output_to_a_slow_reader(cli, create):
    box = create(*SMALL, "-", stdin=b"limits: {logs: 1MiB}")
    with cli.start("sandbox", "exec", box, "head", "-c", "20000000", "/dev/zero") as child:
        wait_until(lambda: commands(cli, box), "its start")
        sh(cli, box, "true").expect()
        size = sum(map(len, iter(lambda: child.stdout.read(1 << 20), b"")))
        assert (size, child.wait(60)) == (20_000_000, 0)


def test_exec_ends_with_a_command_that_reads_only_some_of_its_input(cli, box):
    arguments = ("sandbox", "exec", box, "head", "-c", "3")
    with open("/dev/zero", "rb") as endless, cli.start(*arguments, stdin=endless) as child:
        assert child.communicate(timeout=60) == (b"\0\0\0", b"")
    assert child.returncode == 0


def test_exec_streams_while_its_input_is_open(cli, box):
    with cli.start("sandbox", "exec", box, "head", "-n2", stdin=subprocess.PIPE) as child:
        os.write(child.stdin.fileno(), b"one\ntwo\n")
        assert child.stdout.read() == b"one\ntwo\n"
        assert child.wait(60) == 0


def test_exec_takes_options_on_either_side_of_the_id(cli, box):
    options = ("-u", "root", "-e", "A=b c", "--workdir", "/etc")
    command = ("sh", "-c", 'echo "$(id -un) $A $PWD" "$@"', "-", "--", "-n")
    for arguments in ((*options, box), (box, *options), (*options, box, "--")):
        assert cli("sandbox", "exec", *arguments, *command).expect().out == "root b c /etc -- -n\n"


def test_exec_exits_as_run_does(cli, box):
    sh(cli, box, "kill -TERM $$").expect(143)
    assert "--timeout" in sh(cli, box, "sleep 600", "--timeout", "100ms").expect(124).err
    assert "no-such" in cli("sandbox", "exec", box, "no-such").expect(127).err
    cli("sandbox", "exec", box, "/etc/passwd").expect(126)
    assert "/nowhere" in sh(cli, box, "true", "--workdir", "/nowhere").expect(125).err
    assert NO_ONE in sh(cli, NO_ONE, "true").expect(125).err


def test_exec_passes_on_an_interrupt(cli, box):
    script = "trap 'echo caught; exit 7' INT; echo ready; while :; do sleep 0.1; done"
    with cli.start("sandbox", "exec", box, "sh", "-c", script, preexec_fn=heed_sigint) as child:
        assert child.stdout.readline() == b"ready\n"
        child.send_signal(signal.SIGINT)
        assert (child.stdout.read(), child.wait(60)) == (b"caught\n", 7)


def heed_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_exec_hangs_up_on_a_command_that_nobody_reads(cli, box):
    with cli.start("sandbox", "exec", box, "yes") as child:
        assert child.stdout.readline() == b"y\n"
        child.stdout.close()
        assert child.wait(60) == 141
    assert wait_for_commands_to_end(cli, box)[0]["signal"] == signal.SIGHUP


def test_exec_fails_when_its_sandbox_is_killed(cli, box):
    with cli.start("sandbox", "exec", "-n", box, "sh", "-c", "echo ready; sleep 600") as child:
        assert child.stdout.readline() == b"ready\n"
        cli("sandbox", "kill", box).expect()
        assert child.wait(60) == 125
        assert box.encode() in child.stderr.read()


def test_exec_kills_a_command_whose_input_went_astray_and_sends_none_twice(cli, fleet, box):
    dropped = []

    def drop_once(data):
        if b"second" in data and not dropped:
            dropped.append(data)
            raise OSError

    with Switchboard(httpx.URL(fleet.url).port) as board:
        board.before_passing = drop_once
        through = cli.at(f"http://127.0.0.1:{board.port}", fleet.api_key)
        with through.start("sandbox", "exec", box, "cat", stdin=subprocess.PIPE) as child:
            os.write(child.stdin.fileno(), b"first\n")
            assert child.stdout.readline() == b"first\n"
            rest, complaint = child.communicate(b"second\n", 60)
    assert (rest, child.returncode) == (b"", 125)
    assert b"pass on standard input" in complaint
    assert wait_for_commands_to_end(cli, box)[0]["signal"] == signal.SIGKILL


def test_exec_says_how_to_go_on_after_a_broken_stream(bare_cli, web):
    lines = b'{"command": {"id": 4, "state": "running"}}\n{"stdout": "aGk="}\n{"std'
    web.at(f"/v1/sandboxes/{NO_ONE}/commands", Answer(body=[lines]))
    outcome = sh(bare_cli.at(web.url, "key"), NO_ONE, "true", "-n").expect(125)
    assert (outcome.out, len(web.requests)) == ("hi", 1)
    assert f"mayfly sandbox logs -f {NO_ONE} 4" in outcome.err


def test_logs_lists_commands_and_reconnects_to_one(cli, box):
    script = "echo early; until [ -e go ]; do sleep 0.1; done; echo late >&2 # \x1b[2J"
    number = sh(cli, box, script, "--detach").expect().out.strip()
    with cli.start("sandbox", "logs", "-f", box, number) as child:
        assert child.stdout.readline() == b"early\n"
        cli("sandbox", "exec", box, "touch", "go").expect()
        assert (child.communicate(timeout=60)[1], child.returncode) == (b"late\n", 0)
    again = cli("sandbox", "logs", box, number).expect()
    assert (again.out, again.err) == ("early\n", "late\n")
    lines = map(json.loads, cli("sandbox", "logs", "--json", box, number).out.splitlines())
    assert b"".join(base64.b64decode(line.get("stdout", "")) for line in lines) == b"early\n"
    table = cli("sandbox", "logs", box).expect().out
    assert "sh -c 'echo early;" in table and "# ?[2J'" in table and "touch go" in table


def test_signal_ends_a_detached_command(cli, box):
    number = cli("sandbox", "exec", "-d", box, "sleep", "600").expect().out.strip()
    cli("sandbox", "signal", box, number).expect()
    assert wait_for_commands_to_end(cli, box)[0]["signal"] == signal.SIGTERM


@contextlib.contextmanager
def in_terminal(cli, *arguments):
    """Also checks that the terminal is left as it was found."""

    def adopt():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    with Terminal() as terminal:
        termios.tcsetwinsize(terminal.fd, (30, 100))
        usual = termios.tcgetattr(terminal.fd)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.fd)
        options = {"start_new_session": True, "preexec_fn": adopt, **streams}
        with cli.start("sandbox", *arguments, **options) as child:
            wait_until(lambda: termios.tcgetattr(terminal.fd) != usual, "raw mode")
            yield terminal, child
        assert termios.tcgetattr(terminal.fd) == usual


def test_shell_is_a_terminal_with_a_size_and_job_control(cli, box):
    with in_terminal(cli, "shell", box) as (terminal, child):
        terminal.type(b"stty size\r")
        terminal.wait_for(b"30 100")
        termios.tcsetwinsize(terminal.fd, (40, 120))
        terminal.type(b"until stty size | grep 40; do sleep 0.1; done\r")
        terminal.wait_for(b"120")
        terminal.type(b"sh -c 'echo $((6 * 7))nd; exec sleep 600'\r")
        terminal.wait_for(b"42nd")
        terminal.type(b"\x03")
        terminal.wait_for(b"^C")
        terminal.type(b"exit 5\r")
        assert child.wait(60) == 5


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_shell_that_is_signalled_hangs_up(cli, box, number):
    with in_terminal(cli, "shell", box) as (_, child):
        child.send_signal(number)
        assert child.wait(60) == 128 + number
    wait_for_commands_to_end(cli, box)


def test_a_shell_whose_sandbox_is_killed_gives_the_terminal_back(cli, box):
    with in_terminal(cli, "shell", box) as (_, child):
        cli("sandbox", "kill", box).expect()
        assert child.wait(60) == 125


def test_a_shell_without_an_id_keeps_its_own_sandbox_alive_and_then_kills_it(cli, tag):
    options = (*SMALL, "-l", f"test={tag}", "--lifetime", "30s")
    with in_terminal(cli, "shell", *options) as (terminal, child):
        [own] = cli("sandbox", "list", "--json", "-l", f"test={tag}").json()["sandboxes"]
        wait_until(lambda: status(cli, own["id"])["expires_at"] > own["expires_at"], "a renewal")
        terminal.type(b"exit\r")
        assert child.wait(60) == 0
    assert status(cli, own["id"])["state"] == "ended"


def test_a_shell_reads_a_script_from_a_pipe(cli, box):
    assert cli("sandbox", "shell", box, stdin=b"echo $((6 * 7))\nexit 3").expect(3).out == "42\n"


def test_exec_gives_a_terminal_on_request(cli, box):
    assert sh(cli, box, "test -t 1 && stty size", "-tn").expect().out == "24 80\r\n"


def test_cp_copies_files_both_ways(cli, box, tmp_path):
    name = "a b&c=%41?ü.bin"
    (tmp_path / name).write_bytes(NOISE)
    (tmp_path / name).chmod(0o700)
    (tmp_path / "empty").touch()
    (tmp_path / "back").mkdir()
    cli("sandbox", "cp", name, "empty", f"{box}:").expect()
    cli("sandbox", "cp", name, f"{box}:/tmp/new/renamed").expect()
    cli("sandbox", "cp", f"{box}:{name}", f"{box}:empty", "back").expect()
    cli("sandbox", "cp", f"{box}:new/renamed", "back/again").expect()
    assert tree(tmp_path / "back") == {name: NOISE, "empty": b"", "again": NOISE}
    assert (tmp_path / "back/again").stat().st_mode & 0o777 == 0o700
    assert "is not a folder" in cli("sandbox", "cp", name, "empty", f"{box}:empty").expect(1).err
    assert "missing" in cli("sandbox", "cp", f"{box}:missing", "empty").expect(1).err
    cli("sandbox", "cp", f"{box}:{name}", "/dev/null").expect()


def test_cp_copies_folders_under_their_name_or_as_contents(cli, box, tmp_path):
    (tmp_path / "site/css").mkdir(parents=True)
    (tmp_path / "site/void").mkdir()
    (tmp_path / "site/css/ü.css").write_bytes(b"a")
    (tmp_path / "site/link").symlink_to("/etc/passwd")
    site = tree(tmp_path / "site")
    for source, target in (("site", "fresh"), ("site/", "fresh"), ("site/.", "fresh/void")):
        cli("sandbox", "cp", source, f"{box}:{target}").expect()
    cli("sandbox", "cp", f"{box}:fresh", "out").expect()
    prefixes = ("", "site/", "void/")
    assert tree(tmp_path / "out") == {to + path: site[path] for to in prefixes for path in site}
    (tmp_path / "in").mkdir()
    cli("sandbox", "cp", f"{box}:fresh/site", "in").expect()
    cli("sandbox", "cp", f"{box}:fresh/site/.", "in").expect()
    assert tree(tmp_path / "in") == {to + path: site[path] for to in prefixes[:2] for path in site}
    assert (tmp_path / "in/void").is_dir()


def test_cp_follows_a_link_that_it_is_given_in_the_sandbox(cli, box, tmp_path):
    sh(cli, box, "mkdir real; echo x > real/x; ln -s real folder; ln -s real/x file").expect()
    cli("sandbox", "cp", f"{box}:file", ".").expect()
    cli("sandbox", "cp", "file", f"{box}:folder").expect()
    cli("sandbox", "cp", f"{box}:folder", ".").expect()
    assert tree(tmp_path) == {"file": b"x\n", "folder/x": b"x\n", "folder/file": b"x\n"}
    assert (tmp_path / "file").stat().st_mode & 0o111 == 0


def test_cp_streams_a_file_as_bytes_and_a_folder_as_an_archive(cli, box):
    cli("sandbox", "cp", "-", f"{box}:one/noise", stdin=NOISE).expect()
    archive = cli("sandbox", "cp", f"{box}:one", "-").expect().stdout
    sh(cli, box, "mkdir two").expect()
    cli("sandbox", "cp", "-", f"{box}:two", stdin=archive).expect()
    assert cli("sandbox", "cp", f"{box}:two/noise", "-").expect().stdout == NOISE


def test_ls_mv_and_rm_keep_names_as_text(cli, box):
    sh(cli, box, "mkdir -p d/sub; printf abc > 'd/a\x1b[2J\nb'; ln -s sub d/to").expect()
    rows = [line.split() for line in cli("sandbox", "ls", box, "d").expect().out.splitlines()[1:]]
    assert sorted(row[4:] for row in rows) == [["a?[2J?b"], ["sub/"], ["to", "->", "sub"]]
    cli("sandbox", "mv", box, "d/a\x1b[2J\nb", "d/plain").expect()
    cli("sandbox", "rm", box, "d/sub", "d/to").expect()
    [entry] = cli("sandbox", "ls", "--json", box, "d").expect().json()["entries"]
    assert (entry["name"], entry["size"]) == ("plain", 3)
    assert "plain" in cli("sandbox", "ls", box, "d/plain").expect().out
    assert "/root" in cli("sandbox", "ls", box, "/root").expect(1).err
    cli("sandbox", "ls", "-u", "root", box, "/root").expect()


def test_watch_prints_changes(cli, box):
    sh(cli, box, "mkdir -p d/e").expect()
    sh(cli, box, "while :; do touch d/e/beat; sleep 0.1; done", "-d").expect()
    with cli.start("sandbox", "watch", "-r", box, "d") as child:
        assert child.stdout.readline().endswith(b"e/beat\n")


@pytest.fixture
def web():
    with Web() as server:
        yield server
        server.shutdown()


@pytest.fixture
def fetch(bare_cli, web, tmp_path):
    """Copies out of a sandbox that sends whatever it is told to."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/precious").write_bytes(b"safe")

    def run(kind, answer, target="got"):
        entry = {"name": "../outside/precious", "type": kind, "mode": "4777", "size": 9}
        route = f"/v1/sandboxes/{NO_ONE}"
        web.at(f"{route}/entries", Answer(body=json.dumps({"entry": entry}).encode()))
        web.at(f"{route}/{'archive' if kind == 'folder' else 'files'}", answer)
        outcome = bare_cli.at(web.url, "key")("sandbox", "cp", f"{NO_ONE}:thing", target)
        assert tree(tmp_path / "outside") == {"precious": b"safe"}
        assert (tmp_path / "outside/precious").stat().st_nlink == 1
        assert not list(tmp_path.rglob("*.part"))
        return outcome

    return run


def archive_of(*members):
    """Each is a name, a type and what a link leads to. A file holds b"evil"."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, target, 0o6777
            member.size = 4 if kind == tarfile.REGTYPE else 0
            archive.addfile(member, io.BytesIO(b"evil"))
    return buffer.getvalue()


FILE, FOLDER, LINK, HARD = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ([("../outside/precious", FILE, "")], "leads out"),
        ([("a", LINK, "../outside"), ("a/precious", FILE, "")], "links are not followed"),
        ([("a", LINK, "../outside"), ("a", FOLDER, "")], "File exists"),
        ([("a", HARD, "../outside/precious")], "leads out"),
        ([("a", LINK, "../outside"), ("b", HARD, "a/precious")], "links are not followed"),
        ([("a/" * 3000, FILE, "")], "too long"),
    ],
)
def test_cp_refuses_an_archive_that_reaches_outside(fetch, members, complaint):
    assert complaint in fetch("folder", Answer(body=archive_of(*members))).expect(1).err


def test_cp_tames_what_an_archive_may_hold(fetch, tmp_path):
    precious = str(tmp_path / "outside/precious")
    members = [("a", LINK, precious), ("a", FILE, ""), (precious, FILE, ""), ("b", HARD, "a")]
    archive = archive_of(*members, ("disk", tarfile.BLKTYPE, ""))
    assert "left out disk" in fetch("folder", Answer(body=archive)).expect().err
    assert tree(tmp_path / "got") == dict.fromkeys(("a", "b", precious[1:]), b"evil")
    assert (tmp_path / "got/a").stat().st_mode & 0o7000 == 0


def test_cp_keeps_any_archive_inside_its_folder(fetch, tmp_path):
    dice = random.Random(5)
    targets = ["a", "b", "a/precious", "../outside", "../outside/precious", f"{tmp_path}/outside"]
    names = ["a", "b", "a/b", "a/precious", "b/precious"]
    for _ in range(40):
        members = [
            (dice.choice(names), kind, dice.choice(targets) if kind in (LINK, HARD) else "")
            for kind in dice.choices([FILE, FOLDER, LINK, LINK, HARD], k=4)
        ]
        target = f"got{dice.randrange(12)}"
        assert fetch("folder", Answer(body=archive_of(*members)), target).returncode in (0, 1)


def test_cp_never_writes_through_a_link_that_an_earlier_copy_left(fetch, tmp_path):
    (tmp_path / "thing").symlink_to("outside/precious")
    assert "is a link" in fetch("file", Answer(body=b"evil"), "thing").expect(1).err
    fetch("file", Answer(body=b"evil"), ".").expect()
    (tmp_path / "thing").unlink()
    (tmp_path / "thing").symlink_to("/dev/stdout")
    assert fetch("file", Answer(body=b"evil"), "thing").expect(1).out == ""
    assert fetch("file", Answer(body=b"asked"), "/dev/stdout").expect().out == "asked"
    (tmp_path / "thing").unlink()
    (tmp_path / "thing").symlink_to("outside")
    fetch("folder", Answer(body=archive_of(("precious", FILE, ""))), ".").expect(1)


def test_a_copy_that_is_cut_off_fails_and_leaves_the_old_file(fetch, tmp_path):
    (tmp_path / "got").write_bytes(b"old")
    short = Answer(body=[b"new"], headers={"Content-Length": "9"})
    assert "cut off" in fetch("file", short).expect(1).err
    assert (tmp_path / "got").read_bytes() == b"old"
    first = archive_of(("a", FILE, ""))[:1024]
    short = Answer(body=[first], headers={"Content-Length": "10240"})
    assert "cut off" in fetch("folder", short, "folder").expect(1).err


def test_a_copy_that_is_interrupted_leaves_nothing(bare_cli, web, tmp_path):
    has_read = threading.Event()

    def trickle():
        yield bytes(64 << 20)  # More than sockets hold.
        has_read.set()
        web.released.wait()

    web.at(f"/v1/sandboxes/{NO_ONE}/entries", Answer(body=b'{"entry": {"mode": "0644"}}'))
    web.at(f"/v1/sandboxes/{NO_ONE}/files", Answer(body=trickle()))
    cli = bare_cli.at(web.url, "key")
    with cli.start("sandbox", "cp", f"{NO_ONE}:thing", ".", preexec_fn=heed_sigint) as child:
        assert has_read.wait(60)
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == -signal.SIGINT
    assert tree(tmp_path) == {}
