"""How often the check before release holds a file: unchanged, broken and real. Also what it costs.

python -m benchmarks.holds [unchanged] [broken] [seattle] [cost]
"""

import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import yaml

import fairgate
from benchmarks.datasets import DATA, ROOT
from benchmarks.tables import print_table
from benchmarks.timing import Timing, measure
from fairgate.errors import DataError, HeldError
from fairgate.intake.prepare import with_ids
from fairgate.intake.read import read_frame
from fairgate.model.scores import score_table
from fairgate.ops.simulate import CONFIG
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.check import Checker
from fairgate.scoring.reading import CaseColumns, CaseFile
from fairgate.scoring.reference import CaseValues, profile
from fairgate.scoring.run import score_file
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace

SIZES = (30, 100, 500, 5_000)
TRIALS = 100
POPULATION = 250_000
STATE_CODES = {"CA": "06", "FL": "12", "NE": "31", "NM": "35", "NY": "36", "OH": "39", "TX": "48", "WA": "53"}


def simulate(year: int, cases: int, seed: int = 0) -> pd.DataFrame:
    """The demo's audits, with five counties to a state. Only California's codes begin with a zero."""
    frame = fairgate.simulate_audits(year, cases, seed=seed)
    counties = np.random.default_rng([seed, year, 1]).choice(["001", "003", "005", "007", "009"], cases)
    return frame.assign(county=frame.state.map(STATE_CODES) + counties)


