"""Keep worklists in a table of the agency's database, with one row for each flag.

A flag that is sent again keeps its row, and any columns that investigators have added are left alone.
"""

import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
import sqlalchemy as sa

from fairgate.config.queries import SQL, TABLE
from fairgate.core.errors import FairgateError, UsageError
from fairgate.core.records import Record
from fairgate.model.submitted import OUTSIDE_SCORE, RULE_NUMBER
from fairgate.scoring.flags import (
    ACTION,
    DAY,
    KEY,
    REASON_COLUMNS,
    STATE,
    flag_states,
    load_flags,
    rows_among,
    with_none,
)
from fairgate.scoring.worklist import EXPECTED
from fairgate.storage.database import Documents
from fairgate.storage.source_database import connect
from fairgate.storage.workspace import Workspace

_OWN_COLUMNS = ("flag_key", "programme", "list", "withdrawn")
_OPTIONAL_COLUMNS = dict.fromkeys(REASON_COLUMNS, "str") | {
    "probability": "float",
    OUTSIDE_SCORE: "float",
    RULE_NUMBER: "Int64",
    EXPECTED: "float",
}
"""A table is made with all of these, so that a later model of another kind can write to it."""
_TYPES: dict[str, Any] = {"b": sa.Boolean, "i": sa.BigInteger, "f": sa.Double, "M": sa.DateTime}


class _ListInTable(Record):
    """Records which table a list was written to."""

    list: int
    table: str


def check_table(target: str) -> None:
    """Raise unless `sql:TABLE` is absent or is a table of worklists. No other table is ever changed."""
    with connect(_subject(target)) as connection:
        _find_table(connection, target, _OWN_COLUMNS)


@contextmanager
def write_to_table(
    workspace: Workspace, target: str, number: int, sheet: pd.DataFrame, sent: pd.DataFrame
) -> Iterator[None]:
    """Write a list to its table, in a transaction that commits only if the block succeeds.

    `sheet` is the list as investigators see it, and `sent` has the case keys of the same flags.
    """
    if taken := [name for name in sheet if str(name).lower() in _OWN_COLUMNS]:
        raise UsageError(f"A worklist's table has its own column '{taken[0]}'. Rename yours under `aliases`.")
    keys = (
        sheet["row"].map(dict(zip(sent["row"], _flag_keys(sent, workspace.name), strict=True))).astype("str")
    )
    rows = sheet.assign(programme=workspace.name, list=number, withdrawn=False, flag_key=keys)
    with connect(_subject(target)) as connection:
        table = _upsert(connection, target, rows)
        yield
        # Noted before the commit, so that no row is ever in a table that a withdrawal cannot find.
        with _tables(workspace).write() as noted:
            noted.put(f"{number} {target}", _ListInTable(list=number, table=target))
        _mark_and_commit(connection, table, workspace)


def worklist_tables(workspace: Workspace) -> tuple[str, ...]:
    """Return the names of the tables that any list was written to."""
    return tuple(sorted({each.table.removeprefix(SQL) for each in _tables(workspace).all()}))


def mark_withdrawn(workspace: Workspace, lists: Collection[float], *, besides: str | None = None) -> None:
    """Mark the withdrawn flags in each table that these lists were written to."""
    for target in sorted({each.table for each in _tables(workspace).all() if each.list in lists} - {besides}):
        try:
            with connect(_subject(target)) as connection:
                if (table := _find_table(connection, target, _OWN_COLUMNS)) is not None:
                    _mark_and_commit(connection, table, workspace)
        except FairgateError as error:
            raise type(error)(
                f"The withdrawal is on record, but is not yet marked in {target}. {error} "
                "Then run the same command again."
            ) from None


def _upsert(connection: sa.Connection, target: str, rows: pd.DataFrame) -> sa.Table:
    """Insert new flags and update known ones. Create the table if there is none."""
    table = _find_table(connection, target, list(rows.columns))
    blank = {name: pd.Series(dtype=kind) for name, kind in _OPTIONAL_COLUMNS.items() if name not in rows}
    rows = rows.assign(**{name: each for name, each in blank.items() if table is None or name in table.c})
    if table is None:
        schema, name = _split(target)
        columns = (
            sa.Column(str(own), _TYPES.get(column.dtype.kind, sa.UnicodeText))
            for own, column in rows.drop(columns="flag_key").items()
        )
        key = sa.Column("flag_key", sa.String(64), primary_key=True)
        table = sa.Table(name, sa.MetaData(), *columns, key, schema=schema)
        table.create(connection)
    known = set(connection.scalars(sa.select(table.c.flag_key)))
    records: list[Any] = with_none(rows).to_dict("records")
    if new := [each for each in records if each["flag_key"] not in known]:
        connection.execute(table.insert(), new)
    _update(connection, table, [each for each in records if each["flag_key"] in known])
    return table


def _mark_and_commit(connection: sa.Connection, table: sa.Table, workspace: Workspace) -> None:
    """Mark the rows whose flags the record shows as withdrawn from every list that sent them."""
    snapshot = workspace.snapshot()
    lists = [entry for entry in snapshot.state.runs if entry.number in snapshot.state.lists]
    states = flag_states(load_flags(snapshot, lists)[0])
    withdrawn = states[states[STATE] == "withdrawn"]
    standing = states[(states[ACTION] == "sent") & (states[STATE] != "withdrawn")]
    keys = set(_flag_keys(withdrawn[~rows_among(withdrawn, standing, [KEY, DAY, "flag"])], workspace.name))
    # A key includes the programme's name, so other programmes' rows never match.
    keys &= set(connection.scalars(sa.select(table.c.flag_key).where(table.c.withdrawn == sa.false())))
    _update(connection, table, [{"flag_key": key, "withdrawn": True} for key in sorted(keys)])
    connection.commit()


def _update(connection: sa.Connection, table: sa.Table, records: list[dict[str, Any]]) -> None:
    if records:
        statement = table.update().where(table.c.flag_key == sa.bindparam("known_key"))
        connection.execute(statement, [each | {"known_key": each["flag_key"]} for each in records])


def _flag_keys(flags: pd.DataFrame, programme: str) -> list[str]:
    """Identify each flag by its case's matching key, so that an id that loses its zeros keeps its row."""
    parts = zip(flags[KEY], flags[DAY].dt.strftime("%Y-%m-%d"), flags["flag"], strict=True)
    return [hashlib.sha256("\n".join([programme, *each]).encode()).hexdigest() for each in parts]


def _find_table(connection: sa.Connection, target: str, columns: Collection[str]) -> sa.Table | None:
    """Return the table, or None if it does not exist. Raise if it lacks any of the columns."""
    schema, name = _split(target)
    if not sa.inspect(connection).has_table(name, schema):
        return None
    table = sa.Table(name, sa.MetaData(), schema=schema, autoload_with=connection, resolve_fks=False)
    if lacking := [column for column in columns if column not in table.c]:
        raise UsageError(
            f"{_subject(target)} lacks the worklist's columns {', '.join(lacking)}. Add them, or name a new "
            "table, which Fairgate will create."
        )
    return table


def _split(target: str) -> tuple[str | None, str]:
    if not (match := re.fullmatch(TABLE, target)):
        raise UsageError(
            "Name the table as sql:TABLE or sql:SCHEMA.TABLE, in letters, digits and underscores."
        )
    return match[1], match[2]


def _subject(target: str) -> str:
    return f"The table '{'.'.join(filter(None, _split(target)))}'"


def _tables(workspace: Workspace) -> Documents[_ListInTable]:
    return Documents(workspace.database, "list table", _ListInTable)
