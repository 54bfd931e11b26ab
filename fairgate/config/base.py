"""What every section of the config, and every stored record, has in common."""

import hashlib
import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from fairgate.errors import did_you_mean

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class Record(BaseModel):
    """A frozen, typed value that round-trips through JSON."""

    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, allow_inf_nan=False, defer_build=True
    )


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


def digest(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
