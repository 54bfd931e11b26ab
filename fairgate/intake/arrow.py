"""Convert any typed column or table to the few "plain" Arrow types that the reader works with.

DataFrames, Arrow tables, Parquet files and query results all pass through here, so that a value means the
same however it arrives.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairgate.core.errors import UsageError

_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_ARROW_CAN_MIX = (
    {str},
    {bool, np.bool_},
    {int, float, np.int64, np.float64},
    {int, Decimal},
    {date},
    {datetime, pd.Timestamp},
    {timedelta, pd.Timedelta},
)


def to_arrow(column: pd.Series) -> pa.Array:
    """Convert a pandas column to one Arrow array of a plain type."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return to_arrow(pd.Series(column.cat.categories)).take(pa.array(codes, mask=codes < 0))
    if column.dtype == object or column.dtype.kind in "Sc":
        array = from_objects(column.to_numpy(object))
        return array.cast(pa.large_string()) if pa.types.is_null(array.type) else array
    array = pa.array(column, from_pandas=True)
    return to_plain_type(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)


def from_objects(values: Sequence[Any] | np.ndarray) -> pa.Array:
    """Convert Python objects. They keep their type if they share one, and otherwise become text."""
    kinds = set(map(type, values)) - {type(None), type(pd.NA), type(pd.NaT)}
    if any(kinds <= family for family in _ARROW_CAN_MIX):
        # Arrow would move every timestamp to the zone of the first, so those with a zone stay as written.
        is_zoned = kinds & {datetime, pd.Timestamp} and any(getattr(each, "tzinfo", None) for each in values)
        with suppress(pa.ArrowException, OverflowError, TypeError):
            if not is_zoned:
                return to_plain_type(pa.array(values, from_pandas=True))
    blanks = pd.isna(np.fromiter(values, object, len(values)))
    if float in kinds and len(kinds) > 1 and any(blanks):
        present = [None if blank else value for value, blank in zip(values, blanks, strict=True)]
        if float not in set(map(type, present)):  # The only floats were NaN, standing for blanks.
            return from_objects(present)
    texts = [None if blank else _as_text(value) for value, blank in zip(values, blanks, strict=True)]
    return pa.array(texts, pa.large_string())


def to_plain_type(column: pa.Array) -> pa.Array:
    """Convert durations to days, and types that Arrow cannot compute with, such as bytes, to text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        values = to_plain_type(column.dictionary)
        return column if values.type == kind.value_type else values.take(column.indices)
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_duration(kind):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _TICKS_PER_DAY[kind.unit])
    if pa.types.is_float16(kind):
        return pa.array(column.to_numpy(zero_copy_only=False).astype(str).astype(float), from_pandas=True)
    if getattr(kind, "extension_name", None) == "pandas.period":
        return to_arrow(column.to_pandas().astype("category").cat.rename_categories(_as_text))
    if is_plain_type(kind):
        return column
    texts = [None if value is None else _as_text(value) for value in column.to_pylist()]
    return pa.array(texts, pa.large_string())


def is_plain_type(kind: pa.DataType) -> bool:
    """Return whether the reader can use this type without converting it."""
    if pa.types.is_dictionary(kind):
        return is_plain_type(kind.value_type)
    is_composed = pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (is_composed or "binary" in str(kind) or pa.types.is_float16(kind))


@cache
def register_pandas_types() -> None:
    """Let Arrow recognise pandas' periods in a Parquet file, which it would read as counts since 1970."""
    pa.array(pd.PeriodIndex([], freq="M").array)


def with_index_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Make each named level of the index a column, unless there is a column of that name."""
    levels = [level for level in frame.index.names if level and level not in frame]
    return frame.reset_index(levels) if levels else frame


def offers_arrow(given: object) -> bool:
    """Return whether an object has the Arrow PyCapsule interface, as Polars, DuckDB and pyarrow tables do."""
    return any(hasattr(type(given), name) for name in ("__arrow_c_stream__", "__arrow_c_array__"))


def arrow_batches(table: object) -> pa.RecordBatchReader:
    """Read a DataFrame, or anything with the Arrow interface, as batches of plain types."""
    if isinstance(table, pd.DataFrame):
        frame = with_index_columns(table)
        columns = [to_arrow(column) for _, column in frame.items()]
        return pa.table(columns, names=list(map(str, frame.columns))).to_reader()
    if not offers_arrow(table):
        raise not_a_table_error(table)
    register_pandas_types()
    try:
        is_stream = hasattr(table, "__arrow_c_stream__")
        reader = pa.RecordBatchReader.from_stream(table) if is_stream else pa.table(table).to_reader()
    except (pa.ArrowException, TypeError):  # A single column has the interface too.
        raise not_a_table_error(table) from None
    schema = pa.schema([(field.name, to_plain_type(pa.nulls(0, field.type)).type) for field in reader.schema])
    batches = (pa.record_batch(list(map(to_plain_type, batch.columns)), schema=schema) for batch in reader)
    return pa.RecordBatchReader.from_batches(schema, batches)


def not_a_table_error(given: object) -> UsageError:
    """Return the error for a wrong argument. It names only the type, as the value may be private."""
    return UsageError(
        "Give a path, sql:NAME, a pandas DataFrame or a table with the Arrow interface, "
        f"not a {type(given).__name__}."
    )


def _as_text(value: object) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeError:
            return value.hex()
    if isinstance(value, Decimal):
        digits = f"{value:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, timedelta):
        return str(value / timedelta(days=1))
    if isinstance(value, pd.Period):
        # A year or a month stays whole. pandas names a fiscal year by its end, as Fairgate does.
        return str(value) if value.freqstr[0] in "YM" else str(value.asfreq("D", "start"))
    return str(value)
