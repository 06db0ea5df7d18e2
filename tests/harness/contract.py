"""Holds the API's answers to its OpenAPI document."""

import copy
import json
import re
import subprocess
from pathlib import Path
from typing import Any

import jsonschema_rs

Json = dict[str, Any]


def _close(schema: Any) -> None:
    if isinstance(schema, dict) and schema.get("type") == "object" and "properties" in schema:
        schema["additionalProperties"] = False
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            _close(inner)


class Contract:
    """In `closed`, an answer may have no field that is not described. Clients must allow some."""

    def __init__(self, bin_dir: Path) -> None:
        self.document = json.loads(
            subprocess.check_output([bin_dir / "mayfly", "schema", "openapi"])
        )
        self.closed = copy.deepcopy(self.document)
        _close(self.closed)
        self._routes = [
            (method.upper(), re.sub(r"{\w+}", "[^/]+", path.replace("{path}", ".+")), operation)
            for path, item in self.closed["paths"].items()
            for method, operation in item.items()
        ]
        self.operations: dict[str, Json] = {each["operationId"]: each for *_, each in self._routes}
        self._validators: dict[str, jsonschema_rs.Validator] = {}

    def find(self, method: str, target: str) -> Json | None:
        path = target.partition("?")[0]
        found = (
            op for verb, form, op in self._routes if verb == method and re.fullmatch(form, path)
        )
        return next(found, None)

    def faults(self, schema: Json, value: object) -> list[str]:
        key = json.dumps(schema)
        if key not in self._validators:
            whole = {**schema, "components": self.closed["components"]}
            self._validators[key] = jsonschema_rs.Draft202012Validator(whole, validate_formats=True)
        errors = self._validators[key].iter_errors(value)
        return [f"{error.instance_path}: {error.message[:500]}" for error in errors]

    def check(self, method: str, target: str, status: int, media_type: str, body: bytes) -> None:
        """Passes over what is no operation of the document, such as E2B's routes."""
        if not (operation := self.find(method, target)):
            return
        what = f"{operation['operationId']} answered {status} as {media_type}"
        answer = operation["responses"].get(str(status), {})
        if "$ref" in answer:
            answer = self.closed["components"]["responses"][str(status)]
        if "*/*" in answer.get("content", {}):
            return
        content = answer.get("content", {}).get(media_type)
        assert content, f"{what}, which dispatcher/resources/ does not describe: {body[:500]!r}"
        faults = []
        if media_type == "application/json":
            faults = self.faults(content["schema"], json.loads(body))
        elif media_type == "application/jsonl":
            lines = map(json.loads, body.splitlines())
            faults = [each for line in lines for each in self.faults(content["x-itemSchema"], line)]
        assert not faults, f"{what}, and not as dispatcher/resources/ describes it: {faults[:5]}"
