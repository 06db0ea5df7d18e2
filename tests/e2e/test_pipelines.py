"""Pipelines, through the API."""

import json

import pytest

from harness.api import FINAL_STATES, ending, most_at_once
from harness.waiting import wait_until

SMALL = {"limits": {"cpu": 0.25, "memory": "32MiB", "disk": "16MiB"}}
FAILS_ONCE = "[ $MAYFLY_ATTEMPT -gt 1 ]"
LIST_INPUTS = "cd in; find . -type f | sort | xargs -r grep -H ."


def submit(api, steps, **fields):
    document = {"steps": steps, "defaults": SMALL, **fields}
    return api.post("/v1/pipelines", document).expect(201).json()["id"]


def final(answer):
    pipeline = answer.expect(200).json()
    assert pipeline["state"] in FINAL_STATES, pipeline
    return pipeline


def wait(api, pipeline_id):
    return final(api.get(f"/v1/pipelines/{pipeline_id}", wait="30s"))


def run(api, steps, **fields):
    return wait(api, submit(api, steps, **fields))


def retry(api, pipeline):
    return final(api.post(f"/v1/pipelines/{pipeline['id']}/retry", wait="30s"))


def states(pipeline):
    return {name: step["reason"] or step["state"] for name, step in pipeline["steps"].items()}


def jobs(api, pipeline, step):
    return [api.job(job_id) for job_id in pipeline["steps"][step]["jobs"]]


def printed(api, pipeline, step):
    return [job["stdout"] for job in jobs(api, pipeline, step)]


def attempts(api, pipeline):
    return {
        name: [job["attempt"] for job in jobs(api, pipeline, name)] for name in pipeline["steps"]
    }


def test_outputs_reach_the_steps_that_need_them(api, topics):
    steps = {
        "title": {"command": 'echo "$TITLE" > out/text'},
        "quiet": {"command": "true"},
        "sizes": {"for_each": [320, "a b"], "command": 'echo "$MAYFLY_ITEM" > out/size'},
        "join": {"needs": ["title", "quiet", "sizes"], "command": f"ls -d in/quiet; {LIST_INPUTS}"},
    }
    pipeline = run(api, steps, params={"TITLE": "$(spring); sale"})
    assert pipeline["state"] == "succeeded"
    assert printed(api, pipeline, "join") == [
        "in/quiet\n./sizes/0/size:320\n./sizes/1/size:a b\n./title/text:$(spring); sale\n"
    ]
    assert pipeline["steps"]["sizes"]["counts"]["succeeded"] == 2
    event = topics.wait_event(lambda each: each.get("id") == pipeline["id"])
    assert (event["type"], states(event)) == ("pipeline", states(pipeline))
    assert pipeline["id"] in [each["id"] for each in api.get("/v1/pipelines").json()["pipelines"]]
    api.get(f"/v1/jobs/{pipeline['id']}").expect(404)


def test_variables_and_inputs_are_laid_over_the_defaults(api):
    item = {"value": "v", "env": {"D": "item"}, "inputs": {"g": {"text": "2"}}}
    show = {
        "command": "echo $A $B $C $D $MAYFLY_ITEM $(cat f g)",
        "env": {"C": "step", "D": "step"},
    }
    pipeline = run(
        api,
        {"show": {"for_each": [item, {}], **show}},
        defaults={"env": dict.fromkeys("ABCD", "default"), "inputs": {"f": {"text": "1"}}},
        params=dict.fromkeys("BCD", "param"),
    )
    assert printed(api, pipeline, "show") == [
        "default param step item v 12\n",
        "default param step step 1 1\n",
    ]


