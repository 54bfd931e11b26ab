"""What each kind of submitted model costs through the API, beside a model that Fairgate trains.

The data is simulated. Times are this process's CPU time, so a Prefect server's own work is not counted.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import yaml
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairgate
from benchmarks.tables import print_table
from benchmarks.timing import cpu_seconds
from fairgate.ops.simulate import CONFIG, simulate_with_probabilities

AUDITS, CASES = 6_000, (5_000, 200_000)


def _claims(year: int, cases: int) -> pd.DataFrame:
    claims, probabilities = simulate_with_probabilities(year, cases)
    return claims.assign(risk=probabilities[:, 1].round(4)).fillna({"job_contacts": 3})


def _timings(root: Path, decide: Callable[[fairgate.Programme], object]) -> Iterator[float]:
    config = yaml.safe_load(CONFIG)
    config["data"]["keep"] = ["risk"]
    del config["classes"]["underpayment"]["min_recall"]  # The demo's rules do not reach it.
    root.mkdir()
    (root / "fairgate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    programme = fairgate.open(root)
    programme.ingest({str(year): _claims(year, AUDITS) for year in (2022, 2023)})
    yield cpu_seconds(lambda: decide(programme))
    programme.approve(1, reason="For the benchmark.")
    for size in CASES:
        cases = root.with_suffix(".csv")
        _claims(2024, size).drop(columns=["finding", "amount"]).to_csv(cases, index=False)
        yield cpu_seconds(partial(programme.score, cases, out=root.with_suffix(".parquet")))
        yield cpu_seconds(partial(programme.trial, cases))


def main() -> None:
    older = _claims(2022, AUDITS)
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["separation", "occupation", "state", "job_contacts"]),
        (StandardScaler(), ["employers", "base_period_wage"]),
    )
    pipeline = make_pipeline(columns, LogisticRegression()).fit(older, older["finding"] == "Overpayment")
    kinds: dict[str, Callable[[fairgate.Programme], object]] = {
        "Trained": lambda programme: programme.retrain(),
        "Score column": lambda programme: programme.submit(score="risk"),
        "Rules": lambda programme: programme.submit(rules=yaml.safe_load(CONFIG)["screen"]),
        "Estimator": lambda programme: programme.submit(model=pipeline),
    }
    with tempfile.TemporaryDirectory() as folder:
        list(_timings(Path(folder, "imports"), kinds["Estimator"]))  # So that no import is counted below.
        times = {name: list(_timings(Path(folder, name), decide)) for name, decide in kinds.items()}
    work = ["`retrain` or `submit`"]
    work += [f"`score {option}`, {size:,} cases" for size in CASES for option in ("--out", "--trial")]
    rows = [
        [name, *(f"{own[at]:.2f} s, ratio {own[at] / times['Trained'][at]:.1f}" for own in times.values())]
        for at, name in enumerate(work)
    ]
    print_table(["Work", *times], rows)


if __name__ == "__main__":
    main()
