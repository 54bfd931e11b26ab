"""Write docs/config.md from the config's own descriptions."""

import json
import typing

from pydantic_core import to_jsonable_python

from fairgate.config import Config
from fairgate.config.audit import AuditData, ProcessData
from fairgate.config.base import Section
from fairgate.config.data import Flagging, Reading
from tests.support import ROOT

PATH = ROOT / "docs" / "config.md"
SHARED = (Reading, Flagging)
"""Sections that others inherit from. Their settings are listed once."""
OPENING = """# Config reference

Every setting of `fairgate.yaml`. An unknown key is an error. `NAME` stands for a name of yours, and `[]`
for a list item. For an editor, run `fairgate schema > fairgate.schema.json`. Secrets belong in
environment variables.
"""


def _inside(annotation, path):
    """The section, or the choices, that a type holds."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return path, arguments
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return path, annotation
    if origin is dict:
        return _inside(arguments[1], f"{path}.NAME")
    found = (_inside(each, path + "[]" * (origin is tuple)) for each in arguments)
    return next(filter(None, found), None)


def _rows(section, prefix):
    for name, field in section.model_fields.items():
        if any(
            section is not each and issubclass(section, each) and name in each.model_fields for each in SHARED
        ):
            continue
        path = prefix + (field.alias or name)
        inner_path, inner = _inside(field.annotation, path) or (path, None)
        default = "required" if field.is_required() else ""
        if not (field.is_required() or field.default in (None, (), {}) or isinstance(field.default, Section)):
            default = f"`{json.dumps(to_jsonable_python(field.default))}`"
        choices = f" One of: {', '.join(inner)}." if isinstance(inner, tuple) else ""
        yield f"| `{path}` | {default} | {field.description}{choices} |"
        if isinstance(inner, type):
            yield from _rows(inner, f"{inner_path}.")


def config_reference():
    tables = {
        "A workspace": _rows(Config, ""),
        "Reading files: under `data`, `sources.NAME` or `audit`": _rows(Reading, ""),
        "More of the `audit` section, for `fairgate audit` without a workspace": _rows(AuditData, "audit."),
        "The `audit` section, to test a process": _rows(ProcessData, "audit."),
    }
    head = "| Setting | Default | Meaning |\n|---|---|---|"
    return OPENING + "".join(
        f"\n## {title}\n\n{head}\n" + "\n".join(rows) + "\n" for title, rows in tables.items()
    )


if __name__ == "__main__":
    PATH.write_text(config_reference(), encoding="utf-8")
