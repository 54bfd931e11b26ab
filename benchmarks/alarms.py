"""False and true alarms on simulated windows of 200 columns.

With `returning`, over simulated years of a caseload whose people return. With `evidently`, by Evidently's
default tests.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import numpy as np
import pandas as pd

from benchmarks import caseloads
from benchmarks.caseloads import CAPACITIES, CASELOADS, GROUPS, Caseload, Excess
from benchmarks.tables import print_table
from fairgate.config.classes import OutcomeClass
from fairgate.config.groups import Attribute
from fairgate.config.service import Monitoring
from fairgate.gate.evidence import count_cases
from fairgate.gate.policy import Policy
from fairgate.intake.read import ID, PERIOD, PERSON, YEAR
from fairgate.monitoring.disparity import DisparityTest, count_groups
from fairgate.monitoring.months import CountedFile, FileResults, Monitor, Month
from fairgate.monitoring.results import Results
from fairgate.scoring.histograms import person_hashes
from fairgate.scoring.reference import CaseValues, profile

REFERENCE_ROWS = 20_000
TRIALS = {500: 40, 5_000: 40, 50_000: 10}
FAULT_TRIALS, EVIDENTLY_TRIALS = 40, 1
YEARS, FAULTY_YEARS = 50, 40
POLICY = Policy(
    classes={
        name: OutcomeClass(values=(name,), effect=effect)
        for name, effect in [("correct", None), ("over", "adverse"), ("under", "helpful")]
    },
    groups={name: Attribute(column=name, reference="0") for name in GROUPS},
)


def draw(rows: int, generator: np.random.Generator) -> pd.DataFrame:
    """Normal, skewed and count columns, some with blanks; categories of 2 to 300 levels."""

    def codes(shares: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(
            generator.choice(len(shares), rows, p=shares / shares.sum()), [str(n) for n in range(len(shares))]
        )

    columns: dict[str, object] = {}
    for at in range(120):
        normal = generator.normal(size=rows)
        values = [normal, np.exp(7 + 0.6 * normal).round(2), (4 + 2 * normal).round()][at % 3]
        columns[f"n{at}"] = np.where(generator.random(rows) < 0.1 * (at % 5 == 4), np.nan, values)
    columns |= {f"c{at}": codes(1 / np.arange(1, [2, 5, 12, 50, 300][at % 5] + 1)) for at in range(80)}
    scores = pd.DataFrame({name: generator.random(rows) for name in CAPACITIES})
    flags = np.select([scores.over < 0.08, scores.under < 0.04 / 0.92], [1, 2], 0)
    groups = {name: codes(np.array(shares)) for name, shares in GROUPS.items()}
    return pd.DataFrame(columns | groups | dict(scores) | {"flag": flags})


def described(cases: pd.DataFrame) -> tuple[pd.DataFrame, CaseValues]:
    """Simulated cases as the product has them once a file is read and scored."""
    cases = cases.reset_index(drop=True)
    rows = pd.DataFrame({PERIOD: pd.to_datetime(cases.get("day", pd.Series(pd.NaT, cases.index)))})
    rows[YEAR] = rows[PERIOD].dt.year
    for name, own in {"id": ID, "person": PERSON, "office": "office"}.items():
        if name in cases:
            rows[own] = cases[name].astype("str")
    features = cases.drop(columns=[*GROUPS, *CAPACITIES, "flag", "day", "id", "person"], errors="ignore")
    flags = pd.Series(pd.Categorical.from_codes(cases.flag - 1, list(CAPACITIES)))
    return rows, CaseValues(features, cases[list(CAPACITIES)], flags, cases[list(GROUPS)])


def monitor_with(reference: pd.DataFrame, importances: dict[str, float] | None = None) -> Monitor:
    accepted = count_cases(
        actual=np.zeros(len(reference)),
        flagged=reference.flag,
        groups=reference[list(GROUPS)],
        classes=POLICY.classes,
    )
    known = profile(*described(reference), np.ones(len(reference)), places=["office"], are_audits=True)
    disparity = DisparityTest(accepted, POLICY, dict.fromkeys(GROUPS, "0"), list(CAPACITIES))
    return Monitor(known, Monitoring(), importances or {}, CAPACITIES, disparity)


def counted(monitor: Monitor, cases: pd.DataFrame) -> CountedFile:
    (rows, own), weights, layout = described(cases), np.ones(len(cases)), monitor.reference.layout
    return CountedFile(
        sha256=str(pd.util.hash_pandas_object(cases).sum()),
        counts=layout.count(rows, own.columns, weights, layout.places_of(rows, ["office"])),
        groups=count_groups(own.groups, own.flags, weights, person_hashes(rows)),
    )


def monitor_files(monitor: Monitor, files: Iterable[pd.DataFrame]) -> Iterator[FileResults]:
    """Measure each file in turn, with the others of its month and the months before."""
    months: dict[str, Month] = {}
    for cases in files:
        file = counted(monitor, cases)
        period = span.period if (span := file.counts.scope.span) else file.sha256
        earlier = [month for name, month in sorted(months.items()) if span and name < period]
        found = monitor.measure(file, months.get(period, Month()), earlier)
        months[period] = found.month
        yield found


def alarms(reference: pd.DataFrame, window: pd.DataFrame) -> set[str]:
    (found,) = monitor_files(monitor_with(reference), [window])
    return {each.subject for each in found.file.results.alarms}


def monitor_year(
    caseload: Caseload,
    generator: np.random.Generator,
    excess: Excess | None = None,
    *,
    reference_rows: int = REFERENCE_ROWS,
) -> Iterator[Results]:
    """Measure twelve months in turn, against a new reference of other people."""
    monitor = monitor_with(caseloads.as_cases(caseloads.draw_people(reference_rows, generator)))
    return (
        each.file.results for each in monitor_files(monitor, caseloads.months(caseload, generator, excess))
    )


def false_alarms(caseload: Caseload) -> list[str]:
    """Of years with a fair model: those with a disparity alarm, and those with an alarm of any kind."""
    years = []
    for run in range(YEARS):
        generator = np.random.default_rng([CASELOADS.index(caseload), run])
        years.append({each.kind for month in monitor_year(caseload, generator) for each in month.alarms})
    disparity = sum("disparity" in kinds for kinds in years)
    return [f"{disparity} of {YEARS}", f"{sum(map(bool, years))} of {YEARS}"]


def years_named(caseload: Caseload, excess: Excess, reference_rows: int = REFERENCE_ROWS) -> str:
    subject, named = f"{excess.attribute}: {excess.group} (over)", 0
    for run in range(FAULTY_YEARS):
        generator = np.random.default_rng([CASELOADS.index(caseload), run, 1])
        year = monitor_year(caseload, generator, excess, reference_rows=reference_rows)
        named += any(each.subject == subject for month in year for each in month.alarms)
    return f"{named} of {FAULTY_YEARS}"


def returning() -> None:
    doubled = Excess("sex", 1, 2)
    print_table(
        [
            "2,000 people a month",
            "A false disparity alert",
            "A false alert of any kind",
            "A doubled rate is named",
        ],
        ([each.name, *false_alarms(each), years_named(each, doubled)] for each in CASELOADS),
    )
    print_table(
        ["A doubled rate that is harder to find", "Named"],
        [
            ["The same people, against a reference of 4,000", years_named(caseloads.SAME, doubled, 4000)],
            ["A group of 4.5%, different people", years_named(caseloads.DIFFERENT, Excess("race", 3, 2))],
            ["A group of 4.5%, the same people", years_named(caseloads.SAME, Excess("race", 3, 2))],
        ],
    )


def _changed(column: str, change: Callable[[pd.Series], pd.Series]) -> Callable[[pd.DataFrame], pd.DataFrame]:
    return lambda window: window.assign(**{column: change(window[column])})


def _doubled(window: pd.DataFrame) -> pd.DataFrame:
    return window.assign(flag=window.flag.mask((window.sex == "1") & (window["over"] < 0.16), 1))


FAULTS = {
    "A mean shift of 0.3 standard deviations": ("n0", _changed("n0", lambda values: values + 0.3)),
    "A column gone blank": ("n3", _changed("n3", lambda values: values * np.nan)),
    "Dollars turned to cents": ("n1", _changed("n1", lambda values: values * 100)),
    "A new code in 10% of rows": (
        "c3",
        _changed("c3", lambda codes: codes.cat.add_categories("new").mask(codes.index % 10 == 0, "new")),
    ),
    "One large group's flag rate doubled": ("sex: 1 (over)", _doubled),
}


def pairs(rows: int, trials: int, seed: int = 0) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """A new reference for each window, so that its own sampling error counts too."""
    generator = np.random.default_rng([seed, rows])
    return ((draw(REFERENCE_ROWS, generator), draw(rows, generator)) for _ in range(trials))


def evidently_preset(reference: pd.DataFrame, window: pd.DataFrame) -> object:
    from evidently import DataDefinition, Dataset, Report
    from evidently.presets import DataDriftPreset

    categories = list(reference.select_dtypes("category"))
    definition = DataDefinition(
        numerical_columns=list(reference.select_dtypes("number")), categorical_columns=categories
    )
    current, earlier = (
        Dataset.from_pandas(each.astype(dict.fromkeys(categories, object)), definition)
        for each in (window, reference)
    )
    return Report([DataDriftPreset()]).run(current, earlier)


def main() -> None:
    if "returning" in sys.argv:
        returning()
        return
    if "evidently" in sys.argv:
        rows = []
        for size in TRIALS:
            snapshots = (
                evidently_preset(described(a)[1].features, described(b)[1].features).dict()
                for a, b in pairs(size, EVIDENTLY_TRIALS)
            )
            rows.append(
                [f"{size:,}", ", ".join(f"{each['metrics'][0]['value']['count']:.0f}" for each in snapshots)]
            )
        print_table(["Rows", "Columns that Evidently's defaults call drifted, in the first window"], rows)
        return
    print_table(
        ["Rows", "Unchanged windows with any alert"],
        (
            [f"{size:,}", f"{sum(bool(alarms(*pair)) for pair in pairs(size, trials))} of {trials}"]
            for size, trials in TRIALS.items()
        ),
    )
    # The faults are in different columns, so one window can hold them all.
    named = [
        alarms(reference, reduce(lambda window, fault: fault[1](window), FAULTS.values(), clean))
        for reference, clean in pairs(5_000, FAULT_TRIALS, 1)
    ]
    print_table(
        ["Planted fault, 5,000 rows", "Windows that alert and name it"],
        (
            [name, f"{sum(subject in each for each in named)} of {FAULT_TRIALS}"]
            for name, (subject, _) in FAULTS.items()
        ),
    )


if __name__ == "__main__":
    main()
