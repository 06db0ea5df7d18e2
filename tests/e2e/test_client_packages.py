"""The clients as their users install them, and what is particular to each language."""

import asyncio
import concurrent.futures
import hashlib
import os
import pickle
import re
import shutil
import sys
import sysconfig
import threading
import tracemalloc

import pytest

import mayfly
from harness.clients import run, serve_output
from harness.lossy import Lossy
from harness.manual import blocks
from harness.web import Answer, Web
from services.certificates import root_authority
from services.paths import ROOT

CLIENTS = ROOT / "clients"
CASES = (ROOT / "tests/clients/client.test.mjs").read_text()


@pytest.fixture
def env(fleet):
    return {"PATH": os.environ["PATH"], "MAYFLY_URL": fleet.url, "MAYFLY_API_KEY": fleet.api_key}


@pytest.fixture
def stalling():
    """A server whose job `j` has an output `f` that stops halfway."""

    def half():
        yield b"go"
        web.released.wait()

    with Web() as web:
        output = {"path": "f", "size": 4, "sha256": hashlib.sha256(b"good").hexdigest()}
        serve_output(web, output, lambda: Answer(body=half()))
        yield web.url


def test_the_types_are_those_of_the_api(bin_dir, tmp_path):
    run(sys.executable, CLIENTS / "make_types.py", bin_dir / "mayfly", tmp_path, cwd=tmp_path)
    for name in ("python/mayfly/types.py", "js/src/types.ts"):
        assert (CLIENTS / name).read_text() == (tmp_path / name).read_text(), "run `make schemas`"


# Python.


