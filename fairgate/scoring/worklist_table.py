"""Keep worklists in a table of the agency's database, with one row for each flag.

A flag that is sent again keeps its row, and any columns that investigators have added are left alone.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

import pandas as pd
import sqlalchemy as sa

from fairgate.config.queries import TABLE, is_sql
from fairgate.core.errors import FairgateError, UsageError
from fairgate.core.records import Record
from fairgate.scoring.flags import ACTION, DAY, KEY, LIST, REASON_COLUMNS, STATE, flag_states, load_flags
from fairgate.storage.documents import Documents
from fairgate.storage.source_database import connect
from fairgate.storage.workspace import Workspace

if TYPE_CHECKING:
    from fairgate.scoring.listing import Listing

_OWN_COLUMNS = ("flag_key", "programme", "list", "withdrawn")
_TYPES: dict[str, Any] = {"b": sa.Boolean, "i": sa.BigInteger, "f": sa.Double, "M": sa.DateTime}


class _ListInTable(Record):
    list: int
    table: str


def check_table(target: str) -> None:
    """Raise unless `sql:TABLE` is absent or is a table of worklists. No other table is ever changed."""
    with connect(_subject(target)) as connection:
        _find_table(connection, target, _OWN_COLUMNS)


@contextmanager
def sent_to_table(listing: "Listing", target: str | None, drafts: Mapping[str, IO[bytes]]) -> Iterator[None]:
    """Write the list to its table, if it has one, in a transaction that commits if the block records it.

    The flags that the list withdraws are marked in every table that has them.
    """
    workspace, number = listing.snapshot.workspace, listing.number
    if target is None or number is None:
        yield
        return
    if is_sql(target):
        drafts[target].seek(0)
        rows = _table_rows(pd.read_parquet(drafts[target]), listing.plan.sent, workspace.name, number)
        with connect(_subject(target)) as connection:
            table = _write(connection, target, rows)
            yield
            # Noted before the commit, so that no row is ever in a table that a withdrawal cannot find.
            with _tables(workspace).write() as noted:
                noted.put(f"{number} {target}", _ListInTable(list=number, table=target))
            _mark(connection, table, workspace.name, _withdrawn_keys(workspace))
            connection.commit()
    else:
        yield
    mark_withdrawn(workspace, set(listing.plan.withdrawn[LIST]), besides=target)


def mark_withdrawn(workspace: Workspace, lists: Collection[float], *, besides: str | None = None) -> None:
    """Mark the withdrawn flags in each table that these lists were written to."""
    for target in sorted({each.table for each in _tables(workspace).all() if each.list in lists} - {besides}):
        try:
            with connect(_subject(target)) as connection:
                if (table := _find_table(connection, target, _OWN_COLUMNS)) is not None:
                    _mark(connection, table, workspace.name, _withdrawn_keys(workspace))
                    connection.commit()
        except FairgateError as error:
            raise type(error)(
                f"The withdrawal is on record, but is not yet marked in {target}. {error} "
                "Then run the same command again."
            ) from None


def _table_rows(worklist: pd.DataFrame, sent: pd.DataFrame, programme: str, number: int) -> pd.DataFrame:
    if taken := [name for name in worklist if str(name).lower() in _OWN_COLUMNS]:
        raise UsageError(f"A worklist's table has its own column '{taken[0]}'. Rename yours under `aliases`.")
    keys = worklist["row"].map(dict(zip(sent["row"], _flag_keys(sent, programme), strict=True))).astype("str")
    # The table is made with every reason's column, even if its first list has none.
    reasons = {name: pd.Series(dtype="str") for name in REASON_COLUMNS if name not in worklist}
    return worklist.assign(**reasons, programme=programme, list=number, withdrawn=False, flag_key=keys)


def _write(connection: sa.Connection, target: str, rows: pd.DataFrame) -> sa.Table:
    table = _find_table(connection, target, list(rows.columns))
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
    records: list[Any] = rows.astype(object).where(rows.notna(), None).to_dict("records")
    if new := [each for each in records if each["flag_key"] not in known]:
        connection.execute(table.insert(), new)
    _update(connection, table, [each for each in records if each["flag_key"] in known])
    return table


def _mark(connection: sa.Connection, table: sa.Table, programme: str, withdrawn: set[str]) -> None:
    standing = sa.select(table.c.flag_key).where(
        table.c.programme == programme, table.c.withdrawn == sa.false()
    )
    keys = withdrawn.intersection(connection.scalars(standing))
    _update(connection, table, [{"flag_key": key, "withdrawn": True} for key in sorted(keys)])


def _update(connection: sa.Connection, table: sa.Table, records: list[dict[str, Any]]) -> None:
    if records:
        statement = table.update().where(table.c.flag_key == sa.bindparam("known_key"))
        connection.execute(statement, [each | {"known_key": each["flag_key"]} for each in records])


def _withdrawn_keys(workspace: Workspace) -> set[str]:
    """The flags that the record shows as withdrawn from every list that sent them."""
    snapshot = workspace.snapshot()
    lists = [entry for entry in snapshot.state.runs if entry.number in snapshot.state.lists]
    states = flag_states(load_flags(snapshot, lists)[0])
    sent = states[states[ACTION] == "sent"]
    flags = sent[[KEY, DAY, "flag"]].assign(gone=sent[STATE] == "withdrawn")
    gone = flags.groupby([KEY, DAY, "flag"])["gone"].transform("all")
    return set(_flag_keys(flags[gone.eq(True)], workspace.name))


def _flag_keys(flags: pd.DataFrame, programme: str) -> list[str]:
    """Identify each flag by its case's matching key, so that an id that loses its zeros keeps its row."""
    parts = zip(flags[KEY], flags[DAY].dt.strftime("%Y-%m-%d"), flags["flag"], strict=True)
    return [hashlib.sha256("\n".join([programme, *each]).encode()).hexdigest() for each in parts]


def _find_table(connection: sa.Connection, target: str, columns: Collection[str]) -> sa.Table | None:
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
