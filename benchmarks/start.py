"""Small commands as whole processes, with nothing started by hand: imports and Prefect's start count."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import fairgate
from benchmarks.tables import print_table

CASES = 5_000
REPEATS = 5

# A user's installation keeps its bytecode, and names no Prefect server.
_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PREFECT_API_URL", "PYTHONDONTWRITEBYTECODE")
}


def _python_seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, env=_ENVIRONMENT)
    return time.perf_counter() - started


def _fairgate_seconds(*arguments: object) -> float:
    return _python_seconds("-m", "fairgate", *arguments)


def _scoring_row(root: Path) -> list[str]:
    """Each run scores a new file, and is followed by its peer."""
    scoring, importing = [], []
    for seed in range(10, 10 + REPEATS):
        cases = root / f"cases-{seed}.csv"
        audits = fairgate.simulate_audits(2024, CASES, seed=seed)
        audits.drop(columns=["finding", "amount"]).to_csv(cases, index=False)
        scoring.append(_fairgate_seconds("-C", root, "score", cases, "--out", root / f"scores-{seed}.csv"))
        importing.append(_python_seconds("-c", "from prefect import flow; import catboost"))
    ours, theirs = statistics.median(scoring), statistics.median(importing)
    peer = f"importing Prefect's `flow` and CatBoost: {theirs:.1f} s"
    return [f"`score`, {CASES:,} cases", f"{ours:.1f} s", peer, f"{ours / theirs:.3g}", "4"]


def rows(folder: Path) -> Iterator[list[str]]:
    root = folder / "demo"
    yield ["`demo`", f"{_fairgate_seconds('demo', root):.0f} s", "", "", "120 s"]
    yield _scoring_row(root)
    for command in ("--help", "status"):
        seconds = statistics.median(_fairgate_seconds("-C", root, command) for _ in range(REPEATS))
        yield [f"`{command}`", f"{seconds:.2f} s", "", "", "1 s"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Work", "Fairgate", "Beside", "Ratio", "Aim"], rows(Path(folder)))


if __name__ == "__main__":
    main()
