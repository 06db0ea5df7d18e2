"""Templates that E2B's own SDK builds. Their steps have no network, as their project has none."""

import contextlib
import os
import uuid

import pytest
from e2b import (
    AuthenticationException,
    BuildException,
    Template,
    TemplateException,
    wait_for_file,
    wait_for_port,
    wait_for_process,
)

from harness.api import Api
from harness.archives import tar_of
from harness.e2b_sdk import point_sdk
from harness.waiting import wait_until


@pytest.fixture(scope="module")
def operator(site):
    serve = site.serve()
    try:
        serve.start()
        yield serve.api
    finally:
        serve.stop()


@pytest.fixture
def api(operator, tag):
    limits = {"max": {"disk": "256MiB", "memory": "1GiB"}}
    return operator.apply_project(f"p-{tag}", network="none", limits=limits).with_new_key()


pytestmark = pytest.mark.usefixtures("e2b_env")


def build(template, name="made", **options):
    """Returns the lines of its log."""
    entries = []
    Template.build(template, name, on_build_logs=entries.append, **options)
    return [entry.message for entry in entries]


def printed(api, command, template="made"):
    result = api.run(["bash", "-c", command], template=template)
    assert result["state"] == "succeeded", result
    return result["stdout"].splitlines()


def ask(api, method, path, body=None, **query):
    key = {"X-API-KEY": f"e2b_{api.key.encode().hex()}"}
    return Api(api.url, None).request(method, path, body, key, **query)


def announce(api):
    made = ask(api, "POST", "/v3/templates", {"name": "made"}).expect(202).json()
    return f"/templates/made/builds/{made['buildID']}"


def test_steps_run_in_bash_as_the_user_in_force_and_sandboxes_get_the_result(make_e2b):
    log = build(
        Template()
        .from_base_image()
        .run_cmd("[[ -n $BASH_VERSION ]] && echo $(id -un) in $PWD | tee first; echo oops >&2")
        .run_cmd("useradd -m app && id -un > /second", user="root")
        .run_cmd("id -un > ~/third", user="app")
        .set_envs({"PLAIN": "a \"b\" \\ 'c'\nd", "TOOLS": "/opt/bin:$PATH", "KEPT": "\\$HOME"})
        .set_workdir("/srv/my app")
        .run_cmd("id -un > fourth")
        .set_user("app"),
        cpu_count=2,
        memory_mb=300,
    )
    assert log.index("user in /home/user") + 1 == log.index("oops")
    sandbox = make_e2b("made")
    files = "/home/user/first /second /home/app/third '/srv/my app/fourth'"
    script = f'cat {files}; echo "$PLAIN" ${{TOOLS::13}} $KEPT; id -un; pwd'
    assert sandbox.commands.run(script).stdout.splitlines() == [
        *("user in /home/user", "root", "app", "user"),
        *("a \"b\" \\ 'c'", "d /opt/bin:/usr $HOME", "app", "/srv/my app"),
    ]
    assert (sandbox.get_info().cpu_count, sandbox.get_info().memory_mb) == (2, 300)


def test_a_step_can_use_sudo_and_an_ordinary_job_cannot(api):
    build(Template().from_base_image().run_cmd("sudo touch /by-root"))
    assert printed(api, "stat -c %U /by-root; sudo true || echo refused") == ["root", "refused"]


