"""schemathesis loads this. It appends each operation and status that it sees to $SEEN."""

import collections
import os
import re
from typing import Any

import schemathesis
from schemathesis import CheckContext, HookContext, Response

from conformance.samples import Things
from harness.api import Api

Case = schemathesis.Case[Any]

things = Things(Api(os.environ["MAYFLY_URL"], os.environ["MAYFLY_API_KEY"]))
schemathesis.serializer.alias("application/x-tar", "application/octet-stream")
turns: collections.Counter[str] = collections.Counter()

# What the field tables say of a request that its schema should have ruled out.
FORMAL = re.compile(
    r"must be .*, not (a mapping|a list|text|a number|true|false|empty)$|unknown (field|parameter)"
    r"|is not a choice|takes no parameters|(?<!\.command): is required$|entries; the limit"
)


def _id_of(case: Case) -> str:
    return str(case.operation.definition.raw["operationId"])


def _is_positive(case: Case) -> bool:
    return bool(case.meta and case.meta.generation.mode.is_positive)


def _with_few_jobs(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: inner[:10]
        if key in ("jobs", "for_each") and isinstance(inner, list)
        else _with_few_jobs(inner)
        for key, inner in value.items()
    }


def _keep_brief(case: Case) -> None:
    """A valid request could wait for ten minutes, make 10,000 jobs, or download all of /."""
    if isinstance(case.body, dict):
        case.body = _with_few_jobs(case.body)
    if "wait" in case.query:
        case.query["wait"] = "10ms"
    if _id_of(case) == "startCommand" and isinstance(case.body, dict):
        case.body = case.body | {"timeout": "5s"}
    if "sandbox files" in (case.operation.tags or []) and "path" in case.query:
        case.query["path"] = f"./{case.query['path']}"


@schemathesis.hook
def before_call(_context: HookContext, case: Case, _kwargs: object) -> None:
    """
    Few random requests name anything that exists. So an operation's first valid one is its sample,
    and the others take in turn the sample's ids, all its values, or nothing of it. An invalid one
    takes the ids, so that it is not refused for their sake.
    """
    if not case.meta or case.method != case.operation.method.upper():
        return
    invalid = {place.value for place, part in case.meta.components.items() if part.mode.is_negative}
    is_positive = _is_positive(case)
    if "header" not in invalid:
        case.headers.pop("Mayfly-Project", None)
    if not is_positive:
        if "path" not in invalid:
            case.path_parameters = things.sample(_id_of(case), case.path).path
        return
    turn = turns[_id_of(case)]
    turns[_id_of(case)] += 1
    if turn % 5 != 4:
        sample = things.sample(_id_of(case), case.path)
        case.path_parameters = sample.path
        if turn == 0:
            case.query = {}
            case.headers.pop("Range", None)
        if turn % 2 == 0:
            case.query = case.query | sample.query
        if turn % 2 == 0 and sample.body is not None:
            merges = turn > 0 and isinstance(case.body, dict) and isinstance(sample.body, dict)
            case.body = case.body | sample.body if merges else sample.body  # type: ignore[operator]
    _keep_brief(case)


@schemathesis.hook
def after_call(_context: HookContext, case: Case, response: Response) -> None:
    with open(os.environ["SEEN"], "a") as seen:
        print(_id_of(case), response.status_code, file=seen)
    # These would use up the worker: a project may ask for warm sandboxes.
    if response.status_code < 300 and _id_of(case) == "createSandbox":
        things.api.delete(f"/v1/sandboxes/{response.json()['id']}").expect(200)
    if response.status_code < 300 and _id_of(case) in ("createProject", "applyProject"):
        things.api.apply_project(response.json()["name"])


@schemathesis.check
def valid_data_is_well_formed(_context: CheckContext, response: Response, case: Case) -> None:
    """In place of positive_data_acceptance: see schemathesis.toml."""
    if _is_positive(case) and response.status_code in (400, 413):
        message = response.json()["error"]["message"]
        assert not FORMAL.search(message), f"the schema allows what the tables do not: {message}"
