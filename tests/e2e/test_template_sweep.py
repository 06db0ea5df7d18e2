"""Which templates and layers a sweep leaves in the object store."""

import os
import time

from harness.archives import tar_of
from harness.images import shell_members, zstd
from harness.waiting import wait_until

SHOW = "read name </name; printf $name"


def test_a_layer_stays_while_a_name_a_waiting_job_or_a_retry_needs_it(make_serve, tmp_path):
    base = tmp_path / "base.tar.zst"
    base.write_bytes(zstd(tar_of(shell_members())))
    serve = make_serve(
        retention="1h", blob_retention="1m", sweep="1s", worker_lease="2s", worker_base_tar=base
    )
    api, folder = serve.api, serve.data / "private/objects/v1/projects/default"

    def make(name):
        order = {
            "name": name,
            "from": "base",
            "layers": [api.put_blob(tar_of({"name": name.encode()}))],
        }
        return api.post("/v1/templates", order | {"step": name}).expect(201).json()

    def files(pattern):
        return [path for path in folder.glob(pattern) if path.is_file()]

    def is_stored(template):
        return bool(files(f"blobs/{template['manifest']['layers'][1]['blob'].replace(':', '/')}/*"))

    def age(minutes, pattern="**/*"):
        for path in files(pattern):
            os.utime(path, (time.time() - 60 * minutes,) * 2)

    named, queued, unused = make("named"), make("queued"), make("unused")
    api.post("/v1/queues/held/pause").expect(200)
    job = api.submit(f"{SHOW}; false", template="queued", queue="held")
    api.delete("/v1/templates/unused").expect(200)
    age(600)
    api.delete("/v1/templates/queued").expect(200)

    # The first sweep finds that the jobs from the time of the old marks have ended.
    marks = f"templates/{unused['digest']}/*"
    wait_until(lambda: {path.name for path in files(marks)} == {"manifest", "idle"}, "a sweep")
    assert is_stored(unused)
    age(600, "templates/*/idle")
    wait_until(lambda: not is_stored(unused), "the unused layer to go")
    api.get(f"/v1/templates/{unused['id']}").expect(404)
    assert is_stored(named) and is_stored(queued) and not files("steps/*")

    api.post("/v1/queues/held/resume").expect(200)
    assert api.wait(job)["stdout"] == "queued"
    marks = f"templates/{queued['digest']}/*"
    age(30, marks)
    wait_until(lambda: len(files(marks)) == 2, "the ended job's marks to go")
    assert is_stored(queued)
    api.post("/v1/templates", {"from": named["id"]}).expect(201)
    assert api.run(SHOW, template="named")["stdout"] == "named"
    age(61, marks)
    wait_until(lambda: not is_stored(queued), "the layer to go after the retention")
