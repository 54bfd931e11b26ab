"""Base classes for stored values and API results, and a hash for comparing values."""

import hashlib
import json
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable, validated value that round-trips through JSON."""

    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, allow_inf_nan=False, defer_build=True
    )


if TYPE_CHECKING:
    import pandas as pd


class Displayable:
    """A result that prints as a few lines of text, followed in a notebook by a table."""

    def lines(self) -> Iterable[str]:
        """Return the lines of text that describe the result."""
        raise NotImplementedError

    def _table(self) -> "pd.DataFrame | None":
        return None

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        text = f'<pre style="white-space: pre-wrap">{escape(str(self))}</pre>'
        table = self._table()
        if table is None or table.empty:
            return text
        return text + table.to_html(index=False, na_rep="", float_format="{:.3f}".format)


def digest(value: Any) -> str:
    """Return the SHA-256 of a JSON-serialisable value. The order of its keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
