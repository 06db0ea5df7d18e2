"""Real programs work in a sandbox, and size their thread pools and heaps by its limits."""

import textwrap

import pytest
import yaml

from harness.archives import tar_of
from probe import roots
from services.paths import ROOT


@pytest.fixture(scope="module")
def api(site):
    roots.fetch()
    serve = site.serve(worker_base_tar=roots.PROGRAMS_TAR)
    try:
        serve.start()
        yield serve.api
    finally:
        serve.stop()


def printed(api, script, files=None, **fields):
    inputs = {name: {"text": textwrap.dedent(text)} for name, text in (files or {}).items()}
    result = api.run(["bash", "-eo", "pipefail", "-c", script], "120s", inputs=inputs, **fields)
    assert result["state"] == "succeeded", f"{result['message']}\n{result['stderr']}"
    return result["stdout"].split()


PYTHON = """
    import asyncio, concurrent.futures, multiprocessing, multiprocessing.shared_memory, os, ssl
    import numpy

    def solve(size):
        return round(numpy.linalg.solve(2 * numpy.eye(size), numpy.ones(size)).sum())

    if __name__ == "__main__":
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                print(*pool.map(solve, [200, 300]))
        shared = multiprocessing.shared_memory.SharedMemory(create=True, size=1 << 20)
        shared.unlink()
        print(asyncio.run(asyncio.to_thread(solve, 8)), os.isatty(os.openpty()[1]))
"""


def test_python_with_multiprocessing_and_numpy(api):
    assert printed(api, "python3 a.py", {"a.py": PYTHON}) == [
        "100",
        "150",
        "100",
        "150",
        "4",
        "True",
    ]


NODE = """
    const {Worker} = require("worker_threads");
    const server = require("http").createServer((request, response) => {
        new Worker("require('worker_threads').parentPort.postMessage(6 * 7)", {eval: true})
            .on("message", (number) => response.end(`${number}`));
    });
    server.listen(0, "127.0.0.1", async () => {
        const text = await (await fetch(`http://127.0.0.1:${server.address().port}`)).text();
        await require("fs/promises").writeFile("answer", text);
        require("child_process").execSync("cat answer", {stdio: "inherit"});
        process.exit();
    });
"""


def test_node_with_a_server_a_worker_and_a_child(api):
    assert printed(api, "node a.js", {"a.js": NODE}) == ["42"]


# It makes ten times its memory limit in garbage, which a heap sized for the host would keep.
JAVA = """
    class A {
        public static void main(String[] arguments) throws Exception {
            var sizes = java.util.stream.IntStream.range(0, 2560).parallel();
            System.out.println(sizes.mapToLong(i -> new byte[1 << 20].clone().length >> 20).sum());
            System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
            System.out.println(Runtime.getRuntime().maxMemory() >> 20);
        }
    }
"""


def test_a_jvm_keeps_its_heap_within_the_limit(api):
    *answers, heap_mib = printed(api, "java A.java", {"A.java": JAVA}, limits={"memory": "256MiB"})
    assert answers == ["2560", "3"]
    assert 32 <= int(heap_mib) <= 128


OPENMP = """
    #include <stdio.h>
    int main(void) {
        int threads = 0;
        #pragma omp parallel reduction(+ : threads)
        threads++;
        printf("%d\\n", threads);
    }
"""
CORE_COUNTS = {
    "nproc": "nproc",
    "getconf": "getconf _NPROCESSORS_ONLN",
    "Python": "python3 -c 'import os; print(os.cpu_count())'",
    "Python's affinity": "python3 -c 'import os; print(len(os.sched_getaffinity(0)))'",
    "OpenBLAS": "python3 -c 'import ctypes as c; "
    'print(c.CDLL("libopenblas.so.0").openblas_get_num_threads())\'',
    "Node": "node -p 'os.availableParallelism() * 2 - os.cpus().length'",
    "Go": "sleep 0.2 | GODEBUG=schedtrace=10 shfmt 2>&1 | "
    "sed -n '1s/.*gomaxprocs=\\([0-9]*\\).*/\\1/p'",
    "OpenMP, from gcc": "gcc -O2 -fopenmp a.c && ./a.out",
    "JVM": "java -Xlog:gc+init -XX:+UseG1GC --version | "
    "sed -n 's/.*total, \\(.*\\) available/\\1/p'",
    "ImageMagick": "convert -list resource | sed -n 's/Thread://p'",
}


@pytest.mark.parametrize(("cpu", "cores"), [(1, "1"), (1.5, "2")])
def test_thread_pools_are_as_large_as_the_cpu_limit(api, cpu, cores):
    counts = printed(api, "\n".join(CORE_COUNTS.values()), {"a.c": OPENMP}, limits={"cpu": cpu})
    assert dict(zip(CORE_COUNTS, counts, strict=True)) == dict.fromkeys(CORE_COUNTS, cores)


def test_git_commits_packs_and_clones(api):
    script = """
        git init -q one; cd one; seq 9999 >file; git add file
        git -c user.name=a -c user.email=a@example.com commit -qm first; git gc -q
        git clone -q file://$PWD ../two; cd ../two; git fsck; tail -1 file
    """
    assert printed(api, script) == ["9999"]