@pytest.mark.parametrize("gzip", [True, False])
def test_copy_takes_files_folders_and_patterns(api, tmp_path, gzip):
    for path in ("one.txt", "two.txt", "src/$x y/a.py", "src/$x y/deep/b.py", "src/c.md", "no.bin"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    (tmp_path / "link").symlink_to("one.txt")
    (tmp_path / "twin.txt").hardlink_to(tmp_path / "one.txt")
    template = Template(file_context_path=tmp_path, file_ignore_patterns=["no.bin"])
    builder = template.from_base_image().set_workdir("/to")
    for source, to, options in [
        ("one.txt", "renamed", {"user": "root", "mode": 0o600}),
        ("./src/c.md", "/to/into/", {}),
        ("one.txt", "into", {}),
        ("src/$x y/", "folder", {}),
        ("*.txt", "globbed", {}),
        ("src/**/*.py", "tree", {}),
        ("link", "pointer", {}),
        (".", "all", {}),
    ]:
        builder.copy(source, to, gzip=gzip, **options)
    build(builder)
    listing = "cd /to; find . ! -type d ! -path './all/src/*' -printf '%P %y %u\\n' | sort"
    assert printed(api, f"{listing}; stat -c %a renamed; ls /job") == [
        *("all/link l user", "all/one.txt f user", "all/twin.txt f user", "all/two.txt f user"),
        *("folder/a.py f user", "folder/deep/b.py f user"),
        *("globbed/one.txt f user", "globbed/twin.txt f user", "globbed/two.txt f user"),
        *("into/c.md f user", "into/one.txt f user", "pointer l user", "renamed f root"),
        *("tree/$x y/a.py f user", "tree/$x y/deep/b.py f user", "600", "out"),
    ]


def test_a_step_is_cached_unless_its_files_change_or_it_is_forced(api, tmp_path):
    def draws(*, forces_last=False, **options):
        builder = Template(file_context_path=tmp_path).from_base_image()
        builder.run_cmd("cat /proc/sys/kernel/random/uuid > a").copy("file", "file")
        builder = builder.skip_cache() if forces_last else builder
        log = build(builder.run_cmd("cat /proc/sys/kernel/random/uuid > b"), **options)
        return *printed(api, "cat ~/a ~/b"), log

    (tmp_path / "file").write_text("old")
    a, b, log = draws()
    assert "Uploaded 'file'" in log
    *same, log = draws()
    assert (same, log.count("cached")) == ([a, b], 3)
    assert "Uploaded 'file'" not in log
    forced = draws(forces_last=True)
    (tmp_path / "file").write_text("new")
    changed = draws()
    anew = draws(skip_cache=True)
    assert a == forced[0] == changed[0] != anew[0]
    assert len({b, forced[1], changed[1], anew[1]}) == 4


def test_a_dockerfile_builds_on_an_earlier_template(api):
    build(Template().from_dockerfile("FROM e2bdev/base\nENV A=1\nRUN id -un > /who"), "first:v1")
    build(Template().from_template("first:v1").run_cmd("echo $A $(cat /who) > seen"))
    assert printed(api, "cat /home/user/seen") == ["1 root"]


def test_an_image_must_be_imported_by_the_command_that_the_error_gives(api):
    template = Template().from_image("registry.invalid/tools:3").run_cmd("id -un > who")
    name = "image-registry.invalid-tools-3"
    with pytest.raises(BuildException) as refusal:
        build(template)
    assert str(refusal.value).endswith(f"template import {name} docker://registry.invalid/tools:3")
    only_root = {"etc/passwd": b"root:x:0:0::/root:/bin/sh\n", "etc/group": b"root:x:0:\n"}
    only_root |= dict.fromkeys(["etc/shadow", "etc/gshadow", "home/.wh.user"], b"")
    order = {"name": name, "from": "base", "layers": [api.put_blob(tar_of(only_root))]}
    api.post("/v1/templates", order | {"user": "root"}).expect(201)
    build(template)
    assert printed(api, "cat /home/user/who") == ["user"]


def test_a_snapshot_cannot_pass_for_a_tag(api, e2b):
    build(Template().from_base_image())
    path, name = f"/sandboxes/{e2b.sandbox_id}/snapshots", {"name": "made..stable"}
    assert "tag" in ask(api, "POST", path, name).expect(400).json()["message"]
    api.post(f"/v1{path}", name).expect(400)
    assert [each.tag for each in Template.get_tags("made")] == ["default"]


def test_a_snapshot_cannot_pass_for_an_image(e2b):
    e2b.create_snapshot(name="image-registry.invalid-tools-latest")
    with pytest.raises(BuildException, match="template import"):
        build(Template().from_image("registry.invalid/tools"))


@pytest.mark.parametrize(
    "ready", [wait_for_port(8123), wait_for_process("python3"), wait_for_file("/tmp/up")]
)
def test_each_sandbox_runs_the_start_command(make_e2b, ready):
    start = "touch /tmp/up; exec python3 -m http.server 8123"
    build(Template().from_base_image().set_start_cmd(start, ready))
    fetch = "curl -fsS --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:8123/.profile"
    assert "bash" in make_e2b("made").commands.run(fetch).stdout


@pytest.mark.parametrize(
    ("finish", "step", "words"),
    [
        (lambda b: b.run_cmd("echo last words; exit 7"), "2", r"(?s)status 7.*last words"),
        (lambda b: b.run_cmd("true", user="nobody-here"), "2", "not in its /etc/passwd"),
        (lambda b: b.set_envs({"B": "${C:?is needed}"}), "2", "^C: is needed"),
        (lambda b: b.set_start_cmd("echo no port >&2; exit 3", "false"), "finalize", "no port"),
    ],
)
def test_a_failure_names_its_step_and_gives_no_name(finish, step, words):
    def template():
        return finish(Template().from_base_image().set_envs({"A": "b"}))

    with pytest.raises(BuildException, match=words):
        build(template())
    assert final_status(Template.build_in_background(template(), "made")).reason.step == step
    assert not Template.exists("made")


def final_status(info):
    def status():
        found = Template.get_build_status(info)
        return found if found.status.value in ("ready", "error") else None

    return wait_until(status, "the build to end", 120)


def test_a_log_comes_while_its_step_runs_and_a_cancelled_job_fails_the_build(api):
    info = Template.build_in_background(
        Template().from_base_image().run_cmd("echo begun; sleep 600"), "made"
    )
    wait_until(lambda: "begun" in Template.get_build_status(info).logs, "its output")
    status = Template.get_build_status(info, logs_offset=2)
    assert (status.status.value, status.logs) == ("building", ["begun"])
    [job] = api.get("/v1/jobs", label=f"build={info.build_id}", state="running").json()["jobs"]
    api.cancel(job["id"])
    assert "cancelled" in final_status(info).reason.message


def test_a_long_log_is_whole_and_an_endless_one_is_cut():
    numbers = [str(number) for number in range(1, 3001)]
    log = build(Template().from_base_image().run_cmd(r"seq 3000; printf 'a\377\0b'"))
    assert log[log.index("1") :][:3001] == [*numbers, "a\ufffd\ufffdb"]
    log = build(Template().from_base_image().run_cmd("seq 1000000").run_cmd("echo unseen"))
    assert len(log) < 10_100
    assert "step 2/2: RUN echo unseen" in log
    assert sum("log is full" in line for line in log) == 1


def test_tags_name_builds(make_e2b):
    def marked(mark):
        return Template().from_base_image().set_envs({"MARK": mark})

    def mark_of(name):
        return make_e2b(name).commands.run("echo $MARK").stdout.strip()

    one = Template.build(marked("one"), "app:v1", tags=["old"])
    two = Template.build(marked("two"), "app")
    Template.build(marked("other"), "app-other")
    assert [mark_of(name) for name in ("app:old", "app", "app:default")] == ["one", "two", "two"]
    assert Template.assign_tags("app:v1", ["default", "1.0"]).build_id == one.build_id
    assert mark_of("app") == "one"
    Template.remove_tags("app", ["old", "never"])
    tags = {tag.tag: tag.build_id for tag in Template.get_tags("app")}
    assert tags == dict.fromkeys(["default", "v1", "1.0"], one.build_id) != two.build_id
    [listed] = Template.list_builds("app", tags=["v1"]).next_items()
    assert (listed.build_id, set(listed.tags)) == (one.build_id, set(tags))
    assert Template.get_info("app").default_build.build_id == one.build_id
    pages = Template.list(limit=1)
    assert [pages.next_items()[0].names for _ in range(2)] == [["app"], ["app-other"]]
    known = [Template.exists(name) for name in ("app:v1", "base", "app:old", "ap", "a b")]
    assert known == [True, True, False, False, False]
    with pytest.raises(TemplateException, match='no tag "old"'):
        Template.assign_tags("app:old", "new")
    assert Template.delete("app")
    assert (Template.exists("app"), Template.exists("app-other")) == (False, True)


def test_only_an_admin_of_the_project_builds_or_sees_a_build(api, operator, monkeypatch):
    path = announce(api)
    ask(operator, "GET", f"{path}/status").expect(404)
    lesser = api.with_new_key("submit")
    for method, route in [
        ("GET", f"{path}/status"),
        ("POST", f"/v2{path}"),
        ("GET", "/templates/made/files/ab"),
        ("POST", "/templates/tags"),
        ("DELETE", "/templates/tags"),
    ]:
        ask(lesser, method, route, {} if method != "GET" else None).expect(403)
    point_sdk(monkeypatch, lesser)
    with pytest.raises((BuildException, AuthenticationException), match="admin"):
        build(Template().from_base_image())


def test_an_upload_link_serves_one_hash_of_one_project(api, operator):
    def link(digest, whose=api):
        return ask(whose, "GET", f"/templates/made/files/{digest}").expect(201).json()

    digest = uuid.uuid4().hex
    path = link(digest)["url"].removeprefix(api.url)
    nobody = Api(api.url, None)
    for changed in (path.replace(digest, "ab"), path.replace("=p-", "=q-"), path[:-1], path[:16]):
        nobody.put(changed, b"x").expect(403)
    assert not link(digest)["present"]
    nobody.put(path, tar_of({"a": os.urandom(3 << 20)})).expect(200)
    assert (link(digest)["present"], link(digest, operator)["present"]) == (True, False)


def _copy(source):
    return {"steps": [{"type": "COPY", "args": [source, "/b"], "filesHash": "ab"}]}


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ({"fromImage": "debian"}, "either"),
        ({"fromTemplate": None, "fromImage": "a; b"}, "fromImage"),
        ({"steps": [{"type": "ADD", "args": ["a"]}]}, "steps[0].type"),
        ({"steps": [{"type": "ENV", "args": ["a"]}]}, "lacks an argument"),
        ({"steps": [{"type": "ENV", "args": ["A=B", "c"]}]}, '"A=B" is not'),
        ({"steps": [{"type": "USER", "args": ["a b"]}]}, '"a b" is not USER'),
        ({"steps": [{"type": "RUN", "args": ["true"]}] * 1001}, "more than 1000"),
        (_copy("a/../../b"), "in the build's folder"),
        (_copy("/a"), "in the build's folder"),
    ],
)
def test_a_bad_recipe_is_refused_and_leaves_the_build_waiting(api, recipe, words):
    path = announce(api)
    refusal = ask(api, "POST", f"/v2{path}", {"fromTemplate": "base", **recipe}).expect(400, 413)
    assert words in refusal.json()["message"]
    ask(api, "POST", f"/v2{path}", {"fromTemplate": "base", **_copy("a")}).expect(202)
    ask(api, "POST", f"/v2{path}", {"fromTemplate": "base"}).expect(409)
    reason = wait_until(lambda: ask(api, "GET", f"{path}/status").json().get("reason"), "its end")
    assert reason == {"message": "the files of this COPY were not uploaded", "step": "1"}


