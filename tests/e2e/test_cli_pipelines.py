"""The command line, given a pipeline."""

import base64
import json

import pytest

from harness.terminal import Terminal

CAMPAIGN = """\
params: {TITLE: Spring, MOOD: calm}
steps:
  title:
    command: echo "$TITLE $MOOD" | tee out/title.txt; echo warning >&2
  sizes:
    for_each: [010, 640]
    needs: [title]
    command: echo "$MAYFLY_ITEM" | tee out/size.txt
  join:
    needs: [sizes]
    command: mkdir out/all; cat in/sizes/*/size.txt | tee out/all/sizes.txt
"""


def submit(cli, text, *options):
    (cli.folder / "p.yaml").write_text(text if isinstance(text, str) else json.dumps(text))
    return cli("submit", *options, "p.yaml")


def files(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_a_pipeline_is_submitted_shown_read_and_fetched(cli, tag):
    text = f"labels: {{t: {tag}}}\n{CAMPAIGN}"
    outcome = submit(cli, text, "--wait", "--json", "-p", "TITLE=a=b; $(id)").expect(0)
    pipeline = outcome.json()["id"]
    assert outcome.json()["steps"]["sizes"]["jobs"] == [f"{pipeline}~sizes~{n}" for n in (0, 1)]
    assert "sizes: succeeded, 2 of 2 done\n" in outcome.err
    assert cli("status", "--json", pipeline).expect(0).json() == outcome.json()
    assert cli("status", pipeline).expect(0).out.split("\n\n")[1].splitlines() == [
        "STEP   STATE      ITEMS        NEEDS",
        "title  succeeded",
        "sizes  succeeded  2 of 2 done  title",
        "join   succeeded               sizes",
    ]
    assert "succeeded" in cli("status", f"{pipeline}~sizes~1").expect(0).out
    assert cli("pipelines", "-l", f"t={tag}").expect(0).out.split()[5:7] == [pipeline, "succeeded"]
    listed = cli("pipelines", "--json", "--state", "failed", "-l", f"t={tag}").expect(0)
    assert listed.json() == {"pipelines": []}

    logs = cli("logs", pipeline).expect(0)
    assert logs.out == "a=b; $(id) calm\n010\n640\n010\n640\n"
    assert logs.err == "==> title <==\nwarning\n==> sizes/0 <==\n==> sizes/1 <==\n==> join <==\n"
    assert cli("logs", pipeline, "title").expect(0).err == "warning\n"
    pieces = map(json.loads, cli("logs", "--json", pipeline, "sizes").expect(0).out.splitlines())
    assert [(piece["job"], base64.b64decode(piece["base64"])) for piece in pieces] == [
        (f"{pipeline}~sizes~0", b"010\n"),
        (f"{pipeline}~sizes~1", b"640\n"),
    ]
    assert 'did you mean "sizes"' in cli("logs", pipeline, "size").expect(1).err

    assert len(cli("get", "--json", pipeline).expect(0).json()["files"]) == 4
    assert files(cli.folder / "out") == {
        "title/title.txt": "a=b; $(id) calm\n",
        "sizes/0/size.txt": "010\n",
        "sizes/1/size.txt": "640\n",
        "join/all/sizes.txt": "010\n640\n",
    }
    some = cli("get", "-o", "some", pipeline, "sizes/1", "join/all/sizes.txt").expect(0)
    assert some.out.split() == ["some/sizes/1/size.txt", "some/join/all/sizes.txt"]
    assert 'no output "sizes/2"' in cli("get", pipeline, "sizes/2").expect(1).err


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        (CAMPAIGN.replace("[sizes]", "[size]"), [], "p.yaml: line 10: steps.join.needs[0]: "),
        (CAMPAIGN.replace("[title]", "[join]"), [], "p.yaml: line 10: steps.join.needs"),
        (CAMPAIGN + "    limits:\n      memroy: 1g\n", [], "line 13: steps.join.limits.memroy"),
        (CAMPAIGN + "defaults:\n  limits: {cpu: x}\n", [], "line 13: defaults.limits.cpu"),
        (CAMPAIGN.replace("needs: ", "needs:\u00a0"), [], "has a no-break space"),
        (CAMPAIGN, ["-p", "TITEL=x"], "-p TITEL: not among the file's params; did you mean"),
        (CAMPAIGN, ["-p", "TITLE"], "-p takes NAME=VALUE"),
        (CAMPAIGN, ["--batch", "b"], "cannot join a batch"),
        ("command: ls", ["-p", "A=b"], "only a pipeline takes -p"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(bare_cli, text, options, complaint):
    assert complaint in submit(bare_cli, text, *options).expect(1).err


def test_the_servers_refusal_names_its_line(cli):
    refusal = submit(cli, CAMPAIGN + "    template: absent\n").expect(1)
    assert "p.yaml: line 12: steps.join.template: " in refusal.err


def test_a_failed_pipeline_names_its_cause_and_is_resumed(cli):
    steps = {
        "first": {"command": "echo $MAYFLY_ATTEMPT; echo x > out/x"},
        "flaky": {"needs": ["first"], "command": "[ $MAYFLY_ATTEMPT = 2 ] || exit 3"},
        "last": {"needs": ["flaky"], "command": "echo done"},
    }
    pipeline = submit(cli, {"steps": steps}).expect(0).out.strip()
    assert 'step "flaky"' in cli("wait", pipeline).expect(1).out
    assert cli("get", pipeline).expect(0).out == "out/first/x\n"
    assert cli("logs", pipeline).expect(0).out == "1\n"
    assert cli("retry", "--wait", "--json", pipeline).expect(0).json()["state"] == "succeeded"
    assert cli("logs", pipeline).expect(0).out == "1\ndone\n"


def test_a_steps_own_progress_is_shown(cli):
    command = "printf '0.29 mixing\\n' > /dev/progress; sleep 600"
    pipeline = submit(cli, {"steps": {"music": {"command": command}}}).expect(0).out.strip()
    with cli.start("wait", pipeline) as waiting:
        assert b"music: running, 29% mixing\n" in iter(waiting.stderr.readline, b"")
    assert "progress   29% mixing\n" in cli("status", f"{pipeline}~music").expect(0).out
    cli("cancel", pipeline).expect(0)


def test_a_running_pipeline_is_drawn_followed_and_cancelled(cli):
    steps = {
        "items": {
            "for_each": ["0", "600"],
            "parallel": 1,
            "command": "echo up; sleep $MAYFLY_ITEM",
        },
        "tidy": {"needs": ["items"], "always": True, "command": "echo tidy"},
    }
    pipeline = submit(cli, {"steps": steps}).expect(0).out.strip()
    with (
        Terminal() as terminal,
        cli.start("wait", pipeline, stderr=terminal.fd) as waiting,
        cli.start("logs", "-f", pipeline) as following,
    ):
        drawn = b"items  running    [======      ] 1 of 2 done, 1 running\r\ntidy   queued\r\n"
        terminal.wait_for(drawn + b"\r\x1b[2A\x1b[J")
        assert following.stdout.read(6) == b"up\nup\n"
        assert "is still running" in cli("get", pipeline).expect(1).err
        assert cli("cancel", "--wait", "--json", pipeline).expect(0).json()["state"] == "cancelled"
        assert waiting.wait(30) == 130
        assert following.communicate(timeout=30)[0] == b"tidy\n"
