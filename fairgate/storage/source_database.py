"""The agency's own database, at FAIRGATE_SOURCE_URL. A query's result is streamed to a Parquet file.

A driver's errors can quote the address, or a claimant's value. Only those about the SQL itself are shown.
"""

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
import sqlalchemy as sa

from fairgate.config.queries import QUOTED_OR_COMMENT, split_query
from fairgate.core.errors import ConfigError, DataError, FairgateError, UsageError, did_you_mean
from fairgate.core.progress import bar, say
from fairgate.core.runtime import gc_paused
from fairgate.intake.arrow import from_objects
from fairgate.intake.raw import CHUNK_ROWS
from fairgate.storage.settings import Settings

_CELLS_AT_ONCE = 400_000
_CELLS_IN_A_ROW_GROUP = 4_000_000
_READ_ONLY = {"sqlite": "PRAGMA query_only = ON"} | dict.fromkeys(
    ["postgresql", "mysql", "mariadb", "oracle"], "SET TRANSACTION READ ONLY"
)
_SQLSTATES_ABOUT_THE_SQL = ("42", "25", "3F", "0A")
_SQLITE_ABOUT_THE_SQL = re.compile(
    r"no such |near .*syntax error|ambiguous |attempt to write|database is locked"
)


class NoRowsError(DataError):
    """A query returned nothing."""


@contextmanager
def connect(subject: str) -> Iterator[sa.Connection]:
    """Connect to the source database. What the block does not commit is rolled back.

    Args:
        subject: What an error is about, such as "The query 'cases'".
    """
    engine = _engine()
    try:
        connection = engine.connect()
    except Exception as error:
        raise FairgateError(
            f"The database at FAIRGATE_SOURCE_URL cannot be reached ({type(error).__name__}). "
            "Check its address and its credentials, and that it is running."
        ) from None
    try:
        with connection:
            yield connection
    except sa.exc.StatementError as error:
        raise _explained(subject, error.orig) from None
    except engine.dialect.loaded_dbapi.Error as error:
        raise _explained(subject, error) from None


