"""Scoring simulated cases from a query, beside fetching the rows plus scoring the same Parquet file.

    FAIRGATE_SOURCE_URL=postgresql+psycopg://... python -m benchmarks.queries

It makes and drops the tables `benchmark_cases` and `benchmark_list` in that database. Each figure is from a
new process. Times are its CPU time without imports, so the database's own work is not counted.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sqlalchemy as sa
import yaml

import fairgate
from benchmarks.tables import print_table
from benchmarks.timing import Timing, cpu_seconds, measure
from fairgate.ops.simulate import CONFIG
from fairgate.scoring.run import score_file
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace

ROWS = (10_000, 1_000_000)
QUERY = "SELECT * FROM benchmark_cases"
_BLOCK = 10_000


def _engine() -> sa.Engine:
    return sa.create_engine(os.environ["FAIRGATE_SOURCE_URL"], poolclass=sa.NullPool)


def _make_programme(root: Path) -> None:
    config = yaml.safe_load(CONFIG)
    config["training"] = {"iterations": 60, "learning_rate": 0.3, "depth": 3, "earlier_years": 0}
    config["queries"] = {"cases": QUERY}
    (root / "fairgate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    programme = fairgate.open(root)
    programme.ingest({str(year): fairgate.simulate_audits(year, 6_000) for year in (2022, 2023)})
    programme.approve(programme.retrain().version, reason="For the benchmark.")


def _fill_table(rows: int) -> None:
    """Repeat a block of cases under new ids."""
    block = fairgate.simulate_audits(2024, _BLOCK).drop(columns=["finding", "amount", "weight"])
    others = ", ".join(name for name in block if name != "case_id")
    with _engine().begin() as connection:
        block.to_sql("benchmark_cases", connection, index=False, if_exists="replace")
        for copy in range(1, rows // _BLOCK):
            connection.exec_driver_sql(
                f"INSERT INTO benchmark_cases (case_id, {others}) "
                f"SELECT case_id || '-{copy}', {others} FROM benchmark_cases LIMIT {_BLOCK}"
            )


def _drop_tables() -> None:
    with _engine().begin() as connection:
        for table in ("benchmark_cases", "benchmark_list"):
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")


def _fetch_rows() -> None:
    """The least that any program must do: stream the rows through the driver, and keep nothing."""
    with _engine().connect() as connection:
        for _ in connection.execute(sa.text(QUERY), execution_options={"stream_results": True}).partitions(
            _BLOCK
        ):
            pass


def _score(root: Path, cases: str, worklist: str | None = None) -> None:
    workspace = Workspace(root)
    with workspace.inputs() as given:
        out = None if worklist else str(root / "scores.parquet")
        score_file(
            workspace, given.one(cases), out, worklist=worklist, actor=Actor.system_user(), reasons=False
        )


def _save_result(root: Path) -> None:
    with Workspace(root).inputs() as given:
        (root / "cases.parquet").write_bytes(Path(given.one("sql:cases")).read_bytes())


def _cpu(timing: Timing, work: Callable[[], None]) -> None:
    timing.seconds = cpu_seconds(work)


def _in_a_copy(root: Path, cases: str, worklist: str | None = None) -> Timing:
    """A run that only repeats another stores nothing, so each gets the workspace as it was."""
    with tempfile.TemporaryDirectory() as folder:
        return measure(_cpu, partial(_score, Path(shutil.copytree(root, f"{folder}/copy")), cases, worklist))


def _row(root: Path, rows: int) -> list[str]:
    _drop_tables()
    _fill_table(rows)
    _save_result(root)
    file = str(root / "cases.parquet")
    fetched, from_file, from_query = (
        measure(_cpu, _fetch_rows),
        _in_a_copy(root, file),
        _in_a_copy(root, "sql:cases"),
    )
    to_file, to_table = (
        _in_a_copy(root, file, each) for each in (str(root / "list.csv"), "sql:benchmark_list")
    )
    return [
        f"{rows:,}",
        f"{fetched.seconds:.1f} s",
        str(from_file),
        str(from_query),
        f"{from_query.seconds / (fetched.seconds + from_file.seconds):.2f}",
        f"{to_table.seconds:.1f} s beside {to_file.seconds:.1f} s",
    ]


def main() -> None:
    header = [
        "Rows",
        "Fetching",
        "Scoring Parquet",
        "Scoring the query",
        "Ratio",
        "List in a table, or a CSV file",
    ]
    with tempfile.TemporaryDirectory() as folder:
        _make_programme(Path(folder))
        try:
            print_table(header, [_row(Path(folder), rows) for rows in ROWS])
        finally:
            _drop_tables()


if __name__ == "__main__":
    main()