def programme_at(root: Path, config: dict) -> fairgate.Programme:
    root.mkdir()
    (root / "fairgate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return fairgate.open(root)


@cache
def demo_champion(folder: Path, *, with_county: bool) -> ModelVersion:
    """The demo's first model, or the same with `county` among its features."""
    config = yaml.safe_load(CONFIG)
    if with_county:
        config["features"]["categorical"].append("county")
    programme = programme_at(folder / ("county" if with_county else "demo"), config)
    programme.ingest({str(year): simulate(year, 20_000) for year in range(2020, 2024)})
    programme.approve(programme.retrain().version, reason="For the benchmark.")
    return ModelVersion.serving(Workspace(programme.root).snapshot())


@dataclass
class Scored:
    """The rows that a version could score, typed as `score` reads them, with their flags."""

    rows: pd.DataFrame
    flags: pd.Series

    @classmethod
    def of(cls, version: ModelVersion, cases: pd.DataFrame) -> "Scored":
        config = version.config_in_service
        request = CaseColumns.of(config, version.bundle.manifest.recipe.features).request
        table = read_frame(cases, request, config.data)
        table = replace(table, frame=with_ids(table.frame, config.data.id))
        scores = score_table(version.bundle, table, config.serves)
        valid = scores.problem.isna()
        return cls(table.frame[valid], scores.flag[valid])

    def causes(self, checker: Checker, chosen: np.ndarray) -> list[str]:
        checked = checker.check(checker.count(self.rows.iloc[chosen], self.flags.iloc[chosen]))
        return [f"{cause.subject}: {cause.kind}" for cause in checked.causes]


def unchanged(folder: Path) -> None:
    """Files drawn at random from one simulated population, or from one of its states or counties."""
    version = demo_champion(folder, with_county=True)
    checker, population = (
        Checker.of(version, "cases.csv"),
        Scored.of(version, simulate(2024, POPULATION, seed=1)),
    )
    generator = np.random.default_rng(0)

    def with_small_reference() -> Checker:
        chosen = generator.integers(0, POPULATION, 1_000)
        rows = population.rows.iloc[chosen].reset_index(drop=True)
        described = CaseValues.of(rows, checker.manifest.recipe, version.bundle, {})
        reference = profile(rows, described, np.ones(len(rows)), places=checker.places, are_audits=True)
        return replace(checker, reference=reference)

    def held(checkers: list[Checker], column: str | None, size: int) -> int:
        groups = [*population.rows.groupby(column).indices.values()] if column else [np.arange(POPULATION)]
        files = (generator.choice(groups[trial % len(groups)], size) for trial in range(TRIALS))
        return sum(
            bool(population.causes(checkers[generator.integers(len(checkers))], each)) for each in files
        )

    kinds = {
        "The whole caseload": ([checker], None),
        "One state": ([checker], "state"),
        "One county": ([checker], "county"),
        "One state, against a reference of 1,000": ([with_small_reference() for _ in range(20)], "state"),
    }
    print_table(
        [f"Held, of {TRIALS} files", *(f"{size:,} rows" for size in SIZES)],
        ([name, *(held(*kind, size) for size in SIZES)] for name, kind in kinds.items()),
    )


def broken(folder: Path) -> None:
    """Files that go through `score` itself."""
    money = ["base_period_wage", "high_quarter_wage", "weekly_benefit"]

    def blank(column: str):
        return lambda cases: cases.assign(**{column: cases[column].where(cases.index % 50 == 0)})

    faults = {
        "Nothing": lambda cases: cases,
        "`job_contacts` all 0": lambda cases: cases.assign(job_contacts=0),
        "The weekly benefit in cents": lambda cases: cases.assign(weekly_benefit=cases.weekly_benefit * 100),
        "Every amount in cents": lambda cases: cases.assign(**{name: cases[name] * 100 for name in money}),
        "`job_contacts` 98% blank": blank("job_contacts"),
        "`separation` 98% blank": blank("separation"),
        "The period 98% blank": blank("key_week"),
        "County codes without their zeros": lambda cases: cases.assign(county=cases.county.astype(int)),
        "The two wages swapped": lambda cases: cases.rename(
            columns=dict(zip(money[:2], money[1::-1], strict=True))
        ),
        "`job_contacts` 0 in one state": lambda cases: cases.assign(
            job_contacts=cases.job_contacts.mask(cases.state == "OH", 0)
        ),
        "Every row twice": lambda cases: pd.concat([cases, cases]),
        "Ids 98% blank": blank("case_id"),
    }

    def outcome(fault: str, size: int) -> str:
        workspace = demo_champion(folder, with_county="County" in fault).snapshot.workspace
        faults[fault](simulate(2024, size, seed=2)).to_csv(folder / "cases.csv", index=False)
        try:
            score_file(workspace, str(folder / "cases.csv"), None, actor=Actor.system_user(), reasons=False)
        except HeldError as error:
            return "held: " + ", ".join(dict.fromkeys(f"`{cause.kind}`" for cause in error.causes))
        except DataError:
            return "refused for bad rows"
        return "scored"

    sizes = (30, 200, 5_000)
    print_table(
        ["Fault", *(f"{size:,} rows" for size in sizes)],
        ([fault, *(outcome(fault, size) for size in sizes)] for fault in faults),
    )


def seattle(folder: Path) -> None:
    """Each real month, against models whose reference is an earlier year. They need not pass the gate."""
    if not (DATA / "seattle").exists():
        return
    config = yaml.safe_load((ROOT / "examples" / "seattle.yaml").read_text())
    programme = programme_at(folder / "seattle", config)
    programme.ingest([DATA / "seattle" / f"stops_{year}.csv.gz" for year in range(2015, 2020)])
    rows = []
    for test_year, year in [(2018, 2019), (2019, 2020), (2018, 2020)]:
        number = programme.retrain(year=test_year).version
        version = ModelVersion(Workspace(programme.root).snapshot(), number)
        stops = pd.read_csv(DATA / "seattle" / f"stops_{year}.csv.gz", dtype=str)
        causes: dict[str, list[str]] = {}
        for month, cases in stops.groupby(pd.to_datetime(stops["Reported Date"]).dt.strftime("%Y-%m")):
            scored = Scored.of(version, cases)
            causes[month] = scored.causes(Checker.of(version, "cases.csv"), np.arange(len(scored.rows)))
            if len(cases) - len(scored.rows) > version.signed_config.data.max_quarantine * len(cases):
                causes[month].append("bad rows")
        held = {month: own for month, own in causes.items() if own}
        listed = "; ".join(f"{month} ({', '.join(own)})" for month, own in held.items())
        rows.append([year, test_year, f"{len(held)} of {len(causes)}", listed])
    print_table(["Months of", "Reference", "Held", "Causes"], rows)


def _score_timed(timing: Timing, root: Path, file: Path) -> Counter[str]:
    """CPU seconds: of the whole run, and of each step that exists for the check."""
    seconds: Counter[str] = Counter()

    def time_calls(owner: type, name: str) -> None:
        method = getattr(owner, name)

        def timed(*arguments, **options):
            started = time.thread_time()
            result = method(*arguments, **options)
            seconds["check"] += time.thread_time() - started
            return result

        setattr(owner, name, timed)

    time_calls(CaseFile, "id_faults")
    time_calls(Checker, "count")
    time_calls(Checker, "check")
    started = time.process_time()
    out = str(file.with_name("scores.parquet"))
    score_file(Workspace(root), str(file), out, actor=Actor.system_user(), reasons=False)
    seconds["all"] = time.process_time() - started
    return seconds


def cost(folder: Path) -> None:
    """Without reasons and with few features, scoring is at its quickest and the check's share at its most."""
    version = demo_champion(folder, with_county=False)
    Checker.of(version, "cases.csv")
    block = simulate(2024, 100_000, seed=3)
    rows = []
    for size in (500_000, 5_000_000):
        file = folder / f"{size}.parquet"
        with pyarrow.parquet.ParquetWriter(file, pa.Schema.from_pandas(block)) as writer:
            for number in range(size // len(block)):
                writer.write_table(pa.Table.from_pandas(block.assign(case_id=f"{number}-" + block.case_id)))
        timing = measure(_score_timed, version.snapshot.workspace.root, file)
        whole, check = timing.result["all"], timing.result["check"]
        added = f"{check / (whole - check):.1%}"
        rows.append([f"{size:,}", f"{whole:.1f} s", f"{check:.2f} s", added, f"{timing.gigabytes:.2f} GB"])
    print_table(["Rows", "CPU time", "Of which the check", "Added", "Peak memory"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (unchanged, broken, seattle, cost)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
