"""Each takes a size, and leaves the time of each of its steps in `faces.times`."""

import os
import subprocess
import uuid
from typing import Any

from bench.bounds.rig import NO_OP
from bench.wide.faces import Faces, check
from harness.waiting import wait_until

_MIB = 1 << 20

_ONE_BY_ONE = 10  # Of the files, one in this many.
_TEMPLATE_FILES_PER_MIB = 16


def outputs(faces: Faces, count: int) -> None:
    script = f"cd out; seq {count} | split -l 1 -a 5 -d - frame-"
    with faces.timed("the job"):
        job = faces.rig.run_one(["sh", "-c", script])["id"]
    with faces.timed("HTTP: the result"):
        check(len(faces.api.job(job)["outputs"]), count, "the number of outputs")
    with faces.timed("HTTP: the archive"):
        check(faces.http_bytes(f"/v1/jobs/{job}/outputs"), (count + 1) * 1024, "its size")
    with faces.timed("HTTP: a tenth of them, one by one"):
        for number in range(0, count, _ONE_BY_ONE):
            check(int(faces.api.output(job, f"frame-{number:05}")), number + 1, "a file's text")
    with faces.timed("as another job's input"):
        taker = faces.rig.run_one(["sh", "-c", "ls in | wc -l"], inputs={"in": {"job": job}})
    check(int(taker["stdout"]), count, "the number of inputs")
    folder = faces.new_folder()
    with faces.timed("CLI: get"):
        faces.cli("get", job, "-o", folder / "cli")
    check(len(os.listdir(folder / "cli")), count, "what the command line fetched")
    with faces.timed("Python: download"):
        check(len(faces.python.jobs.download(job, folder / "python")), count, "Python's count")
    check(faces.node("Node: download", "download", job, folder / "node"), count, "Node's count")
    faces.console("console: the outputs", f"/jobs/{job}?tab=outputs", "frame-00099")


def logs(faces: Faces, mebibytes: int) -> None:
    size = mebibytes * _MIB
    script = f"seq -f 'frame %.0f is done' 1e12 | head -c {size - 8}; echo the end"
    job = faces.api.submit(script, limits={"logs": size + _MIB, "timeout": "1h"})
    with faces.timed("the job, followed by the CLI"):
        check(faces.cli("logs", "-f", job)[0], size, "the followed log's size")
    with faces.timed("HTTP"):
        check(faces.http_bytes(f"/v1/jobs/{job}/logs"), size, "the log's size")
    with faces.timed("CLI"):
        check(faces.cli("logs", job)[0], size, "the log's size")
    with faces.timed("Python"):
        check(sum(map(len, faces.python.jobs.logs(job))), size, "the log's size")
    check(faces.node("Node", "logs", job), size, "the log's size")
    faces.console("console: its end", f"/jobs/{job}?tab=logs", "the end")


def listing(faces: Faces, count: int) -> None:
    queue = f"listed-{count}"
    faces.api.post(f"/v1/queues/{queue}/pause").expect(200)
    with faces.timed("Python: submit"):
        labels = ({"order": f"{count}-{n}", "customer": str(n % 1000)} for n in range(count))
        faces.python.batches.submit({"command": NO_OP, "queue": queue, "labels": x} for x in labels)
    oldest = f"order={count}-0"
    with faces.timed("HTTP: the first page"):
        check(len(faces.api.get("/v1/jobs", queue=queue, limit=100).json()["jobs"]), 100, "a page")
    with faces.timed("CLI: the oldest, by its label"):
        check(faces.cli("jobs", "-l", oldest)[1], 2, "the number of lines")
    with faces.timed("CLI: all"):
        check(faces.cli("jobs", "--queue", queue, "--limit", "0")[1], count + 1, "the lines")
    with faces.timed("Python: all"):
        check(sum(1 for _ in faces.python.jobs.list(queue=queue)), count, "Python's count")
    check(faces.node("Node: all", "list", queue), count, "Node's count")
    faces.console("console: the first page", f"/jobs?queue={queue}", f"{count}-{count - 1}")
    faces.console("console: the oldest, by its label", f"/jobs?label={oldest}", "customer")


def fan_out(faces: Faces, count: int) -> None:
    steps: dict[str, Any] = {
        "each": {"for_each": list(range(count)), "command": NO_OP},
        "join": {"needs": ["each"], "command": "ls in/each | wc -l"},
    }
    with faces.timed("Python: submit"):
        name = faces.python.pipelines.submit({"steps": steps})["id"]
    with faces.timed("its jobs"):
        batch = f"{name}~each"
        wait_until(lambda: faces.api.get(f"/v1/batches/{batch}").status == 200, "the first job")
        faces.rig.drain(batch)
    with faces.timed("the join"):
        check(faces.python.pipelines.wait(name)["state"], "succeeded", "the pipeline's state")
    check(int(faces.api.job(f"{name}~join")["stdout"]), count, "what the join saw")
    with faces.timed("HTTP: with its jobs' ids"):
        each = faces.api.get(f"/v1/pipelines/{name}").json()["steps"]["each"]
    check(len(each["jobs"]), count, "the number of ids")
    with faces.timed("CLI: status"):
        faces.cli("status", name)
    with faces.timed("CLI: get"):
        faces.cli("get", name, "-o", faces.new_folder())
    with faces.timed("CLI: logs"):
        check(faces.cli("logs", name)[1] > 0, True, "whether the join's log came")
    check(faces.node("Node: get", "pipeline", name), count, "Node's count")
    faces.console("console: the graph", f"/pipelines/{name}", f"{count:,}")


def template(faces: Faces, mebibytes: int) -> None:
    """Half of it is one file and half is small ones. None of it compresses."""
    folder, name = faces.new_folder(), f"t{uuid.uuid4().hex}"
    tree, count = folder / "tree", mebibytes * _TEMPLATE_FILES_PER_MIB
    (tree / "small").mkdir(parents=True)
    with (tree / "large").open("wb") as large:
        large.writelines(os.urandom(_MIB // 2) for _ in range(mebibytes))
    for number in range(count):
        (tree / f"small/{number}").write_bytes(os.urandom(_MIB // 2 // _TEMPLATE_FILES_PER_MIB))
    subprocess.run(["tar", "-cf", folder / "layer.tar", "-C", tree, "large", "small"], check=True)
    with faces.timed("Python: upload"):
        blob = faces.python.upload(folder / "layer.tar")
    faces.api.post("/v1/templates", {"name": name, "from": "base", "layers": [blob]}).expect(201)
    with faces.timed("its first job"):
        first = faces.rig.run_one(["sh", "-c", "ls /small | wc -l"], template=name)
    check(int(first["stdout"]), count, "the number of files")
    with faces.timed("CLI: import"):
        faces.cli("template", "import", f"{name}-imported", folder / "layer.tar")
    faces.console("console: the list", "/templates", name)
    faces.new_folder()
