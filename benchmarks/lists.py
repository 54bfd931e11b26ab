"""What lists, findings and work by person cost through the API, beside scoring the same file without a list.

Simulated households claim for a year. Their ids have leading zeros, and the findings come back without them.
Times are this process's CPU time, so a Prefect server's own work is not counted.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import yaml

import fairgate
from benchmarks.tables import print_table
from benchmarks.timing import cpu_seconds
from fairgate.ops.simulate import CONFIG

HOUSEHOLDS = (2_000, 60_000)
MONTHS = 12
WHY = "For the benchmark."


def _programme(root: Path) -> fairgate.Programme:
    config = yaml.safe_load(CONFIG)
    config["data"]["person"] = "household_id"
    config["training"] = {"iterations": 60, "learning_rate": 0.3, "depth": 3, "earlier_years": 0}
    root.mkdir()
    (root / "fairgate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    programme = fairgate.open(root)
    programme.ingest({str(year): fairgate.simulate_audits(year, 6_000) for year in (2022, 2023)})
    programme.approve(programme.retrain().version, reason=WHY)
    return programme


def _claims(month: int, households: int) -> pd.DataFrame:
    claims = fairgate.simulate_claims(2024, month, households)
    ids = [f"{month:03d}{number:07d}" for number in range(len(claims))]
    return claims.assign(case_id=ids, household_id=claims["household_id"].str[3:])


def _timings(folder: Path, households: int) -> Iterator[tuple[str, float]]:
    programme, cases, listed = _programme(folder / "programme"), folder / "cases.csv", folder / "list.csv"

    def export(claims: pd.DataFrame) -> None:
        claims.drop(columns=["finding", "amount"]).to_csv(cases, index=False)

    def results(claims: pd.DataFrame) -> pd.DataFrame:
        sent = claims[claims["case_id"].isin(pd.read_csv(listed, dtype="str")["case_id"])]
        return sent[["case_id", "finding", "amount"]].astype({"case_id": int})

    def send() -> None:
        programme.score(cases, worklist=listed, reasons=False)

    for month in range(1, MONTHS):
        export(claims := _claims(month, households))
        send()
    programme.findings(results(claims))  # So that no import is counted below.
    export(claims := _claims(MONTHS, households))
    yield "`score --out`", cpu_seconds(lambda: programme.score(cases, out=folder / "out.csv", reasons=False))
    yield "`score --worklist`", cpu_seconds(send)
    export(claims[::-1])
    yield "The same for a mended file", cpu_seconds(send)
    found, person = results(claims), claims["household_id"][0]
    yield "`findings` for that list", cpu_seconds(lambda: programme.findings(found))
    yield "`explain --person`", cpu_seconds(lambda: programme.explain(person=person))
    yield "`withdraw --list`", cpu_seconds(lambda: programme.withdraw(list=1, reason=WHY))
    yield "`purge --person`", cpu_seconds(lambda: programme.purge(people=[person], reason=WHY))


def main() -> None:
    columns = []
    for households in HOUSEHOLDS:
        with tempfile.TemporaryDirectory() as folder:
            timings = dict(_timings(Path(folder), households))
        plain = next(iter(timings.values()))
        columns.append([f"{seconds:.1f} s, ratio {seconds / plain:.1f}" for seconds in timings.values()])
    header = ["Work", *(f"{households:,} households" for households in HOUSEHOLDS)]
    print_table(header, zip(timings, *columns, strict=True))


if __name__ == "__main__":
    main()