def test_a_fan_out_over_files_gives_each_job_its_own_file(api):
    steps = {
        "make": {
            "for_each": [0, 2, 1],
            "command": "for n in $(seq $MAYFLY_ITEM); do echo $n > out/$n; done",
        },
        "each": {
            "for_each": {"files": "make"},
            "command": f"cp $MAYFLY_ITEM_PATH out/x; {LIST_INPUTS}",
        },
        "next": {"for_each": {"step": "each"}, "command": "echo $MAYFLY_ITEM $(cat in/each/x)"},
    }
    pipeline = run(api, steps)
    assert printed(api, pipeline, "each") == ["./make/1/1:1\n", "./make/1/2:2\n", "./make/2/1:1\n"]
    assert printed(api, pipeline, "next") == ["1/1 1\n", "1/2 2\n", "2/1 1\n"]


def test_files_that_take_redis_several_scripts_to_gather_keep_their_order_and_contents(api):
    check = 'read n < "$MAYFLY_ITEM_PATH"; [ $n = $((1000 + MAYFLY_INDEX)) ]'
    steps = {
        "make": {"command": "for n in $(seq 1000 1419); do echo $n > out/$n; done"},
        "each": {"for_each": {"files": "make"}, "command": check},
    }
    assert run(api, steps)["steps"]["each"]["counts"]["succeeded"] == 420


@pytest.mark.parametrize("fields", [{}, {"user": "root"}, {"workdir": "/job/in/one"}])
def test_steps_that_wrote_nothing_leave_empty_folders_of_the_jobs_own(api, fields):
    listing = "find /job/in -user $(id -u) -perm 755 -type d | sort"
    steps = {
        "one": {"command": "true"},
        "two": {"for_each": [1, 2], "command": "true"},
        "join": {"needs": ["one", "two"], "command": listing, **fields},
    }
    [folders] = printed(api, run(api, steps), "join")
    assert folders.split() == [f"/job/in{end}" for end in ("", "/one", "/two", "/two/0", "/two/1")]


def test_an_empty_fan_out_succeeds(api):
    steps = {
        "none": {"for_each": [], "command": "false"},
        "follow": {"for_each": {"step": "none"}, "command": "false"},
        "files": {"for_each": {"files": "follow"}, "command": "false"},
        "join": {"needs": "files", "command": "ls in/files"},
    }
    assert set(states(run(api, steps)).values()) == {"succeeded"}


def test_a_follower_starts_as_soon_as_its_partner_ends(api):
    steps = {
        "first": {"for_each": [60, 0], "command": "sleep $MAYFLY_ITEM"},
        "second": {"for_each": {"step": "first"}, "command": "true"},
    }
    pipeline_id = submit(api, steps)
    wait_until(lambda: api.get(f"/v1/jobs/{pipeline_id}~second~1").status == 200, "the follower")
    assert api.wait(f"{pipeline_id}~second~1")["state"] == "succeeded"
    api.get(f"/v1/jobs/{pipeline_id}~second~0").expect(404)
    api.cancel(f"{pipeline_id}~first~0")
    pipeline = wait(api, pipeline_id)
    assert states(pipeline) == {"first": "cancelled", "second": "dependency_failed"}
    assert pipeline["message"] == 'step "first", item 0, was cancelled'


def test_no_more_of_a_fan_out_run_at_once_than_parallel(api):
    pipeline = run(api, {"a": {"for_each": list(range(8)), "parallel": 2, "command": "sleep 0.1"}})
    assert most_at_once(jobs(api, pipeline, "a")) == 2


