"""False and true alarms on simulated windows of 200 columns, beside Evidently's default tests."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from benchmarks.tables import print_table
from fairgate.config.classes import OutcomeClass
from fairgate.config.groups import Attribute
from fairgate.config.monitoring import Monitoring
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.policy import Policy
from fairgate.monitoring.disparity import measure_disparity
from fairgate.monitoring.drift import measure_drift, measure_flag_rates
from fairgate.monitoring.results import Period

REFERENCE_ROWS = 20_000
TRIALS = {500: 100, 5_000: 100, 50_000: 20}
FAULT_TRIALS, EVIDENTLY_TRIALS = 100, 1
CAPACITIES = {"over": 0.08, "under": 0.04}
GROUPS = {"sex": [0.53, 0.47], "race": [0.58, 0.19, 0.17, 0.045, 0.015], "age": [0.65, 0.15, 0.2]}
POLICY = Policy(
    classes={
        name: OutcomeClass(values=(name,), effect=effect)
        for name, effect in [("correct", None), ("over", "adverse"), ("under", "helpful")]
    },
    groups={name: Attribute(column=name, reference="0") for name in GROUPS},
)


def draw(rows: int, generator: np.random.Generator) -> Period:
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
    groups = pd.DataFrame({name: codes(np.array(shares)) for name, shares in GROUPS.items()})
    return Period(pd.DataFrame(columns), groups, np.ones(rows), scores, flags)


def _counts(period: Period) -> Evidence:
    return count_cases(
        actual=np.zeros(len(period.weights)),
        flagged=period.flags,
        groups=period.groups,
        classes=POLICY.classes,
    )


def alarms(reference: Period, window: Period) -> set[str]:
    settings = Monitoring()
    measured = measure_drift(reference, window, settings, {})
    measured += measure_flag_rates(reference, window, settings, list(POLICY.classes), CAPACITIES)
    measured += measure_disparity(
        _counts(window),
        [],
        _counts(reference),
        policy=POLICY,
        references=dict.fromkeys(GROUPS, "0"),
        settings=settings,
    )
    return {each.subject for each in measured.alarms}


def _changed(column: str, change: Callable[[pd.Series], pd.Series]) -> Callable[[Period], Period]:
    return lambda window: replace(
        window, features=window.features.assign(**{column: change(window.features[column])})
    )


def _doubled(window: Period) -> Period:
    more = (window.groups.sex == "1") & (window.scores.over < 0.16)
    return replace(window, flags=np.where(more, 1, window.flags))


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


def pairs(rows: int, trials: int, seed: int = 0) -> Iterator[tuple[Period, Period]]:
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
    if "evidently" in sys.argv:
        rows = []
        for size in TRIALS:
            snapshots = (
                evidently_preset(a.features, b.features).dict() for a, b in pairs(size, EVIDENTLY_TRIALS)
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
