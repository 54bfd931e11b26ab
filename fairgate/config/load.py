"""Read a config from YAML, and say which setting is wrong."""

import re
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fairgate.config.base import Section
from fairgate.core.errors import ConfigError

CONFIG_FILE = "fairgate.yaml"

SectionT = TypeVar("SectionT", bound=Section)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to type: YAML itself reads `No` as false and `010` as 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:~|null|)$"), ["~", "n", ""])


def load_config(path: Path, model: type[SectionT]) -> SectionT:
    """Read and check a YAML file."""
    return parse_config(read_yaml(path), model, source=str(path))


def read_yaml(path: Path) -> object:
    """Read a YAML file's settings, unchecked."""
    try:
        with path.open("rb") as stream:
            given = yaml.load(stream, _TextLoader)
    except OSError as error:
        raise ConfigError(
            f"Cannot read {path}: {error.strerror}. Point -C at a workspace, "
            "or draft a config with `fairgate init FILE...`."
        ) from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML in UTF-8. Correct it here: {error}") from None
    return given or {}


def parse_config(given: object, model: type[SectionT], *, source: str = "The config") -> SectionT:
    """Check settings against a model. The error lists every fault, and calls the settings `source`."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults = "\n".join(f"- {_describe(fault)}" for fault in error.errors())
        raise ConfigError(f"{source} needs correcting:\n{faults}") from None


def _describe(fault: ErrorDetails) -> str:
    wording = {
        "missing": "this setting is required. Add it.",
        "tuple_type": "expected a list, as in [a, b].",
        "model_type": "expected settings, as in {name: value}.",
        "dict_type": "expected names with values, as in {name: value}.",
    }
    if fault.get("ctx") in ({"lt": 1}, {"le": 1}):
        wording[fault["type"]] = f"{fault['msg']}. Write a share such as 8% as 0.08."
    message = wording.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    place = ".".join(str(part) for part in fault["loc"])
    return f"{place}: {message}" if place else message