def test_a_failure_ends_the_pipeline_and_a_retry_resumes_from_it(api):
    steps = {
        "good": {"command": "echo 1 > out/a"},
        "optional": {"command": "exit 9", "allow_failure": True},
        "flaky": {"for_each": ["true", FAILS_ONCE], "command": 'sh -c "$MAYFLY_ITEM"'},
        "follow": {"for_each": {"step": "flaky"}, "command": "true"},
        "many": {"for_each": [1, 2], "needs": ["flaky"], "command": "true"},
        "last": {"needs": ["good", "optional", "many"], "command": LIST_INPUTS},
        "clean": {"needs": ["last"], "always": True, "command": "true"},
    }
    pipeline = run(api, steps)
    assert (pipeline["state"], pipeline["reason"]) == ("failed", "exit")
    assert pipeline["message"] == 'step "flaky", item 1, failed: exited with status 1'
    blocked = dict.fromkeys(["follow", "many", "last"], "dependency_failed")
    assert states(pipeline) == {
        "good": "succeeded", "optional": "exit", "flaky": "exit", "clean": "succeeded", **blocked
    }  # fmt: skip
    assert (
        "retry its pipeline"
        in api.post(f"/v1/jobs/{pipeline['id']}~last/retry").error(409)["message"]
    )

    pipeline = retry(api, pipeline)
    assert pipeline["state"] == "succeeded"
    assert attempts(api, pipeline) == {
        "good": [1], "optional": [1], "flaky": [1, 2], "follow": [1, 1], "many": [1, 1],
        "last": [1], "clean": [2],
    }  # fmt: skip
    assert printed(api, pipeline, "last") == ["./good/a:1\n"]


def test_a_cancel_reaches_every_step_but_the_clean_up(api):
    steps = {
        "done": {"command": "true"},
        "long": {
            "needs": "done",
            "for_each": list(range(300)),
            "parallel": 200,
            "command": "sleep 60",
        },
        "after": {"needs": "long", "command": "true"},
        "clean": {"needs": "after", "always": True, "command": "ls in"},
    }
    pipeline_id = submit(api, steps, defaults={})
    path = f"/v1/pipelines/{pipeline_id}"
    wait_until(lambda: api.get(path).json()["steps"]["long"]["counts"]["running"], "the fan-out")
    pipeline = final(api.post(f"{path}/cancel", wait="30s"))
    assert pipeline["state"] == "cancelled"
    assert states(pipeline) == {
        "done": "succeeded", "long": "cancelled", "after": "cancelled", "clean": "succeeded"
    }  # fmt: skip
    step = pipeline["steps"]["long"]
    assert api.wait_batch(step["batch"])["counts"]["cancelled"] == len(step["jobs"])


def test_a_cached_step_is_reused_only_while_all_that_it_takes_is_the_same(api, tag):
    def outcome(text, variable, secret):
        api.set_secret(f"S{tag}", secret)
        steps = {
            "source": {"command": f"echo {text} > out/text"},
            "work": {
                "needs": "source",
                "cache": True,
                "secrets": [f"S{tag}"],
                "command": "head -c 9000 /dev/urandom | tee out/noise",
            },
            "use": {"needs": "work", "command": "sha256sum < in/work/noise"},
        }
        pipeline = run(api, steps, params={"V": variable})
        (job_id,) = pipeline["steps"]["work"]["jobs"]
        assert api.logs(job_id) == api.output(job_id, "noise")
        return printed(api, pipeline, "use")[0]

    first = outcome("a", "1", "x")
    others = [outcome("b", "1", "x"), outcome("a", "2", "x"), outcome("a", "1", "y")]
    assert len({first, *others}) == 4
    assert outcome("a", "1", "x") == first


def test_a_long_list_travels_in_blobs(api, tag):
    items = [f"{index}:{'x' * 20000}" for index in range(60)]
    document = {
        "id": tag,
        "defaults": SMALL,
        "steps": {"a": {"for_each": items, "command": "echo ${MAYFLY_ITEM%:*} ${#MAYFLY_ITEM}"}},
    }
    api.post("/v1/pipelines", document).expect(201)
    api.post("/v1/pipelines", document).expect(200)
    expected = [f"{index} {len(item)}\n" for index, item in enumerate(items)]
    assert printed(api, wait(api, tag), "a") == expected


def test_jobs_that_share_a_page_each_get_their_own_item(api):
    lists = [["a", "b", "c", "d"], ["e", "f", "g"]]
    pages = [api.put_blob(json.dumps(items).encode()) for items in lists]
    for_each = {"pages": pages, "page_size": 4, "count": 7}
    step = {"for_each": for_each, "parallel": 1, "command": "printf $MAYFLY_ITEM"}
    assert printed(api, run(api, {"a": step}), "a") == list("abcdefg")


