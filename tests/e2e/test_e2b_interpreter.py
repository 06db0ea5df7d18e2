"""`e2b-code-interpreter`, on templates/code-interpreter as its Dockerfile builds it."""

import base64
import concurrent.futures
import subprocess
import textwrap

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox

from harness.api import Api
from harness.archives import tar_of
from harness.cli import Cli
from harness.e2b_sdk import point_sdk
from harness.waiting import wait_until
from services.node import fetch_node
from services.paths import BUILD, ROOT

pytestmark = pytest.mark.timeout(900)

MIRROR = BUILD / "mirror"
OFFLINE = {
    "etc/apt/sources.list": b"deb [trusted=yes] file:/mirror/debs ./\n",
    "etc/apt/sources.list.d/.wh..wh..opq": b"",
    "etc/pip.conf": b"[global]\nno-index = true\nfind-links = /mirror/wheels\n",
}


def make_offline_base(api, folder):
    """`base`, with a mirror of the packages in it, since no test's sandbox has the Internet."""
    subprocess.run([ROOT / "scripts/test-mirror", MIRROR], check=True)
    pack = ["tar", "-c", "--owner=0", "--group=0", "--mode=a+rX", "-C", BUILD, MIRROR.name]
    subprocess.run([*pack, "-f", folder / "mirror.tar"], check=True)
    with open(folder / "mirror.tar", "rb") as mirror:
        layers = [api.put_blob(mirror), api.put_blob(tar_of(OFFLINE))]
    api.post("/v1/templates", {"name": "offline", "from": "base", "layers": layers}).expect(201)


@pytest.fixture(scope="module")
def api(site, tmp_path_factory):
    serve = site.serve()
    try:
        serve.start()
        serve.api.apply_project("default", network="none")
        folder = tmp_path_factory.mktemp("interpreter")
        make_offline_base(serve.api, folder)
        cli = Cli(site.bin_dir / "mayfly", folder, site.sanitizers).at(serve.url, serve.api_key)
        command = ["template", "build", "code-interpreter-v1", ROOT / "templates/code-interpreter"]
        cli(*command, "--build-arg", "BASE=offline", timeout_s=600).expect(0)
        with pytest.MonkeyPatch.context() as patch:
            point_sdk(patch, serve.api)
            yield serve.api
    finally:
        serve.stop()


@pytest.fixture
def box(api):
    sandbox = Sandbox.create(timeout=600, allow_internet_access=False, envs={"OWN": "sandbox's"})
    yield sandbox
    sandbox.kill()


def run(box, code, **options):
    """A cell that must succeed."""
    execution = box.run_code(textwrap.dedent(code), **options)
    assert execution.error is None, execution
    return execution


def streams(execution):
    return "".join(execution.logs.stdout), "".join(execution.logs.stderr)


def test_a_context_keeps_its_state_and_counts_its_cells(box):
    cells = [run(box, code) for code in ("x = 20", "x += 1; x * 2", "x;", "'é' * 2", "")]
    assert [cell.text for cell in cells] == [None, "42", None, "éé", None]
    assert [cell.execution_count for cell in cells] == [1, 2, 3, 4, 5]
    assert [streams(cell) for cell in cells] == [("", "")] * 5
    run(box, "import asyncio\nawait asyncio.sleep(0)\nopen('mine.py', 'w').write('y = 7')")
    assert run(box, "import mine; mine.y").text == "7"
    assert box.files.read("/home/user/mine.py") == "y = 7"


def test_output_comes_as_it_is_printed_also_from_other_programs(box):
    def let_it_go_on(message):
        if "waiting" in message.line:
            box.files.write("/tmp/go", "")

    code = """
        import os, subprocess, sys, time
        print("waiting")
        while not os.path.exists("/tmp/go"):
            time.sleep(0.01)
        print("warning", file=sys.stderr)
        subprocess.run("echo child; printf '\\\\377' >&2", shell=True)
        !echo shell $USER; echo complaint >&2
        print("€" * 1_000_000, end="")
    """
    stdout, stderr = streams(run(box, code, on_stdout=let_it_go_on))
    assert stdout == "waiting\nchild\nshell user\n" + "€" * 1_000_000
    assert stderr == "warning\n\ufffdcomplaint\n"


def test_an_error_has_a_name_a_value_and_a_traceback_and_loses_no_state(box):
    failed = box.run_code("kept = 1\ndef divide():\n    return kept / 0\nprint('so far')\ndivide()")
    assert (failed.error.name, failed.error.value) == ("ZeroDivisionError", "division by zero")
    assert "in divide\n    return kept / 0" in failed.error.traceback
    assert "IPython" not in failed.error.traceback
    assert streams(failed) == ("so far\n", "")
    faults = ["def (", "raise SystemExit(3)", "input()", "%no_such_magic"]
    names = [box.run_code(code).error.name for code in faults]
    assert names == ["SyntaxError", "SystemExit", "EOFError", "UsageError"]
    assert run(box, "kept").text == "1"


def test_results_come_in_each_form_that_they_have(box):
    code = """
        from IPython.display import HTML, JSON, Markdown
        import pandas
        display(HTML("<b>bold</b>"), Markdown("# head"), JSON({"a": [1]}))
        display({"application/x-own": "mine"}, raw=True)
        pandas.DataFrame({"n": [1.5, None], "word": ["a", "b"]})
    """
    html, markdown, document, own, table = results = run(box, code).results
    assert [result.is_main_result for result in results] == [False] * 4 + [True]
    assert (html.html, markdown.markdown, document.json) == ("<b>bold</b>", "# head", {"a": [1]})
    assert own.extra == {"application/x-own": "mine"}
    assert "<table" in table.html
    assert table.data == {"n": [1.5, None], "word": ["a", "b"]}
    assert run(box, "{'k': [1, None]}").results[0].json == {"k": [1, None]}
    assert run(box, "[float('nan'), {1}]").results[0].formats() == ["text"]


