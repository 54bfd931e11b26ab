"""An agency's cases, worklist and findings, all in its own PostgreSQL database."""

import os
import subprocess
import sys

import pandas as pd
import pytest
import sqlalchemy as sa

from fairgate.errors import ConfigError, FairgateError
from fairgate.ops.simulate import simulate_audits
from fairgate.storage.inputs import Inputs
from tests.databases import execute
from tests.markers import files_holding
from tests.system.production.support import SIGNED, CommandLine
from tests.workspaces import add_years, configure, sign

PASSWORD = "the-agency-s-database-password"
CLAIMANT = "a-claimant-s-name"  # Not the usual marker, for which other tests search PostgreSQL's log.
SETTINGS = {
    "data": {"timezone": "Europe/Stockholm"},
    "queries": {
        "audits": "SELECT * FROM audits",
        "cases": "SELECT * FROM claims WHERE key_week >= :since::date ORDER BY case_id",
        "findings": "SELECT case_id, key_week, finding FROM casework.flags WHERE finding IS NOT NULL",
    },
    "inbox": {
        "audits": "sql:audits",
        "cases": "sql:cases?since=2024-01-01",
        "findings": "sql:findings",
        "worklists": "sql:casework.flags",
    },
}
# As a worker would run them, but in one process, which spares the imports.
RUN_FLOWS = (
    "import sys; from fairgate.flows import scheduled as s; [vars(s)[n](sys.argv[1]) for n in sys.argv[2:]]"
)


@pytest.fixture(scope="module")
def agency(services):
    for statement in (f"ROLE agency LOGIN PASSWORD '{PASSWORD}'", "DATABASE agency OWNER agency"):
        services.postgres_tool("psql", "-c", f"CREATE {statement}")
    url = f"postgresql+psycopg://agency:{PASSWORD}@127.0.0.1:{services.ports['postgres']}/agency"
    return sa.create_engine(url, poolclass=sa.NullPool)


def test_a_scheduled_month_goes_from_query_to_table_to_findings(services, agency, prefect_server, tmp_path):
    # It has its own name from the start, as other tests register the demo's in the same MLflow.
    pilot = add_years(configure(tmp_path / "queries", name="queries"), 2021, 2022)
    sign(pilot, pilot.retrain().version)
    run = CommandLine(services, tmp_path, "queries", **SETTINGS)
    run.env["FAIRGATE_SOURCE_URL"] = agency.url.render_as_string(hide_password=False)
    assert run("migrate", "--copy").code == 0
    run.add_reviewer()

    def flows(*names):
        command = [sys.executable, "-c", RUN_FLOWS, run.root, *names]
        done = subprocess.run(command, env=os.environ | run.env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert PASSWORD not in done.stdout + done.stderr

    def kinds():
        query = "SELECT body::json #>> '{event,kind}' FROM ledger WHERE programme = 'queries' ORDER BY number"
        return services.postgres_tool("psql", "-At", "fairgate", "-c", query, text=True).stdout.split()

    month = simulate_audits(2024, 1500).assign(key_week="2024-02-01")
    month["claim_date"] = pd.Timestamp("2024-02-01") - pd.to_timedelta(month.index % 150, "D")
    claims = month.drop(columns=["finding", "amount", "weight"]).assign(
        key_week=pd.Timestamp("2024-01-31 23:00Z")
    )
    claims.to_sql(
        "claims", agency, index=False, dtype={"weekly_benefit": sa.Numeric(9, 3), "claim_date": sa.Date}
    )
    simulate_audits(2023, 1000).to_sql("audits", agency, index=False)
    execute(agency, "CREATE SCHEMA casework")
    before = len(kinds())

    flows("ingest", "score", "monitor", "ingest", "score")
    assert [kinds()[before:].count(kind) for kind in ("batch", "scores")] == [1, 1]
    flags = pd.read_sql("SELECT * FROM casework.flags", agency)
    assert 150 < len(flags) < 400
    assert set(flags.key_week) == {"2024-02-01"}

    worked = month[month.case_id.isin(flags.case_id[:100])]
    worked[["case_id", "finding"]].to_sql("results", agency, index=False)
    execute(
        agency,
        "ALTER TABLE casework.flags ADD finding text",
        "UPDATE casework.flags f SET finding = r.finding FROM results r WHERE r.case_id = f.case_id",
    )
    flows("findings", "findings")
    assert kinds().count("findings") == 1

    taken_back = run("withdraw", "--list", 1, *SIGNED).json
    assert (taken_back["worked"], taken_back["withdrawn"]) == (100, len(flags) - 100)
    flags = pd.read_sql("SELECT withdrawn, finding FROM casework.flags", agency)
    assert flags.withdrawn.equals(flags.finding.isna())

    for database in ("fairgate", "prefect", "mlflow"):
        assert PASSWORD.encode() not in services.postgres_tool("pg_dump", database).stdout
    assert files_holding(run.root, PASSWORD) == []


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        ("SELECT nextval('numbers')", ConfigError, "read-only transaction"),
        ("WITH gone AS (DELETE FROM kept RETURNING *) SELECT * FROM gone", ConfigError, "refused"),
        ("SELECT 1; COMMIT; DELETE FROM kept", ConfigError, "refused"),
        ("SELECT name::int FROM kept", FairgateError, "SQLSTATE 22P02"),
    ],
)
def test_a_query_cannot_write_and_its_error_quotes_nobody(
    agency, tmp_path, monkeypatch, query, error, message
):
    monkeypatch.setenv("FAIRGATE_SOURCE_URL", agency.url.render_as_string(hide_password=False))
    pd.DataFrame({"name": [CLAIMANT]}).to_sql("kept", agency, index=False, if_exists="replace")
    execute(agency, "CREATE SEQUENCE IF NOT EXISTS numbers")
    with pytest.raises(error, match=message) as raised:
        Inputs(tmp_path, lambda: {"q": query}).one("sql:q")
    assert CLAIMANT not in str(raised.value)
    assert len(pd.read_sql("kept", agency)) == 1
