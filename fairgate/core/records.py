"""The base of every value that is stored or returned."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A frozen, typed value that round-trips through JSON."""

    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, allow_inf_nan=False, defer_build=True
    )