def test_a_pipeline_can_come_straight_from_kafka(api, topics, tag):
    steps = {"a": {"command": "echo 1 > out/n"}, "b": {"needs": ["a"], "command": "cat in/a/n"}}
    topics.produce(json.dumps({"id": tag, "steps": steps}).encode())
    assert topics.wait_finished(f"{tag}~b")["stdout"] == "1\n"
    assert wait(api, tag)["state"] == "succeeded"


@pytest.mark.parametrize(
    ("steps", "field", "words"),
    [
        ({"a": {"needs": ["b"]}, "b": {"needs": ["a"]}}, "steps.b.needs[0]", "a needs b needs a"),
        ({"a": {"for_each": {"files": "a"}}}, "steps.a.for_each", "a needs a"),
        ({"frames": {}, "b": {"needs": ["frame"]}}, "steps.b.needs[0]", 'did you mean "frames"'),
        ({"a": {}, "b": {"for_each": {"step": "a"}}}, "steps.b.for_each", "{files: a}"),
        ({"a": {"neds": []}}, "steps.a.neds", 'did you mean "needs"'),
        ({"a": {"for_each": [1.10]}}, "steps.a.for_each[0]", "in quotes"),
        ({"a": {"template": "nope"}}, "steps.a.template", 'no template "nope"'),
        ({"a": {"limits": {"memory": "1TiB"}}}, "steps.a.limits.memory", "any worker"),
        (
            {"a": {"for_each": [{"inputs": {"k": {"secret": "S"}}}]}},
            "steps.a.for_each[0].inputs.k",
            "step",
        ),
        ({}, "steps", "0 steps"),
    ],
)
def test_a_fault_is_refused_at_submit_by_its_place(api, steps, field, words):
    document = {"defaults": {"command": "true"}, "steps": steps}
    error = api.post("/v1/pipelines", document).error(400)
    assert error["field"] == field
    assert words in error["message"]


def test_steps_that_have_ended_do_not_run_again_after_redis_is_lost(make_fleet, bare_cli):
    fleet = make_fleet(workers=1, retention="1h")
    api = fleet.api
    ended = run(api, {"only": {"command": "true"}})
    steps = {
        "dice": {"for_each": [1, 2], "command": "od -An -N8 -tx8 /dev/urandom | tee out/n"},
        "held": {"needs": "dice", "queue": "held", "command": "cat in/dice/*/n"},
    }
    api.post("/v1/queues/held/pause").expect(200)
    pipeline_id = submit(api, steps)
    rolls = [fleet.topics.wait_finished(f"{pipeline_id}~dice~{n}")["stdout"] for n in range(2)]
    fleet.topics.wait_event(lambda event: event["id"] == ended["id"])

    fleet.redis.flushdb()
    bare_cli.with_env(**fleet.env)("recover").expect(0)
    wait_until(lambda: api.post("/v1/queues/held/resume").status == 200, "the fleet")
    wait_until(lambda: api.get(f"/v1/pipelines/{pipeline_id}").status == 200, "the pipeline")
    pipeline = wait(api, pipeline_id)
    assert printed(api, pipeline, "held") == ["".join(rolls)]
    assert ending(jobs(api, pipeline, "dice")[0]) == ("succeeded", None, 1)
    assert wait(api, ended["id"]) == ended
    wait_until(lambda: not fleet.redis.exists("mf:pins"), "the jobs to be let go")


def test_a_step_does_not_take_a_lost_result_for_an_empty_one(fleet, api):
    steps = {
        "make": {"command": "echo 1 > out/f"},
        "use": {"command": "ls in/make", "needs": "make", "delay": "1s"},
    }
    name = submit(api, steps)
    wait_until(lambda: api.get(f"/v1/jobs/{name}~use").status == 200, "its release")
    assert fleet.redis.delete(f"mf:j:default:{name}~make") == 1
    assert states(wait(api, name)) == {"make": "succeeded", "use": "input_failed"}
