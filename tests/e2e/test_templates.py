"""Building templates from Dockerfiles, and what their jobs see."""

import pytest


@pytest.fixture
def build(cli, tmp_path, tag):
    """Writes the files, builds them as the template `tag`, and returns the CLI's outcome."""

    def run(dockerfile, *options, name=tag, files=None):
        for path, text in {"Dockerfile": dockerfile, **(files or {})}.items():
            target = tmp_path / "context" / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(text.encode())
        return cli("template", "build", "--disk", "64MiB", *options, name, "context")

    return run


def output_of(api, command, template, **fields):
    result = api.run(command, template=template, **fields)
    assert result["state"] == "succeeded", result
    return result["stdout"]


def test_a_build_keeps_what_its_steps_add_change_and_delete(api, build, tag):
    built = build(
        r"""
        ARG FROM_WHAT=base
        FROM $FROM_WHAT AS only
        LABEL purpose=test
        ARG WORD=unset
        ENV GREETING="hello $WORD" PATH=/opt/bin:$PATH
        WORKDIR /opt/app
        RUN echo building in $PWD as $(id -u) with $WORD \
            # a comment
            && rm /usr/bin/git /usr/bin/curl && rm -r /usr/share/perl5 /etc/apt \
            && mkdir /etc/apt && echo new > /etc/apt/only \
            && echo twin > one && ln one two && ln -s one link && mkfifo pipe \
            && echo é > "naïve $(printf '\377')" && chown 12:34 one && chmod 4751 one \
            && python3 -c "import os; os.setxattr('one', 'user.colour', b'red')"
        RUN ["useradd", "--create-home", "--uid", "500", "--groups", "audio", "app"]
        USER app
        RUN id -un > ~/who
        CMD ["ignored"]
        """,
        "--build-arg",
        "WORD=world",
    ).expect(0)
    assert "building in /opt/app as 0 with world" in built.err
    assert built.out.strip() == api.get(f"/v1/templates/{tag}").json()["id"]
    seen = output_of(
        api,
        """echo $GREETING, $WORD, $HOME, $USER, $PWD, ${PATH%%:*}; id -Gn; cat ~/who
        ls -d /usr/bin/git /usr/bin/curl /usr/share/perl5 /etc/apt/*; ls /usr/bin | grep -cx git
        echo $(stat -c '%U' note out); echo >out/file && echo >>note && echo ok >/dev/stdout
        cd /opt/app; stat -c '%h %u:%g %a' two; readlink link; stat -c %F pipe; cat naïve*""",
        tag,
        inputs={"note": {"text": "x"}},
    )
    assert seen.splitlines() == [
        "hello world, , /home/app, app, /job, /opt/bin",
        "app audio",
        "app",
        "/etc/apt/only",
        "0",
        "app app",
        "ok",
        "2 12:34 4751",
        "one",
        "fifo",
        "é",
    ]
    read_attribute = "import os; print(os.getuid(), os.getxattr('/opt/app/one', 'user.colour'))"
    assert output_of(api, ["python3", "-c", read_attribute], tag, user="root") == "0 b'red'\n"
    own = output_of(api, "echo $(id -u) $HOME $GREETING", tag, user="user", env={"GREETING": "hi"})
    assert own == "1000 /home/user hi\n"
    made = api.run("umask 077; echo private > out/file", template=tag)
    assert api.output(made["id"], "file") == b"private\n"


def test_copy_follows_dockers_rules(api, build, tag):
    files = {
        ".dockerignore": "\ufeff# comment\r\n**/*.log\r\nsrc/cache\r\n!src/cache/keep\r\n",
        **dict.fromkeys(["a.txt", "b.txt", ".c.txt", "two words", "tool"], "x"),
        **dict.fromkeys(["src/main.py", "src/x.log", "src/cache/drop", "src/cache/keep"], "x"),
    }
    build(
        """FROM base
        WORKDIR /app
        COPY *.txt missing* texts/
        COPY --chmod=700 src/cache code/cache
        COPY --chown=user src ./code
        COPY ["two words", "renamed"]
        COPY a.txt /tmp
        COPY --chmod=750 --chown=7:8 tool /bin/
        """,
        files=files,
    ).expect(0)
    listing = "find /app /tmp /usr/bin/tool /bin -printf '%p %y %U:%G %m\\n' | LC_ALL=C sort"
    assert output_of(api, listing, tag).splitlines() == [
        "/app d 0:0 755",
        "/app/code d 0:0 755",
        "/app/code/cache d 1000:1000 755",
        "/app/code/cache/keep f 1000:1000 644",
        "/app/code/main.py f 1000:1000 644",
        "/app/renamed f 0:0 644",
        "/app/texts d 0:0 755",
        "/app/texts/.c.txt f 0:0 644",
        "/app/texts/a.txt f 0:0 644",
        "/app/texts/b.txt f 0:0 644",
        "/bin l 0:0 777",
        "/tmp d 0:0 1777",
        "/tmp/a.txt f 0:0 644",
        "/usr/bin/tool f 7:8 750",
    ]


def test_a_step_runs_again_only_if_it_or_one_before_it_has_changed(build, tag):
    dockerfile = f"FROM base\nRUN echo {tag} >/a; echo RAN$((1))\nCOPY f /\nRUN echo RAN$((2))\n"

    def steps_run(content, *options):
        built = build(dockerfile, *options, files={"f": content}).expect(0)
        return [word for word in ("RAN1", "RAN2") if word in built.err], built.out

    first = steps_run("one")
    assert first[0] == ["RAN1", "RAN2"]
    assert steps_run("one") == ([], first[1])
    assert steps_run("two")[0] == ["RAN2"]
    assert steps_run("two", "--no-cache")[0] == ["RAN1", "RAN2"]


