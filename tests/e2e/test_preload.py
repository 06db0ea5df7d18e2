"""A Python that has imported a pool's modules runs a job as a cold start would, or not at all."""

import gzip
import textwrap

import pytest

from harness.archives import tar_of
from harness.waiting import wait_until

MODULES = {
    "marker": "",
    "heavy": """
        import ctypes, multiprocessing, os, random, sys
        libc = ctypes.CDLL(None)
        libc.getenv.restype = ctypes.c_char_p
        BY_PYTHON, BY_C = os.environ.get("BY_PYTHON"), libc.getenv(b"BY_C")
        SETTINGS = os.path.exists("heavyrc")
        try:
            import optional
        except ImportError:
            optional = None
        def arguments(argv=sys.argv):
            return list(argv)
        if __name__ == "__main__":
            print("heavy is main")
    """,
    "stuck": """
        import sys, time
        sys.addaudithook(lambda _, of: of[1:] == ("<string>",) and time.sleep(600))
    """,
    "loud": "print('a banner')",
    "nosy": "import os; os.environ.copy()",
    "eager": "import sys; sys.argv[1:]",
    "hungry": "kept = b'x' * (1 << 28)",
}

# Leaves a sign of a warm start among the outputs, and takes up no line of its own.
PROBE = "import sys; 'marker' in sys.modules and open('/job/out/warm', 'w').close(); "

SHOW_ALL = """
import os, signal, threading
print(sys.argv, sys.orig_argv, sys.path, sys.executable, sys.flags, os.getcwd(), os.getuid())
print({k: v for k, v in vars().items() if k.startswith('__') and k != '__loader__'})
print(type(__loader__), sorted(os.listdir('/proc/self/fd')), os.umask(0), sys.meta_path[1:])
print(sorted(item for item in os.environ.items() if item[0] != 'MAYFLY_JOB_ID'))
print([signal.getsignal(n) for n in range(1, 32)], threading.active_count(), sys.stdout)
print(repr(sys.stdin.read()), file=sys.stderr)
"""


def script(text, *words, program="python3", **fields):
    inputs = {"main.py": {"text": PROBE + textwrap.dedent(text)}, **fields.pop("inputs", {})}
    return {"command": [program, "main.py", *words], "inputs": inputs, **fields}


def inline(text, *words, **fields):
    return {"command": ["python3", "-c", PROBE + text, *words], **fields}


WARM = {
    "a script": script(SHOW_ALL, "a b", "", "é", stdin="in\n", env={"OWN": "é=1", "EMPTY": ""}),
    "a line": inline(SHOW_ALL, "-x"),
    "by its path": script(SHOW_ALL, program="/usr/bin/python3"),
    "by another name": script(SHOW_ALL, program="python3.11"),
    "in a folder": {
        "command": ["python3", "./app/run.py"],
        "inputs": {
            "app/run.py": {"text": f"{PROBE}import own; {SHOW_ALL}"},
            "app/own.py": {"text": ""},
        },
    },
    "a module": {
        "command": ["python3", "-m", "own", "x"],
        "inputs": {"own.py": {"text": f"{PROBE}print(__name__, sys.argv, sys.path[0]); 1 / 0"}},
    },
    "an exit code": script("sys.exit(3)"),
    "an exit with words": script("sys.exit('no')"),
    "an exception": script("\ndef f():\n    raise KeyError(1)\nf()"),
    "its own hook": inline("sys.excepthook = lambda *a: print(a[2].tb_lineno); 1 / 0"),
    "an interrupt": inline("raise KeyboardInterrupt"),
    "a signal": inline("import os; os.abort()"),
    "a timeout": inline(
        "import time; print(1, flush=True); time.sleep(99)", limits={"timeout": "8s"}
    ),
    "kept arguments": inline("import heavy; print(heavy.arguments())", "x"),
    "a child's variables": inline(
        "import os; os.system('env | grep -v _ID | sort')", env={"A": "1"}
    ),
    "a file left open": script("f = open('out/a', 'w'); f.write('kept'); g = lambda: f"),
    "one that a module holds": script(
        "import heavy; heavy.f = open('out/a', 'w'); heavy.f.write('x')"
    ),
    "finalizers": script(
        """
        import atexit, heavy, threading
        class Last:
            def __del__(self):
                print('gone', sys.argv)
        last = Last()
        atexit.register(print, 'at exit')
        threading.Timer(0.1, print, ['a thread']).start()
        """
    ),
    "processes": script(
        """
        import multiprocessing
        def twice(n):
            return 2 * n
        if __name__ == '__main__':
            for method in ('fork', 'spawn'):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(twice, [1, 2]))
        """
    ),
}

SHOW_HEAVY = (
    "import heavy; print(heavy.BY_PYTHON, heavy.BY_C, heavy.SETTINGS, bool(heavy.optional))"
)

COLD = {
    "a variable that Python read": inline(SHOW_HEAVY, env={"BY_PYTHON": "1"}),
    "one that C read": inline(SHOW_HEAVY, env={"BY_C": "1"}, stdin="unread"),
    "one of Python's own": inline("print(hash('a'))", env={"PYTHONHASHSEED": "1"}),
    "a time zone": inline("import time; print(time.tzname)", env={"TZ": "XYZ-3"}),
    "a module of the same name": script(
        "import random", inputs={"random.py": {"text": "print(4)"}}
    ),
    "one that was missed": script(SHOW_HEAVY, inputs={"optional.py": {"text": ""}}),
    "a file of settings": script(SHOW_HEAVY, inputs={"heavyrc": {"text": ""}}),
    "a preloaded module as main": {"command": ["python3", "-m", "heavy"]},
    "a syntax error": script("print(sys.stdin.read()"),
    "no such script": {"command": ["python3", "missing.py"]},
    "no such Python": {"command": ["python2", "-c", "1"]},
    "an option": {"command": ["python3", "-O", "-c", PROBE + "print(__debug__)"]},
    "a shell": {"command": f'python3 -c "{PROBE}"'},
    "root": inline(SHOW_ALL, user="root"),
    "other limits": inline("import os; print(os.cpu_count())", limits={"cpu": 2}),
}


