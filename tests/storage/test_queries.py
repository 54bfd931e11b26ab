"""`sql:NAME` becomes a Parquet file."""

from decimal import Decimal

import pandas as pd
import pyarrow.parquet as pq
import pytest

from fairgate.errors import ConfigError, DataError, FairgateError, UsageError
from fairgate.intake.sources import sha256_of
from fairgate.ops.simulate import simulate_audits
from fairgate.storage import source_database
from fairgate.storage.inputs import Inputs
from tests.databases import agency_database
from tests.markers import MARKER
from tests.support import command, free_port
from tests.workspaces import configure, workspace_of


@pytest.fixture
def database(tmp_path, monkeypatch):
    engine = agency_database(tmp_path, monkeypatch)
    pd.DataFrame({"id": ["a", MARKER], "office": ["north", "south"]}).to_sql("cases", engine, index=False)
    return engine


@pytest.fixture
def fetch(tmp_path, database):
    return lambda query, given="sql:q": Inputs(tmp_path, lambda: {"q": query}).one(given)


def test_the_same_result_has_the_same_name_and_hash(fetch):
    first, second = (fetch("SELECT * FROM cases") for _ in range(2))
    assert first.endswith("/q.parquet")
    assert sha256_of(first) == sha256_of(second)


def test_values_are_bound_and_never_pasted(fetch):
    query = "SELECT id FROM cases WHERE office = :office AND id NOT LIKE '%:30'"
    assert pd.read_parquet(fetch(query, "sql:q?office=north")).id.tolist() == ["a"]
    with pytest.raises(DataError, match="returned no rows"):
        fetch(query, "sql:q?office=north' OR ''='")
    with pytest.raises(UsageError, match=r"sql:q\?office=VALUE"):
        fetch(query)


def test_a_query_cannot_write(fetch, database):
    with pytest.raises(ConfigError, match="readonly"):
        fetch("WITH one AS (SELECT 1) DELETE FROM cases RETURNING id")
    assert len(pd.read_sql("cases", database)) == 2


@pytest.mark.parametrize("query", ["DELETE FROM cases", "SELECT 1; COMMIT; DROP TABLE cases"])
def test_the_config_takes_only_one_select(tmp_path, query):
    assert workspace_of(configure(tmp_path, queries={"q": "-- a; note\nSELECT ';' AS x;"})).config.queries
    with pytest.raises(ConfigError, match="single SELECT"):
        configure(tmp_path, queries={"q": query}).status()


def test_the_inbox_takes_only_known_queries(tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'cases'"):
        configure(tmp_path, queries={"cases": "SELECT 1"}, inbox={"cases": "sql:case"}).status()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT wage FROM cases", "no such column: wage"),
        ("SELECT id, id FROM cases", "two columns named 'id'"),
        ("SELECT json_extract('{}', max(id)) FROM cases WHERE office = 'south'", "withheld"),
    ],
)
def test_an_error_quotes_the_sql_but_no_value(fetch, query, message):
    with pytest.raises(FairgateError, match=message) as raised:
        fetch(query)
    assert MARKER not in str(raised.value)


@pytest.mark.parametrize(
    "url", ["postgresql+psycopg://{0}:{0}@127.0.0.1:{1}/{0}", "{0}", "{0}://{0}", "sqlite:///{2}/{0}.db", ""]
)
def test_a_wrong_address_is_named_and_never_shown(fetch, monkeypatch, tmp_path, url):
    monkeypatch.setenv("FAIRGATE_SOURCE_URL", url.format(MARKER, free_port(), tmp_path))
    with pytest.raises(FairgateError, match="FAIRGATE_SOURCE_URL") as raised:
        fetch("SELECT 1")
    assert MARKER not in str(raised.value)


def test_a_column_may_change_its_type_from_batch_to_batch(tmp_path):
    batches = [[(None, 1, 1, Decimal("1.5"))], [(2, 2.5, "x", Decimal("100.25"))]]
    source_database._write_parquet(batches, list("abcd"), tmp_path / "q.parquet")
    assert pq.read_table(tmp_path / "q.parquet").to_pydict() == {
        "a": [None, 2],
        "b": [1, 2.5],
        "c": ["1", "x"],
        "d": [Decimal("1.5"), Decimal("100.25")],
    }


def test_the_command_line_validates_a_query_under_its_sources_settings(tmp_path, database):
    simulate_audits(2020, 200).drop(columns="state").to_sql("audits", database, index=False)
    sources = {"own": {"files": "audits*", "constants": {"state": "NE"}}}
    programme = configure(tmp_path / "p", queries={"audits": "SELECT * FROM audits"}, sources=sources)
    (batch,) = programme.validate("sql:audits")
    assert (batch.rows, batch.source) == (200, "own")
    assert "Did you mean 'audits'" in command(programme.root, "validate", "sql:audit").err
