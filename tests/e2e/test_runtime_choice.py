"""Which runtime a job gets, on a fleet whose workers have only `namespace`."""

from harness.waiting import wait_until


def test_a_job_whose_runtime_no_worker_has_waits_and_says_so(api, tag):
    waiting = api.submit("true", runtime="microvm", queue=tag)
    message = wait_until(lambda: api.job(waiting)["message"], "it to say why it waits")
    assert "no worker has microvm" in message
    assert api.run("true", queue=tag)["state"] == "succeeded"
    assert api.job(waiting)["state"] == "queued"
    api.post(f"/v1/jobs/{waiting}/cancel").expect(200)
    assert api.wait(waiting)["attempt"] == 0
    refusal = api.post("/v1/sandboxes", {"runtime": "gvisor"}).error(503)
    assert refusal["message"] == "runtime: no worker has gvisor"
    assert [each["runtimes"] for each in api.get("/v1/workers").json()["workers"]] == [
        ["namespace"]
    ] * 2


def test_a_projects_runtime_is_the_default_and_the_weakest(api, tag):
    project = api.apply_project(f"p{tag[:20]}", runtime="gvisor")
    for route, order in (("/v1/jobs", {"command": "true"}), ("/v1/sandboxes", {})):
        refusal = project.post(route, order | {"runtime": "namespace"}).error(403)
        assert refusal["message"] == "runtime: is weaker than the project's runtime, gvisor"
    waiting = project.submit("true")
    assert "no worker has gvisor" in wait_until(lambda: project.job(waiting)["message"], "a cause")
    project.post(f"/v1/jobs/{waiting}/cancel").expect(200)


def test_a_job_that_was_accepted_under_a_weaker_runtime_does_not_run(api, tag):
    name = f"p{tag[:20]}"
    project = api.apply_project(name)
    project.post("/v1/queues/default/pause").expect(200)
    job_id = project.submit("true")
    api.apply_project(name, runtime="gvisor")
    project.post("/v1/queues/default/resume").expect(200)
    job = project.wait(job_id)
    assert (job["reason"], job["exit_code"]) == ("invalid", None)
    assert "weaker than the project's runtime" in job["message"]