def test_sqlite_takes_writers_in_turn(api):
    script = """
        sqlite3 db 'pragma journal_mode=wal; create table t(n)'
        seq 20 | xargs -P4 -I@ sqlite3 -cmd '.timeout 60000' db 'insert into t values (@)'
        sqlite3 db 'select sum(n) from t; pragma integrity_check'
    """
    assert printed(api, script) == ["wal", "210", "ok"]


def test_ffmpeg_and_imagemagick_make_a_clip_and_its_thumbnail(api):
    script = """
        ffmpeg -v error -f lavfi -i color=red:320x240:d=1 -f lavfi -i sine=d=1 -c:v libx264 a.mp4
        ffmpeg -v error -i a.mp4 -frames:v 1 a.png
        convert a.png -resize 25% a.jpg
        convert a.jpg -format '%m %wx%h %[fx:round(mean.r)] %[fx:round(mean.g)]' info:
    """
    assert printed(api, script) == ["JPEG", "80x60", "1", "0"]


def test_the_campaign_example_makes_a_video_with_sound_and_thumbnails(api):
    # This root has the packages that the media template's Dockerfile installs.
    script = {"data": (ROOT / "examples/media/title-card").read_bytes(), "mode": 0o755}
    layer = api.put_blob(tar_of({"usr/local/bin/title-card": script}))
    api.post("/v1/templates", {"name": "media", "from": "base", "layers": [layer]}).expect(201)
    campaign = yaml.safe_load((ROOT / "examples/campaign.yaml").read_text())
    campaign["params"]["TITLE"] = 'Now: 50% off Zoë\'s "$(best)"'
    pipeline = api.post("/v1/pipelines", campaign, wait="120s").expect(201).json()
    assert pipeline["state"] == "succeeded", pipeline

    steps = pipeline["steps"]
    made = [*steps["video"]["jobs"], *steps["thumbnails"]["jobs"]]
    check = """
        ffprobe -v error -show_entries stream=codec_name,duration -of csv=p=0 0/ad.mp4 | cut -d. -f1
        convert [123]/* -format '%f,%wx%h ' info:
    """
    inputs = {str(number): {"job": job} for number, job in enumerate(made)}
    assert api.run(check, inputs=inputs)["stdout"].split() == [
        "h264,5",
        "aac,5",
        *(f"{look}.jpg,160x90" for look in ("dawn", "lagoon", "meadow")),
    ]


# Serves the folder `source` on the sandbox's own loopback.
SERVE = """
    python3 -m http.server -b 127.0.0.1 -d source 8000 2>requests >&2 &
    until curl -so /dev/null 127.0.0.1:8000; do sleep 0.05; done
"""
DEBIAN_PACKAGE = {
    "package/DEBIAN/control": """\
        Package: greeter
        Version: 1
        Architecture: all
        Maintainer: A <a@example.com>
        Description: greets
    """,
    "package/DEBIAN/postinst": """\
        #!/bin/sh -e
        useradd --system --create-home greeter
        su greeter -c 'touch ~/file'
    """,
    "package/usr/bin/greet": "echo hello\n",
}


def test_root_installs_a_package_with_apt(api):
    script = f"""
        chmod -R 755 package; mkdir source; dpkg-deb -b --root-owner-group package source/a.deb >&2
        (cat package/DEBIAN/control; echo "Filename: a.deb"; echo "Size: $(stat -c %s source/a.deb)"
         echo "SHA256: $(sha256sum <source/a.deb | cut -c-64)") >source/Packages
        {SERVE}
        rm -rf /etc/apt/sources.list.d /etc/apt/apt.conf.d/*prox*
        echo 'deb [trusted=yes] http://127.0.0.1:8000 ./' >/etc/apt/sources.list
        (apt-get update && apt-get install -y greeter) >&2
        greet; stat -c %U /home/greeter/file; grep -c 'GET /a.deb' requests
        awk '{{print $2}}' /proc/self/uid_map
    """
    *answers, hosts_id = printed(api, script, DEBIAN_PACKAGE, user="root")
    assert answers == ["hello", "greeter", "1"]
    assert int(hosts_id) > 65535
    assert printed(api, "command -v greet || id -un greeter 2>/dev/null || echo gone") == ["gone"]


WHEEL = {
    "greeter.py": "def main(): print('hello')",
    "greeter-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1\n",
    "greeter-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greeter-1.dist-info/entry_points.txt": "[console_scripts]\ngreet = greeter:main\n",
    "greeter-1.dist-info/RECORD": "greeter.py,,\n",
}


def test_root_installs_a_package_with_pip(api):
    script = f"""
        mkdir -p source/greeter; python3 -m zipfile -c source/greeter/greeter-1-py3-none-any.whl gr*
        rm -r greeter*
        {SERVE}
        pip install -q --break-system-packages --index-url http://127.0.0.1:8000 greeter
        greet; command -v greet
    """
    assert printed(api, script, WHEEL, user="root") == ["hello", "/usr/local/bin/greet"]