@pytest.mark.parametrize("kind", ["wheel", "sdist"])
def test_the_readme_runs_on_an_installed_python_package(env, tmp_path, kind):
    shutil.copytree(CLIENTS / "python", tmp_path / "source")
    run(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", "source", cwd=tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    # What it depends on is lent by the tests' own packages, so that no registry is needed.
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    python, [built] = tmp_path / "venv/bin/python", tmp_path.glob("source/dist/*")
    run(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", built, cwd=tmp_path)
    assert (packages / "mayfly/py.typed").exists()
    codes = [block.code for block in blocks("clients/python/README.md", "python")]
    assert [run(python, "-c", code, cwd=tmp_path, env=env) for code in codes] == [
        "hello\nshouting\nresults/name EPHEMERA\n20\n",
        "b'1 2 3\\n'\n",
    ]


def test_the_blocking_client_has_every_method():
    blocking, other = (
        kind("http://127.0.0.1", "k") for kind in (mayfly.Client, mayfly.AsyncClient)
    )

    def names(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    assert names(blocking) == names(other)
    for part in vars(other).keys() & names(other):
        assert names(getattr(blocking, part)) == names(getattr(other, part))


def test_an_error_can_be_sent_to_another_process():
    error = mayfly.MayflyError("invalid", "no", field="f", status=400, id="j")
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


def test_a_private_authority_is_trusted_only_when_named(tmp_path):
    authority = root_authority(tmp_path, "root")
    with Web(authority.issue("server", "IP:127.0.0.1")) as web:
        web.at("/v1/jobs/j", Answer(body=b'{"id": "j"}'))
        with mayfly.Client(web.url, "k", ca_file=str(authority.cert)) as client:
            assert client.jobs.get("j") == {"id": "j"}
        with pytest.raises(mayfly.MayflyError, match="CERTIFICATE_VERIFY_FAILED"):
            mayfly.Client(web.url, "k", retry_for=10_000).jobs.get("j")


def test_threads_share_a_client_and_one_may_have_an_event_loop(fleet):
    async def echo(number):
        id = client.jobs.submit({"command": f"echo {number}"})["id"]
        return int("".join(client.jobs.logs(id, follow=True)))

    client = mayfly.Client(fleet.url, fleet.api_key)
    with client, concurrent.futures.ThreadPoolExecutor(40) as pool:
        assert list(pool.map(lambda n: asyncio.run(echo(n)), range(40))) == list(range(40))


def test_a_thousand_waits_share_few_connections_and_can_be_cancelled(fleet):
    async def main():
        async with mayfly.AsyncClient(fleet.url, fleet.api_key) as client:
            id = (await client.jobs.submit({"command": "true", "delay": "1h"}))["id"]
            waits = [asyncio.create_task(client.jobs.wait(id)) for _ in range(1000)]
            await asyncio.sleep(0)
            assert (await client.jobs.run({"command": "echo quick"}))["stdout"] == "quick\n"
            assert len(os.listdir("/proc/self/fd")) < before + 200
            for wait in waits[::2]:
                wait.cancel()
            await client.jobs.cancel(id)
            await asyncio.wait(waits)
            assert all(wait.cancelled() for wait in waits[::2])
            assert {wait.result()["state"] for wait in waits[1::2]} == {"cancelled"}

    before = len(os.listdir("/proc/self/fd"))
    asyncio.run(main())


def test_a_stream_that_is_dropped_halfway_ends_without_a_word(env, api):
    id = api.submit("echo up; sleep 600")
    program = f"""if True:
        import asyncio, mayfly, sys
        sys.stderr = sys.stdout
        async def main():
            async with mayfly.AsyncClient() as client:
                async for text in client.jobs.logs("{id}", follow=True):
                    break
            log = mayfly.Client().jobs.logs("{id}", follow=True)
            print(text + next(log), end="")
            return log
        log = asyncio.run(main())
    """
    assert run(sys.executable, "-Bc", program, cwd=CLIENTS / "python", env=env) == "up\nup\n"
    api.cancel(id)


def test_a_forked_process_makes_its_own_connection(env, fleet):
    program = """if True:
        import mayfly, os
        client = mayfly.Client()
        id = client.jobs.submit({"command": "true"})["id"]
        if os.fork() != 0:
            assert os.wait()[1] == 0
        client.jobs.get(id)
    """
    connections = set()
    with Lossy(fleet.url) as proxy:
        proxy.before_passing = lambda _: connections.add(threading.current_thread())
        env["MAYFLY_URL"] = proxy.url
        run(sys.executable, "-Bc", program, cwd=CLIENTS / "python", env=env)
    assert len(connections) >= 2


def test_a_cancelled_download_leaves_no_file(stalling, tmp_path):
    async def main():
        jobs = mayfly.AsyncClient(stalling, "k").jobs
        download = asyncio.create_task(jobs.download("j", tmp_path, path="f"))
        while not os.listdir(tmp_path):
            await asyncio.sleep(0.01)
        download.cancel()
        await download

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert os.listdir(tmp_path) == []


def test_a_batch_is_sent_as_it_is_made_and_says_where_its_source_failed(fleet, tag):
    client = mayfly.AsyncClient(fleet.url, fleet.api_key)

    async def jobs():
        for _ in range(1000):
            yield {"command": "true", "delay": "1h"}
        raise LookupError((await client.batches.get(tag))["total"])

    with pytest.raises(mayfly.MayflyError) as caught:
        asyncio.run(client.batches.submit(jobs(), id=tag))
    assert (caught.value.id, caught.value.field) == (tag, "jobs[1000]")
    assert caught.value.__cause__.args[0] > 0
    mayfly.Client(fleet.url, fleet.api_key).batches.cancel(tag)


def test_a_large_file_goes_up_and_comes_down_in_bounded_memory(fleet, tmp_path):
    client = mayfly.Client(fleet.url, fleet.api_key)
    with (tmp_path / "large").open("wb") as file:
        file.truncate(64 << 20)
    tracemalloc.start()
    try:
        inputs = {"large": {"blob": client.upload(tmp_path / "large")}}
        id = client.jobs.run({"command": "mv large out/", "inputs": inputs})["id"]
        [saved] = client.jobs.download(id, tmp_path / "saved")
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    assert saved.stat().st_size == 64 << 20


# JavaScript.


def test_the_readme_runs_on_the_installed_npm_package_and_its_types_hold(env, npm_project):
    [code] = [block.code for block in blocks("clients/js/README.md", "js")]
    (npm_project / "example.js").write_text(code)
    printed = run("node", "example.js", cwd=npm_project, env=env)
    assert printed == "hello\nshouting\n[ 'results/name' ]\n1 2 3\n"
    wrong = '// @ts-expect-error\nclient.jobs.run({ command: "true", limits: { memroy: 1 } });'
    (npm_project / "example.ts").write_text(code + wrong)
    tools = CLIENTS / "js/node_modules"
    options = "--strict --noEmit --skipLibCheck --lib es2023 --module nodenext --types node"
    run(
        tools / ".bin/tsc",
        *options.split(),
        "--typeRoots",
        tools / "@types",
        "example.ts",
        cwd=npm_project,
    )


@pytest.mark.parametrize("name", re.findall(r'^test\("(.+?)"', CASES, re.MULTILINE))
def test_the_npm_package(env, npm_project, stalling, name):
    command = ["node", "--expose-gc", "--test-reporter=tap", f"--test-name-pattern=^{name}$"]
    command += ["client.test.mjs"]
    assert "# pass 1\n" in run(*command, cwd=npm_project, env=env | {"STALLING_URL": stalling})