@pytest.mark.parametrize(
    "options", [{"name": "base"}, {"name": "a..b"}, {"name": "a:"}, {"memory_mb": 2048}]
)
def test_a_name_or_a_size_that_the_project_cannot_have_is_refused(options):
    with pytest.raises(BuildException, match=r"^40[03]"):
        build(Template().from_base_image(), **options)


def test_a_project_has_only_so_many_builds_under_way_and_on_record(api):
    api.post("/v1/queues/default/pause").expect(200)
    recipe = {"fromTemplate": "base", "steps": [{"type": "RUN", "args": ["true"]}]}
    paths = [announce(api) for _ in range(17)]
    statuses = [ask(api, "POST", f"/v2{path}", recipe).status for path in paths]
    assert statuses == [202] * 16 + [429]
    for _ in range(128):
        announce(api)
    assert [ask(api, "GET", f"{path}/status").status for path in paths] == [200] * 16 + [404]
    wait_until(lambda: len(api.get("/v1/jobs").json()["jobs"]) == 16, "their jobs")
    api.post("/v1/jobs/cancel", state="queued").expect(200)


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_another_dispatcher_answers_for_a_build_and_fails_it_if_its_own_goes(
    make_fleet, monkeypatch, how
):
    fleet = make_fleet(workers=1, worker_lease="10s")
    api = fleet.api.apply_project("apart", network="none").with_new_key()
    point_sdk(monkeypatch, api)
    assert "first" in build(Template().from_base_image().run_cmd("echo first"))
    info = Template.build_in_background(Template().from_base_image().run_cmd("sleep 600"), "made")
    with fleet.another_dispatcher() as second, contextlib.ExitStack() as stack:
        other = Api(second.url, api.key)
        point_sdk(monkeypatch, other)
        wait_until(lambda: other.get("/v1/jobs", state="running").json()["jobs"], "its step")
        stack.callback(other.post, "/v1/jobs/cancel", state="running")
        assert Template.get_build_status(info).status.value == "building"
        getattr(fleet.dispatcher, how)()
        assert "its dispatcher" in final_status(info).reason.message