def fetch(given: str, queries: Mapping[str, str], folder: Path) -> str:
    """Run `sql:NAME`, or `sql:NAME?KEY=VALUE`, and return the path of `NAME.parquet` in the folder.

    Raises:
        ConfigError: There is no such query, or the database does not accept it.
        NoRowsError: The result is empty.
    """
    name, values = split_query(given)
    statement, subject = _statement(name, values, queries), f"The query '{name}'"
    path = folder / f"{name}.parquet"
    say(f"Running the query {name}")
    with connect(subject) as connection:
        if read_only := _READ_ONLY.get(connection.dialect.name):
            connection.exec_driver_sql(read_only)
        result = connection.execute(statement, values, execution_options={"stream_results": True})
        names = list(result.keys())
        if twice := [column for column in names if names.count(column) > 1]:
            raise ConfigError(f"{subject} has two columns named '{twice[0]}'. Rename one with AS.")
        if not _write_parquet(result.partitions(max(_CELLS_AT_ONCE // len(names), 1)), names, path):
            raise NoRowsError(f"{subject} returned no rows.")
    return str(path)


def _engine() -> sa.Engine:
    secret = Settings().source_url
    if secret is None:
        raise ConfigError("Set FAIRGATE_SOURCE_URL to the database, as postgresql+psycopg://USER@HOST/NAME.")
    try:
        url = sa.make_url(secret.get_secret_value())
        options: dict[str, Any] = {}
        if url.get_backend_name() == "postgresql" and "connect_timeout" not in url.query:
            options = {"connect_timeout": 10}
        engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, connect_args=options)
    except ImportError as error:
        raise ConfigError(f"FAIRGATE_SOURCE_URL needs the driver '{error.name}'. Install it.") from None
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(
            "FAIRGATE_SOURCE_URL is not a SQLAlchemy address such as postgresql+psycopg://USER@HOST/NAME."
        ) from None
    if engine.name == "sqlite" and "uri" not in url.query and not Path(url.database or "").is_file():
        raise ConfigError("FAIRGATE_SOURCE_URL names a SQLite file that does not exist. Correct it.")
    return engine


def _statement(name: str, values: Mapping[str, str], queries: Mapping[str, str]) -> sa.TextClause:
    if not re.fullmatch(r"[\w-]+", name):
        raise UsageError("sql: takes a query's name. Put the SQL itself under `queries` in the config.")
    if name not in queries:
        raise ConfigError(f"There is no query '{name}'.{did_you_mean(name, queries)} Add it under `queries`.")
    # SQLAlchemy would see a parameter in the text ':30', and would misread the cast :month::date.
    text = QUOTED_OR_COMMENT.sub(lambda quoted: quoted[0].replace(":", r"\:"), queries[name])
    statement = sa.text(re.sub(r"(?<![:\w\\]):\w+(?=::)", r"(\g<0>)", text))
    if set(values) != (wanted := set(statement.compile().params)):
        example = "&".join(f"{key}=VALUE" for key in sorted(wanted))
        raise UsageError(
            f"The query '{name}' takes values for {', '.join(sorted(wanted))}. Write sql:{name}?{example}."
            if wanted
            else f"The query '{name}' takes no values. Write :KEY in it where one belongs."
        )
    return statement


def _explained(subject: str, error: BaseException | None) -> FairgateError:
    state, text = str(getattr(error, "sqlstate", None) or ""), str(error).partition("\n")[0]
    if state.startswith(_SQLSTATES_ABOUT_THE_SQL) or _SQLITE_ABOUT_THE_SQL.match(text):
        return ConfigError(
            f"{subject} was refused by the database: {text}. Correct it, or the user's rights."
        )
    cause = f"{type(error).__name__}, SQLSTATE {state}" if state else type(error).__name__
    return FairgateError(
        f"{subject} failed in the database ({cause}). The message is withheld, because it could quote "
        "claimant data. Look in the database's own log."
    )


def _write_parquet(batches: Iterable[Sequence[Sequence[Any]]], names: list[str], path: Path) -> int:
    """Write rows in bounded memory, and return their number.

    A column's type is known only at the end, as it may start with blanks or, in SQLite, change. So the
    batches wait in a scratch file.
    """
    kinds: list[set[pa.DataType]] = [set() for _ in names]
    rows, waiting = 0, []
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        with gc_paused(), bar("Fetching", unit="rows") as advance:
            for batch in batches:
                columns = list(map(from_objects, zip(*batch, strict=True)))
                for seen, column in zip(kinds, columns, strict=True):
                    seen.add(column.type)
                typed = pa.record_batch(columns, names=names)
                waiting.append((typed.schema, scratch.write(typed.serialize())))
                rows += len(batch)
                advance(len(batch))
        scratch.seek(0)
        schema = pa.schema(zip(names, map(_common_type, kinds), strict=True))
        group: list[pa.RecordBatch] = []
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for place, (own, size) in enumerate(waiting, start=1):
                group.append(pa.ipc.read_record_batch(scratch.read(size), own).cast(schema))
                held = sum(map(len, group))
                if place == len(waiting) or held >= min(CHUNK_ROWS, _CELLS_IN_A_ROW_GROUP // len(names)):
                    writer.write_table(pa.Table.from_batches(group))
                    group = []
    return rows


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    """The type that holds all of these without loss. Text always does."""
    kinds = kinds - {pa.null()}
    if len(kinds) == 1:
        return kinds.pop()
    if kinds == {pa.int64(), pa.float64()}:
        return pa.float64()
    if kinds and all(map(pa.types.is_decimal, kinds)):
        scale = max(kind.scale for kind in kinds)
        digits = max(kind.precision - kind.scale for kind in kinds) + scale
        if digits <= 76:
            return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, scale)
    return pa.large_string()
