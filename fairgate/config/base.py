"""What every section of the config has in common."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from fairgate.core.errors import did_you_mean
from fairgate.core.records import Record

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]


def is_unset(value: object) -> bool:
    """For `exclude_if`: a setting that older records lack stays out of their hashes until it is used."""
    return value is None or value == ()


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