def test_a_step_is_not_taken_from_a_build_with_another_network_or_other_secrets(api, build, tag):
    name = f"S{tag.replace('-', '_')}"
    api.set_secret(name, "hush")
    dockerfile = f"FROM base\nRUN echo length=${{#{name}}}\n"
    assert "length=0" in build(dockerfile).expect(0).err
    assert "length=0" in build(dockerfile, "--network", "example.test").expect(0).err
    assert "length=4" in build(dockerfile, "--secret", name).expect(0).err
    assert "hush" not in api.get(f"/v1/templates/{tag}").body.decode()
    assert output_of(api, f"echo ${{{name}-unset}}", tag) == "unset\n"


def test_a_steps_output_shows_while_it_runs_and_an_interrupt_cancels_it(api, cli, tmp_path, tag):
    (tmp_path / "Dockerfile").write_text("FROM base\nRUN echo at $((6 * 7)); sleep 600\n")
    with cli.start("template", "build", "--queue", tag, tag, ".") as child:
        assert any(line == b"at 42\n" for line in child.stderr)
        child.terminate()
        assert child.wait(30) != 0
    assert [job["state"] for job in api.get("/v1/jobs", queue=tag).json()["jobs"]] == ["cancelled"]
    api.get(f"/v1/templates/{tag}").expect(404)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("RUN exit 3", "line 2: RUN failed: exited with status 3 (it had no network"),
        ("ADD a b", "line 2: ADD is not supported"),
        ("COPY absent /", "line 2: absent is not in the build's folder"),
        ("COPY away /", "leads out of the build's folder"),
        ("COPY ../x /", "must stay in the build's folder"),
        ("USER stranger\nRUN true", "line 3: RUN failed: the template's USER is not in"),
        ("RUN truncate -s 1T /sparse", "sparse: the files are larger than"),
    ],
)
def test_a_build_that_fails_says_where_and_names_nothing(
    api, build, tmp_path, tag, text, complaint
):
    (tmp_path / "context").mkdir()
    (tmp_path / "context/away").symlink_to(tmp_path)
    assert complaint in build(f"FROM base\n{text}\n").expect(1).err
    api.get(f"/v1/templates/{tag}").expect(404)


def test_a_queued_job_keeps_the_template_that_it_was_submitted_with(api, cli, build, tag):
    build("FROM base\nENV VERSION=1\n").expect(0)
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    job = api.submit("echo $VERSION", template=tag, queue=tag)
    build(f"FROM {tag}\nENV VERSION=${{VERSION}}.2\n").expect(0)
    assert output_of(api, "echo $VERSION", tag) == "1.2\n"
    assert "env: VERSION=1.2" in cli("template", "show", tag).expect(0).out
    listed = cli("template", "list", "--json").expect(0).json()["templates"]
    assert {"base", tag} <= {template["name"] for template in listed}
    cli("template", "rm", tag).expect(0)
    assert api.post("/v1/jobs", {"command": "true", "template": tag}).status in (400, 404)
    api.post(f"/v1/queues/{tag}/resume").expect(200)
    assert api.wait(job)["stdout"] == "1\n"


def test_another_project_gets_nothing_from_a_digest(api, build, tag):
    build(f"FROM base\nRUN echo {tag} > /secret\n").expect(0)
    template = api.get(f"/v1/templates/{tag}").json()
    layer = template["manifest"]["layers"][1]["blob"]
    mounted = {
        "command": "cat x/secret",
        "inputs": {"x": {"blob": layer, "unpack": True, "mount": True}},
    }
    own = {"command": "cat /secret", "template": template["id"]}
    assert {job["stdout"] for job in api.run_all([mounted, own] * 8)} == {f"{tag}\n"}

    other = api.apply_project(tag)
    assert [job["reason"] for job in other.run_all([mounted, own] * 4)] == [
        "input_failed",
        "start_failed",
    ] * 4
    for name in (tag, template["id"]):
        other.get(f"/v1/templates/{name}").expect(404)
        other.post("/v1/templates", {"from": name}).expect(404)
    other.post("/v1/templates", {"from": "base", "layers": [layer]}).expect(404)
    other.delete(f"/v1/templates/{tag}").expect(404)
    assert [each["name"] for each in other.get("/v1/templates").json()["templates"]] == ["base"]


def test_only_an_admin_makes_templates_and_nobody_replaces_base(api, tag):
    api.with_new_key("submit").post("/v1/templates", {"name": tag, "from": "base"}).expect(403)
    assert api.post("/v1/templates", {"name": "base", "from": "base"}).error(400)["field"] == "name"
    api.delete("/v1/templates/base").expect(400)
    assert "1 to 128 layers" in api.post("/v1/templates", {"name": tag}).error(400)["message"]
    base = api.get("/v1/templates/base").json()["id"]
    assert output_of(api, "id -u", base) == "1000\n"
    api.post("/v1/templates", {"from": base, "user": "root"}).expect(201)


def test_start_and_ready_are_inherited_until_an_empty_label_and_jobs_ignore_them(api, build, tag):
    def manifest():
        return api.get(f"/v1/templates/{tag}").json()["manifest"]

    build("FROM base\nLABEL other=x").expect(0)
    plain = manifest()
    assert plain.keys() == {"layers"}
    build("""FROM base\nLABEL mayfly.start='touch /tmp/$UP' mayfly.ready="exit 1" a=b""").expect(0)
    assert manifest() == plain | {"start": "touch /tmp/$UP", "ready": "exit 1"}
    assert output_of(api, "ls /tmp", tag, env={"UP": "up"}) == ""
    build(f"FROM {tag}\nLABEL mayfly.ready=").expect(0)
    assert manifest() == plain | {"start": "touch /tmp/$UP"}
