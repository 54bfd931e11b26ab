"""Simulated years of twelve offices with their own files: false alerts, holds, and faults that are named.

python -m benchmarks.offices [YEARS [FIRST YEAR]]

Every file goes through the product's own counting, check and monitoring, without the pages or the store.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import fairgate
from benchmarks.tables import print_table
from fairgate.config import Config
from fairgate.gate.evidence import count_cases
from fairgate.intake.columns import case_request, group_kinds
from fairgate.intake.people import with_people
from fairgate.intake.prepare import with_ids
from fairgate.intake.read import PERSON, read_frame
from fairgate.monitoring.disparity import DisparityTest, count_groups
from fairgate.monitoring.months import CountedFile, Monitor, Month
from fairgate.ops.simulate import CONFIG
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.check import Checker
from fairgate.scoring.histograms import person_hashes
from fairgate.scoring.reference import CaseValues, profile
from fairgate.storage.workspace import Workspace

OFFICES = [f"Office-{letter}" for letter in "ABCDEFGHIJKL"]
HOUSEHOLDS, AUDITS, LATE = 1500, 6000, 0.08
FAULTY = "Office-F"
FAULTY_YEARS = 30


def with_offices(cases: pd.DataFrame) -> pd.DataFrame:
    """Give each household a lasting office. Offices differ in size, wages, race and reasons for leaving."""
    traits = cases[["base_period_wage", "age", "occupation"]]
    chance = pd.util.hash_pandas_object(traits, index=False).to_numpy() / 2**64
    lean = (
        np.log(cases.base_period_wage)
        - 10.3
        + 0.9 * (cases.separation == "Quit")
        - 0.7 * (cases.race != "White")
    )
    edges = [-1.55, -1.15, -0.85, -0.6, -0.35, -0.1, 0.15, 0.4, 0.7, 1.0, 1.4]
    return cases.assign(office=np.take(OFFICES, np.searchsorted(edges, lean + 2 * chance - 1)))


def champion(folder: Path) -> ModelVersion:
    """The demo's first model, with the office as a feature."""
    config = yaml.safe_load(CONFIG)
    config["data"]["person"] = "household_id"
    config["features"]["categorical"].append("office")
    config["scoring"] = {"split_by": ["office"]}
    config["training"] = {"earlier_years": 0, "iterations": 100}
    (folder / "fairgate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    programme = fairgate.open(folder)
    years = {str(year): with_offices(fairgate.simulate_audits(year, 20_000)) for year in (2022, 2023)}
    programme.ingest({year: own.assign(household_id=own.case_id) for year, own in years.items()})
    number = programme.retrain().version
    return ModelVersion(Workspace(folder).snapshot(), number)


def typed(cases: pd.DataFrame, config: Config) -> pd.DataFrame:
    extra = group_kinds(config.groups) | {"household_id": "id"}
    frame = read_frame(cases, case_request(config.data, {}, config.features, extra=extra), config.data).frame
    return with_people(with_ids(frame, config.data.id), config.person)


@dataclass
class Outcome:
    """What became of one file."""

    office: str
    causes: set[str]
    alarms: set[tuple[str, str, str]]
    """Each one's kind, subject and place."""


class Year:
    """A new reference of other people, and a new set of households."""

    def __init__(self, version: ModelVersion, seed: int, *, named: bool = True) -> None:
        self.config, self.bundle, self.seed, self.named = version.signed_config, version.bundle, seed, named
        manifest, config = self.bundle.manifest, self.config
        # The audits are drawn as the households are, so that they have the same mix of states.
        audits = fairgate.simulate_claims(2023, 6, AUDITS, seed=10**6 + seed).drop_duplicates("household_id")
        rows = typed(with_offices(audits), config)
        described = CaseValues.of(rows, manifest.recipe, self.bundle, config.groups)
        reference = profile(rows, described, np.ones(len(rows)), places=["office"], are_audits=True)
        accepted = count_cases(
            actual=np.zeros(len(rows)),
            flagged=described.flags.cat.codes + 1,
            groups=described.groups,
            classes=config.classes,
        )
        disparity = DisparityTest(
            accepted, version.policy, version.recorded.references, list(manifest.capacities)
        )
        self.checker = Checker(manifest, reference, ["overpayment"], ["office"])
        self.monitor = Monitor(
            reference, config.monitoring, manifest.importances, manifest.capacities, disparity
        )

    def outcomes(
        self,
        spoil: Callable[[pd.DataFrame], pd.DataFrame] = lambda cases: cases,
        doubled: Callable[[pd.DataFrame], pd.Series] | None = None,
    ) -> Iterator[Outcome]:
        """Take each file in the order of its arrival. A late one comes among the next month's."""
        generator = np.random.default_rng(self.seed)
        months, pools, waiting = [Month() for _ in range(12)], [[] for _ in range(12)], []
        for number in range(13):
            files = self._files(number, spoil, doubled) if number < 12 else []
            late = generator.random(len(files)) < LATE
            arriving = waiting + [each for each, is_late in zip(files, late, strict=True) if not is_late]
            waiting = [each for each, is_late in zip(files, late, strict=True) if is_late]
            for at in generator.permutation(len(arriving)):
                month, office, file = arriving[at]
                checked = self.checker.check(file.counts, pools[month])
                pools[month].append(file.counts)
                found = self.monitor.measure(
                    file, months[month], [each for each in months[:month] if each.files]
                )
                months[month] = found.month
                alarms = {(*one.topic, each.place) for each in found.all for one in each.results.alarms}
                yield Outcome(office, {cause.subject for cause in checked.causes}, alarms)

    def _files(self, month, spoil, doubled):
        claims = with_offices(fairgate.simulate_claims(2024, month + 1, HOUSEHOLDS, seed=self.seed))
        rows = typed(spoil(claims), self.config)
        rows = rows if self.named else rows.drop(columns=PERSON)
        described = CaseValues.of(rows, self.bundle.manifest.recipe, self.bundle, self.config.groups)
        if doubled:
            described = replace(described, flags=_doubled(described, doubled(claims)))
        columns, layout, files = described.columns, self.monitor.reference.layout, []
        for office, own in rows.groupby("office", observed=True).indices.items():
            cases, weights = rows.take(own), np.ones(len(own))
            values = {name: column.take(own) for name, column in columns.items()}
            counts = layout.count(cases, values, weights, layout.places_of(cases))
            groups = count_groups(
                described.groups.take(own), described.flags.take(own), weights, person_hashes(cases)
            )
            files.append(
                (month, office, CountedFile(sha256=f"{month} {office}", counts=counts, groups=groups))
            )
        return files


def _doubled(described: CaseValues, among: pd.Series) -> pd.Series:
    """Flag twice as many of these cases for overpayment, going on down the ranking."""
    flagged = (described.flags == "overpayment") & among
    more = described.scores.overpayment[among & ~flagged].nlargest(flagged.sum()).index
    return described.flags.mask(described.flags.index.isin(more), "overpayment")


def fair_years(version: ModelVersion, seeds: range, *, named: bool) -> list[str]:
    alerted = held = files = 0
    for seed in seeds:
        outcomes = list(Year(version, seed, named=named).outcomes())
        alarms = {alarm for each in outcomes for alarm in each.alarms}
        if alarms:
            print(f"Year {seed}: {sorted(alarms)}", file=sys.stderr)
        alerted, files = alerted + bool(alarms), files + len(outcomes)
        held += sum(bool(each.causes) for each in outcomes)
    return [f"{alerted} of {len(seeds)}", f"{held} of {files:,}"]


def _in_one_office(column: str, change: Callable[[pd.Series], object]):
    return lambda cases: cases.assign(
        **{column: cases[column].mask(cases.office == FAULTY, change(cases[column]))}
    )


def _alarm(kind: str, subject: str, place: str | None = None) -> Callable[[Outcome], bool]:
    return lambda each: any(own[:2] == (kind, subject) and place in (None, own[2]) for own in each.alarms)


FAULTS = {
    "Women are flagged twice as often": (
        {"doubled": lambda cases: cases.sex == "F"},
        _alarm("disparity", "sex: women (overpayment)"),
        144,
    ),
    "Everyone is flagged twice as often": (
        {"doubled": lambda cases: cases.sex.notna()},
        _alarm("flag_rate", "overpayment"),
        24,
    ),
    "One office's `job_contacts` are all 0: held": (
        {"spoil": _in_one_office("job_contacts", lambda column: 0)},
        lambda each: each.office == FAULTY and "job_contacts" in each.causes,
        24,
    ),
    "The same: an alert names the office": (
        {"spoil": _in_one_office("job_contacts", lambda column: 0)},
        _alarm("drift", "job_contacts", f"office {FAULTY}"),
        24,
    ),
    "A third of one office's wages are blank": (
        {"spoil": _in_one_office("base_period_wage", lambda column: column.mask(column % 3 == 0))},
        _alarm("missing", "base_period_wage", f"office {FAULTY}"),
        24,
    ),
}


def years_named(version: ModelVersion, fault: str) -> str:
    """A fault that lasts must be named within so many files."""
    changes, is_named, files = FAULTS[fault]
    named = 0
    for seed in range(1000, 1000 + FAULTY_YEARS):
        outcomes = Year(version, seed).outcomes(**changes)
        named += any(is_named(each) for _, each in zip(range(files), outcomes, strict=False))
    return f"{named} of {FAULTY_YEARS}"


def main(years: int = 100, first: int = 0) -> None:
    with tempfile.TemporaryDirectory() as folder:
        version = champion(Path(folder))
        kinds = {"Households are named": (years, True), "No person is named": (years // 4, False)}
        print_table(
            ["Fair, unchanging years", "Years with any alert", "Files held"],
            (
                [name, *fair_years(version, range(first, first + count), named=named)]
                for name, (count, named) in kinds.items()
            ),
        )
        print_table(
            ["Fault", "Within", "Named"],
            (
                [name, "a year" if files == 144 else "two months", years_named(version, name)]
                for name, (*_, files) in FAULTS.items()
            ),
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
