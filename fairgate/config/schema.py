"""The JSON Schema of the config, for editors."""

from typing import Any

from pydantic import TypeAdapter

from fairgate.config.audit import AuditConfig, ProcessConfig
from fairgate.config.workspace import Config


def json_schema(*, audit: bool = False) -> dict[str, Any]:
    schema: dict[str, Any] = _widen(
        TypeAdapter(AuditConfig | ProcessConfig if audit else Config).json_schema()
    )
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _widen(node: Any) -> Any:
    """Loosen a schema to accept everything that Fairgate accepts.

    An editor reads `7` as a number and `No` as false, where Fairgate reads text. A single value may also be
    given in place of a list.
    """
    if isinstance(node, list):
        return [_widen(each) for each in node]
    if not isinstance(node, dict):
        return node
    widened = {key: value if key == "default" else _widen(value) for key, value in node.items()}
    scalars = ["string", "number", "boolean"]
    if node.get("type") == "string" and "enum" not in node:
        widened["type"] = scalars
    elif node.get("type") == "array" and node.get("items", {}).get("type") == "string":
        widened["type"] = ["array", *scalars, "null"]
    return widened
