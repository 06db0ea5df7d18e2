"""Usage: make_types.py MAYFLY FOLDER

Writes both clients' types below FOLDER, from the API's description that the program MAYFLY prints.
"""

import dataclasses
import json
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

Schema = dict[str, Any]
Field = tuple[str, str, bool, str]  # its name, its type, whether it is required, its description

# With all that they refer to.
DOCUMENTS = ["Job", "Pipeline", "Schedule"]
ANSWERS = ["JobResult", "JobSummary", "PipelineResult", "PipelineSummary", "Batch", "Link"]
ANSWERS += ["ScheduleStatus", "ScheduleSummary"]
# Of objects that the description leaves unnamed, by their key, where that would not do.
NAMES = {"outputs": "Output", "for_each": "FanOut", "stdout": "Log", "stderr": "Log"}
BASES = {"Job": "Work", "Step": "Work", "JobResult": "JobSummary"}
BASES |= {"PipelineResult": "PipelineSummary", "ScheduleStatus": "ScheduleSummary"}
NOTICE = "Documents and answers. `make schemas` writes this file, from the API's description."


def _python_record(name: str, fields: list[Field]) -> str:
    lines = [f"\nclass {name}({BASES.get(name, 'TypedDict')}):"]
    for key, kind, is_required, text in fields:
        lines.append(f"    {key}: {kind if is_required else f'NotRequired[{kind}]'}")
        lines += [textwrap.fill(f'    """{text}"""', 100, subsequent_indent="    ")] if text else []
    return "\n".join(lines) + "\n"


def _typescript_record(name: str, fields: list[Field]) -> str:
    lines = [f"export interface {name} {f'extends {BASES[name]} ' if name in BASES else ''}{{"]
    for key, kind, is_required, text in fields:
        lines += [f"  /** {text.replace('*/', '* /')} */"] if text else []
        lines.append(f"  {key}{'' if is_required else '?'}: {kind};")
    return "\n".join([*lines, "}"])


@dataclasses.dataclass(frozen=True)
class Language:
    path: str
    head: str
    record: Callable[[str, list[Field]], str]
    forms: dict[str, str]


LANGUAGES = [
    Language(
        "python/mayfly/types.py",
        f'"""{NOTICE}"""\n\n# fmt: off\n# ruff: noqa: E501\n'
        "from collections.abc import Mapping, Sequence\nfrom typing import Any, Literal\n\n"
        "from typing_extensions import NotRequired, TypedDict",
        _python_record,
        {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
        | {"any": "Any", "enum": "Literal[{}]", "comma": ", ", "alias": "{} = {}"}
        | {"array": "list[{}]", "object": "dict[str, {}]"}
        | {"given array": "Sequence[{}]", "given object": "Mapping[str, {}]"},
    ),
    Language(
        "js/src/types.ts",
        f"/** {NOTICE} */",
        _typescript_record,
        {"string": "string", "integer": "number", "number": "number", "boolean": "boolean"}
        | {"null": "null", "any": "unknown", "enum": "{}", "comma": " | "}
        | {"array": "Array<{}>", "object": "Record<string, {}>", "alias": "export type {} = {};"}
        | {"given array": "ReadonlyArray<{}>", "given object": "Record<string, {}>"},
    ),
]


class Writer:
    """Declares each type once, after those that it uses."""

    def __init__(self, language: Language, components: dict[str, Schema]) -> None:
        self.language, self.components = language, components
        self.declared: dict[str, str] = {}
        self.role = ""

    def text(self) -> str:
        for role, names in (("given ", DOCUMENTS), ("", ANSWERS)):
            self.role = role
            for name in names:
                self.component(name)
        text = "\n\n".join([self.language.head, *self.declared.values()])
        return text.replace("\n\n\n\n", "\n\n\n").rstrip() + "\n"

    def component(self, name: str) -> str:
        if name not in self.declared and (kind := self.kind(self.components[name], name)) != name:
            self.declared[name] = self.language.forms["alias"].format(name, kind)
        return name

    def record(self, schema: Schema, name: str) -> str:
        base = self.components[self.component(BASES[name])]["properties"] if name in BASES else {}
        assert base.items() <= schema["properties"].items(), f"{name} differs from its base"
        fields = []
        for key, field in schema["properties"].items():
            if key in base:
                continue
            inner = NAMES.get(key) or key.title().replace("_", "")
            inner += "Object" if inner in self.components else ""
            is_required = key in schema.get("required", [])
            fields.append((key, self.kind(field, inner), is_required, field.get("description", "")))
        declaration = self.language.record(name, fields)
        assert self.declared.setdefault(name, declaration) == declaration, f"two types are {name}"
        return name

    def kind(self, schema: Schema, name: str) -> str:
        """`name` is for an object that has none."""
        return " | ".join(dict.fromkeys(self.alternatives(schema, name)))

    def alternatives(self, schema: Schema, name: str) -> list[str]:
        forms = self.language.forms
        if "$ref" in schema:
            return [self.component(schema["$ref"].rpartition("/")[2])]
        if "properties" in schema:
            return [self.record(schema, name)]
        if "anyOf" in schema:
            name += "Object" if name in self.components else ""
            return [kind for each in schema["anyOf"] for kind in self.alternatives(each, name)]
        if "enum" in schema:
            return [forms["enum"].format(forms["comma"].join(map(json.dumps, schema["enum"])))]
        kind = schema.get("type", "any")
        if isinstance(kind, list):
            return [self.kind(schema | {"type": each}, name) for each in kind]
        if kind in ("array", "object"):
            part = schema.get("items") or schema.get("additionalProperties") or {}
            inner = self.kind(part, name + "Item" if self.role else name)
            return [forms[self.role + kind].format(inner)]
        return [forms[kind]]


def main(program: str, folder: str) -> None:
    description = json.loads(subprocess.check_output([program, "schema", "openapi"]))
    components = description["components"]["schemas"]
    shared = {key: field for key, field in components["Job"]["properties"].items() if key != "id"}
    components["Work"] = {"properties": shared}
    for language in LANGUAGES:
        path = Path(folder, language.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Writer(language, components).text())


if __name__ == "__main__":
    main(*sys.argv[1:])