class Pool:
    def __init__(self, fleet, name, modules, **settings):
        self.worker = fleet.workers[0]
        self.api = fleet.api.apply_project(
            name, warm=[{"template": name, "preload": modules, **settings}]
        )
        self.name = name
        files = {
            f"usr/lib/python3/dist-packages/{module}.py": textwrap.dedent(text).encode()
            for module, text in MODULES.items()
        }
        layer = self.api.put_blob(gzip.compress(tar_of(files)))
        self.api.post("/v1/templates", {"name": name, "from": "base", "layers": [layer]}).expect(
            201
        )

    def count(self, what):
        return self.worker.log_path.read_text().count(f"{what} in template {self.name}")

    def run(self, job):
        """Returns whether it started warm, and all that it showed."""
        result = self.api.run(**job, template=self.name)
        outputs = {each["path"]: each["sha256"] for each in result["outputs"]}
        shown = [result[field] for field in ("state", "reason", "exit_code", "stdout", "stderr")]
        return outputs.pop("warm", None) is not None, [*shown, outputs]

    def await_python(self):
        wait_until(lambda: self.count("is ready") > self.count("is taken"), "a Python", 120)


@pytest.fixture(scope="module")
def fleet(make_module_fleet):
    return make_module_fleet(workers=1, log_level="debug", worker_runtimes="namespace,gvisor")


@pytest.fixture(scope="module")
def pool(fleet):
    return Pool(fleet, "preloaded", ["marker", "heavy"])


@pytest.fixture(scope="module")
def plain(fleet):
    return Pool(fleet, "plain", [], size=1)


@pytest.mark.parametrize("name", [*WARM, *COLD])
def test_a_job_shows_what_it_would_after_a_cold_start(pool, plain, name):
    job = (WARM | COLD)[name]
    pool.await_python()
    was_warm, shown = pool.run(job)
    assert (False, shown) == plain.run(job)
    assert was_warm == (name in WARM)


def test_no_job_sees_anothers_python(pool):
    job = inline("import heavy; print(heavy.random.random(), hasattr(heavy, 'x')); heavy.x = 1")
    printed = set()
    for _ in range(3):
        pool.await_python()
        was_warm, shown = pool.run(job)
        assert was_warm and shown[3].endswith(" False\n")
        printed.add(shown[3])
    assert len(printed) == 3


def test_it_is_held_to_the_jobs_limits(pool):
    pool.await_python()
    result = pool.api.run(**inline("kept = b'x' * (1 << 30)"), template=pool.name)
    assert (result["reason"], result["outputs"][0]["path"]) == ("out_of_memory", "warm")


def test_more_jobs_than_pythons_all_run(pool):
    pool.await_python()
    jobs = [inline(f"import heavy; print({n})", template=pool.name) for n in range(12)]
    assert [each["stdout"] for each in pool.api.run_all(jobs)] == [f"{n}\n" for n in range(12)]


def test_a_python_that_is_stuck_gives_way_to_a_cold_start(fleet, tag):
    pool = Pool(fleet, tag, ["marker", "stuck"], size=1)
    pool.await_python()
    was_warm, shown = pool.run(inline("print(1)"))
    assert (pool.count("is taken"), was_warm, shown[3]) == (1, False, "1\n")
    fleet.api.apply_project(tag)


def test_a_python_waits_in_gvisor_too(fleet, tag):
    pool = Pool(fleet, tag, ["marker", "heavy"], runtime="gvisor")
    for env, is_warm in (({"OWN": "1"}, True), ({"BY_C": "1"}, False)):
        pool.await_python()
        was_warm, shown = pool.run(inline(SHOW_HEAVY, runtime="gvisor", env=env))
        assert (was_warm, shown[0]) == (is_warm, "succeeded")
    fleet.api.apply_project(tag)


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("absent", "ModuleNotFoundError: No module named 'absent'"),
        ("loud", "an import prints: a banner"),
        ("nosy", "an import reads the whole environment"),
        ("eager", "an import reads sys.argv"),
        ("hungry", ""),
    ],
)
def test_imports_that_cannot_go_ahead_are_logged_and_jobs_start_cold(fleet, tag, module, cause):
    pool = Pool(fleet, tag, ["marker", module], limits={"memory": "64MiB"})
    line = f"cannot preload modules in template {tag}: {cause}"
    wait_until(lambda: line in pool.worker.log_path.read_text(), "the warning", 120)
    was_warm, shown = pool.run(inline("print(1)", limits={"memory": "64MiB"}))
    assert (was_warm, shown[3]) == (False, "1\n")
    fleet.api.apply_project(tag)


@pytest.mark.parametrize(
    "settings",
    [{"preload": ["a b"]}, {"preload": ["-c"]}, {"live": True}, {"runtime": "e2b"}],
)
def test_a_pool_that_could_not_preload_is_refused(fleet, tag, settings):
    answer = fleet.api.put(f"/v1/projects/{tag}", {"warm": [{"preload": ["json"], **settings}]})
    assert answer.expect(400).json()["error"]["field"].startswith("warm[0].preload")