def test_each_figure_is_one_picture_whether_it_is_shown_or_left(box):
    code = """
        import matplotlib.pyplot as plt
        plt.plot([1, 4, 9]); plt.show()
        plt.bar(["a", "b"], [1, 2]);
    """
    pictures = [base64.b64decode(result.png) for result in run(box, code).results]
    assert [picture[:4] for picture in pictures] == [b"\x89PNG"] * 2
    assert pictures[0] != pictures[1]
    assert run(box, "pass").results == []


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", "import os; print(os.getenv('OWN'))"), ("bash", "printenv OWN")],
)
def test_variables_last_for_one_cell(box, language, code):
    given = [None, {"OWN": "it's $x"}, None]
    seen = [streams(run(box, code, language=language, envs=envs))[0] for envs in given]
    assert seen == ["sandbox's\n", "it's $x\n", "sandbox's\n"]


def test_what_a_cell_installs_can_be_imported_at_once(box):
    cell = run(box, "!pip install -q --ignore-installed cycler\nimport cycler; cycler.__file__")
    assert cell.text.startswith("/home/user/.local/")
    assert "Warning" not in streams(cell)[1]


def test_a_cell_that_forks_leaves_one_kernel(box):
    run(box, "import os\nchild = os.fork()\nif child: os.waitpid(child, 0)")
    assert run(box, "child > 0").text == "True"


def test_bash_keeps_its_state_too(box):
    run(box, "declare -a list=(a b); cd /tmp; greet() { echo hi $1; }", language="bash")
    cell = box.run_code("greet ${list[1]}; pwd >&2; (exit 4)", language="bash")
    assert streams(cell) == ("hi b\n", "/tmp\n")
    assert (cell.error.name, cell.error.value) == ("ExitStatus", "4")
    assert box.run_code("if then", language="bash").error.value == "2"
    assert streams(run(box, "greet again", language="bash"))[0] == "hi again\n"


def test_contexts_are_apart_and_can_be_restarted_and_removed(box):
    context = box.create_code_context(cwd="/tmp")
    assert run(box, "import os; x = 1; os.getcwd()", context=context).text == "/tmp"
    assert box.run_code("x").error.name == "NameError"
    listed = [(each.language, each.cwd) for each in box.list_code_contexts()]
    assert listed == [("python", "/home/user"), ("python", "/tmp")]
    box.restart_code_context(context)
    cell = box.run_code("x", context=context)
    assert (cell.error.name, cell.execution_count) == ("NameError", 1)
    box.remove_code_context(context)
    assert context.id not in [each.id for each in box.list_code_contexts()]
    with pytest.raises(NotFoundException, match="no context"):
        box.run_code("1", context=context)


def test_a_bad_request_is_refused_by_its_cause(box):
    for attempt, words in [
        (lambda: box.run_code("1", language="cobol"), "python, bash"),
        (lambda: box.run_code("1", envs={"A B": "c"}), "env_vars"),
        (lambda: box.run_code("\0"), "NUL"),
        (lambda: box.create_code_context(cwd="/nowhere"), "no folder"),
    ]:
        with pytest.raises(SandboxException, match=words):
            attempt()


@pytest.mark.parametrize(
    ("language", "first", "endless", "last"),
    [
        ("python", "x = 5", "import time; time.sleep(900); x = 6", "print(x)"),
        ("bash", "x=5", "sleep 900; x=6", "echo $x"),
    ],
)
def test_a_cell_that_times_out_is_interrupted_and_its_context_goes_on(
    box, language, first, endless, last
):
    run(box, first, language=language)
    with pytest.raises(TimeoutException):
        box.run_code(endless, language=language, timeout=1)
    assert streams(run(box, last, language=language)) == ("5\n", "")


def test_a_restart_ends_a_cell_that_no_interrupt_can(box):
    context = box.create_code_context()
    deaf = "import signal; signal.signal(2, signal.SIG_IGN); open('/tmp/deaf', 'w'); signal.pause()"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        stuck = pool.submit(box.run_code, deaf, context=context)
        wait_until(lambda: box.files.exists("/tmp/deaf"), "the cell to start", 120)
        assert run(box, "1 + 1").text == "2"
        box.restart_code_context(context)
        assert stuck.result().error.name == "ContextDied"
    assert run(box, "2 + 2", context=context).text == "4"


@pytest.mark.parametrize(
    ("code", "words"),
    [("import os; os._exit(3)", "status 3"), ("b'x' * (2 << 30)", "memory")],
)
def test_a_context_that_dies_says_so_and_starts_afresh(box, code, words):
    run(box, "x = 1")
    error = box.run_code(code).error
    assert error.name == "ContextDied"
    assert words in error.value
    assert box.run_code("x").error.name == "NameError"


def test_a_resumed_sandbox_has_its_files_and_fresh_contexts(box):
    run(box, "x = 1\n!echo kept > note")
    box.pause()
    box.connect()
    assert run(box, "open('note').read().strip(), 'x' in globals()").text == "('kept', False)"


def test_no_cell_runs_without_a_token(api, box):
    by_header = {"E2b-Sandbox-Id": box.sandbox_id, "E2b-Sandbox-Port": "49999"}
    for headers in (by_header, {"Host": box.get_host(49999)}):
        Api(api.url, None).request("POST", "/execute", {"code": "1"}, headers).expect(401, 403)


def test_the_npm_packages_build_on_it_and_run_code_there(api):
    command = [fetch_node(), "--test-reporter=tap", ROOT / "tests/e2b_js/templates.test.mjs"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "# pass 1\n" in done.stdout
