"""What runs in a live sandbox before its user may. The server is on an island, with a git host."""

import base64
import concurrent.futures
import contextlib
import http.server
import os
import subprocess
import threading
import types

import pytest

from harness.archives import tar_of
from harness.waiting import wait_until
from island import land, servers

TOKEN = "t0ken $(with) 'oddities' %s\\n"
HOST = f"http://{land.PUBLIC_V4}"


class GitHost(http.server.BaseHTTPRequestHandler):
    """/private needs a password, and /moved leads there on another host."""

    def serve(self):
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        self.server.visits.append((self.headers["Host"], given.decode()))
        _, area, rest = self.path.split("/", 2)
        if area == "moved":
            self.answer(302, f"Location: http://{land.OTHER_V4}/private/{rest}\r\n\r\n".encode())
        elif area == "private" and given.decode() not in (f"x-access-token:{TOKEN}", "ada:pass"):
            self.answer(401, b'WWW-Authenticate: Basic realm="git"\r\n\r\n')
        else:
            path, _, query = rest.partition("?")
            env = {
                "GIT_PROJECT_ROOT": str(self.server.folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": f"/{path}",
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            command = ["git", "http-backend"]
            ran = subprocess.run(command, input=body, env=env, capture_output=True, check=False)
            self.answer(404 if ran.stdout.startswith(b"Status: 404") else 200, ran.stdout)

    do_GET = do_POST = serve

    def answer(self, status, rest):
        self.wfile.write(b"HTTP/1.0 %d -\r\n%b" % (status, rest))


def make_repository(folder):
    """Returns the id of its first commit. Each commit's `file` holds its own name."""
    script = """
        git init -q -b main tools.git; cd tools.git
        commit() { echo "$1" > file; git add file; git commit -qm "$1"; }
        commit first; git rev-parse HEAD
        commit tagged; git tag v1
        git checkout -qb 'odd/$(name);x'; commit branch
        git checkout -q --detach; commit proposed; git update-ref refs/pull/1/head HEAD
        git checkout -q main; commit last
    """
    names = {
        f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    env = names | {"PATH": os.environ["PATH"]}
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=env, text=True).strip()


@pytest.fixture(scope="module")
def island(site, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        ground = land.Land(site.new_folder("island"), stack)
        with ground.world.entered():
            host = stack.enter_context(http.server.ThreadingHTTPServer(("", servers.PORT), GitHost))
        host.folder, host.visits = tmp_path_factory.mktemp("git"), []
        first = make_repository(host.folder)
        threading.Thread(target=host.serve_forever, daemon=True).start()
        stack.callback(host.shutdown)
        serve = site.serve()
        serve.command[:0] = ground.entry_command
        stack.callback(serve.stop)
        with ground.host.entered():
            serve.start()
            serve.api.set_secret("TOKEN", TOKEN)
        yield types.SimpleNamespace(ground=ground, api=serve.api, first=first, visits=host.visits)


@pytest.fixture(autouse=True)
def api(island):
    """The test goes to the island too, before any sandbox is made and until the last is killed."""
    island.visits.clear()
    with island.ground.host.entered():
        yield island.api


def order(area="open", **git):
    return {"network": "internet", "git": {"url": f"{HOST}/{area}/tools.git", **git}}


def refusal(api, **order):
    return api.post("/v1/sandboxes", order).error(400)["message"]


def template_with(api, name, **members):
    api.post("/v1/templates", {"name": name, "from": "base", **members}).expect(201)
    return name


@pytest.mark.parametrize(
    ("ref", "depth", "expected"),
    [
        (None, None, "last 3"),
        (None, 1, "last 1"),
        ("v1", None, "tagged 2"),
        ("odd/$(name);x", 2, "branch 2"),
        ("refs/pull/1/head", None, "proposed 4"),
        ("{first}", 1, "first 1"),
        ("{first:.8}", 1, "first 1"),
    ],
)
def test_a_branch_a_tag_or_a_commit_is_cloned_as_the_user(
    island, make_sandbox, ref, depth, expected
):
    sandbox = make_sandbox(**order(ref=ref and ref.format(first=island.first), depth=depth))
    seen = "cd tools; echo $(cat file; git rev-list --count HEAD; stat -c %U file; git status -s)"
    assert sandbox.sh(seen) == f"{expected} user\n"


def test_a_path_is_only_a_path(make_sandbox):
    sandbox = make_sandbox(workdir="/tmp", **order(path="--bare $HOME"))
    assert sandbox.sh("cat '/tmp/--bare $HOME/file'") == "last\n"


def test_the_command_line_orders_a_clone(api, bare_cli):
    cli = bare_cli.at(api.url, api.key)
    git = {
        "": f"{HOST}/private/tools.git",
        "-ref": "v1",
        "-path": "in",
        "-depth": 1,
        "-token": "TOKEN",
    }
    options = [f"--git{name}={value}" for name, value in git.items()]
    script = b"cd in; cat file; git rev-list --count HEAD"
    shell = cli("sandbox", "shell", "--network", "internet", *options, stdin=script)
    assert shell.expect().out == "tagged\n1\n"


def test_a_token_reaches_git_and_nothing_else(api, make_sandbox, tag):
    stores = {"etc/gitconfig": b"[credential]\nhelper = store\n"}
    template = template_with(api, tag, layers=[api.put_blob(tar_of(stores))])
    sandbox = make_sandbox(template=template, **order("private", token="TOKEN"))
    assert sandbox.sh("cat tools/file") == "last\n"
    traces = "env; cat /proc/[0-9]*/environ 2>&1; grep -rs t0k.n ~ /tmp; cat tools/.git/config"
    assert (
        "t0ken" not in f"{sandbox.sh(traces)} {sandbox.call('GET', '/commands')} {sandbox.status()}"
    )
    api.set_secret("BOTH", "ada:pass")
    make_sandbox(**order("private", token="BOTH"))


def test_a_token_does_not_follow_a_redirect_to_another_host(api, island):
    assert "could not read Username" in refusal(api, **order("moved", token="TOKEN"))
    assert {given for host, given in island.visits if host == land.OTHER_V4} == {""}


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        (order(ref="absent"), "Remote branch absent not found"),
        (order(ref="0" * 39 + "1"), "not our ref"),
        (order("private"), "could not read Username"),
        (order(path="/etc/mine"), "Permission denied"),
        (order() | {"network": {"allow": [land.OTHER_V4]}}, "unable to access"),
    ],
)
def test_a_clone_that_fails_fails_the_create_in_gits_words(api, wanted, words):
    assert words in refusal(api, **wanted)
    assert api.get("/v1/sandboxes", state="running").json()["sandboxes"] == []


def test_start_runs_after_the_clone_and_at_each_resume_and_ready_holds_both_back(
    api, island, make_sandbox, tag
):
    template = template_with(
        api,
        tag,
        workdir="/tmp",
        start="echo $(cat tools/file) $PWD $WORD >> ~/starts; touch /dev/shm/up; exec sleep 900",
        ready="sleep 0.2; test -e /dev/shm/up && echo ready >> ~/starts",
    )
    sandbox = make_sandbox(template=template, env={"WORD": "hi"}, **order())
    once = "last /tmp hi\nready\n"
    assert sandbox.sh("cat ~/starts") == once
    running = [c["tag"] for c in sandbox.call("GET", "/commands")["commands"] if not c["reason"]]
    assert running == ["start"]
    island.visits.clear()
    sandbox.call("POST", "/pause")
    sandbox.call("POST", "/resume")
    assert sandbox.sh("cat ~/starts") == once * 2
    assert island.visits == []
    copy = make_sandbox(template=sandbox.call("POST", "/snapshots")["name"], env={"WORD": "hi"})
    assert copy.sh("cat ~/starts") == once * 3


def test_a_start_that_ends_well_is_no_failure(api, make_sandbox, tag):
    start = "(sleep 0.3; touch /tmp/up) >/dev/null 2>&1 &"
    make_sandbox(template=template_with(api, tag, start=start, ready="test -e /tmp/up"))


def test_a_start_that_fails_is_reported_with_its_last_words(api, tag):
    start = r"seq 100000; printf 'bad \377 port' >&2; exit 9"
    message = refusal(api, template=template_with(api, tag, start=start, ready="false"))
    assert "start command exited with status 9" in message
    assert message.endswith("bad \ufffd port")


def test_a_template_that_is_never_ready_is_given_up(api, tag):
    template = template_with(api, tag, ready="echo not yet; false")
    message = refusal(api, template=template, limits={"timeout": "2s"}, lifetime="2s")
    assert "ready command did not succeed within 2s" in message


def test_a_sandbox_can_be_killed_while_it_is_set_up(api, island, tag):
    wanted = {"template": template_with(api, tag, start="sleep 900", ready="false"), **order()}
    with concurrent.futures.ThreadPoolExecutor() as pool:  # Its thread is born on the island.
        create = pool.submit(api.post, "/v1/sandboxes", wanted)
        wait_until(lambda: island.visits, "the clone")
        [starting] = api.get("/v1/sandboxes", state="starting").json()["sandboxes"]
        api.delete(f"/v1/sandboxes/{starting['id']}").expect(200)
        assert "killed" in create.result().error(409)["message"]


@pytest.mark.parametrize(
    ("allowed", "status"), [(land.PUBLIC_V4, "ready"), (land.OTHER_V4, "error")]
)
def test_a_step_of_an_e2b_build_has_its_projects_network(api, tag, allowed, status):
    key = {"X-API-KEY": api.apply_project(tag, network={"allow": [allowed]}).with_new_key().key}
    made = api.request("POST", "/v3/templates", {"name": "cloned"}, key).expect(202).json()
    path = f"/templates/cloned/builds/{made['buildID']}"
    steps = [{"type": "RUN", "args": [f"git clone {HOST}/open/tools.git"]}]
    api.request("POST", f"/v2{path}", {"fromTemplate": "base", "steps": steps}, key).expect(202)

    def ending():
        found = api.get(f"{path}/status", key).json()["status"]
        return found != "building" and found

    assert wait_until(ending, "the build to end", 120) == status
