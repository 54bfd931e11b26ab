"""The base class of every config section, and how a config is read from YAML."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import yaml
from pydantic import ConfigDict, Field, StringConstraints, ValidationError, model_validator
from pydantic_core import ErrorDetails

from fairgate.core.errors import ConfigError, did_you_mean
from fairgate.core.records import Record

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
CONFIG_FILE = "fairgate.yaml"
_NAME_LINE = re.compile(r"""^name:[ \t]*(["']?)(\w[\w .-]*?)\1[ \t]*(?:#.*)?$""", re.MULTILINE)


def is_unset(value: object) -> bool:
    """An `exclude_if` test that leaves a setting out of stored configs until it is used.

    Stored configs are hashed, so adding a setting must not change the text of one that does not use it.
    """
    return value is None or value == ()


def is_default(default: object) -> Callable[[object], bool]:
    """Return an `exclude_if` test that omits a setting while it has this default. See `is_unset`."""
    return lambda value: value == default


class Section(Record):
    """A part of the config. An unknown key is an error, and a key left empty takes its default."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known and key not in cls.model_fields:
                hint = did_you_mean(str(key), known) or f" The settings here are: {', '.join(known)}."
                raise ValueError(f"'{key}' is not a setting.{hint}")
        return {key: value for key, value in given.items() if value is not None}


SectionT = TypeVar("SectionT", bound=Section)


class _TextLoader(yaml.SafeLoader):
    """Loads scalars as text, for pydantic to convert. YAML would read `No` as false and `010` as 8."""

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
    """Read a YAML file and validate it against a model."""
    return parse_config(read_yaml(path), model, source=str(path))


def read_yaml(path: Path) -> object:
    """Read a YAML file without validating it."""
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
    """Validate settings against a model. The error lists every problem, under the name `source`."""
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


def read_name(path: Path) -> str | None:
    """Return the top-level `name` from a config file, even if the rest of it is not valid YAML."""
    line = _NAME_LINE.search(path.read_text(encoding="utf-8-sig", errors="replace"))
    return line[2] if line else None
