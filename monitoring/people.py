"""Count people once, within a file and across the windows that are added up.

A person's rows are taken to be flagged all together or not at all. That is the worst case, so the
intervals hold however a person's flag really changes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.fairness.intervals import SQUARES
from fairgate.gate.evidence import Evidence, Table
from fairgate.monitoring.repeats import (
    ID_TRAIT,
    Counts,
    bin_of,
    bins_for,
    measure_repeats,
    most_repeats,
    traits_of,
)
from fairgate.monitoring.results import Period
from fairgate.storage.windows import Turnover

EVERYONE = ""
Times = Mapping[str, float]
"""How many times over the people are counted: for `EVERYONE`, and for each group by `_group_key`."""

_BINS_IN_A_FILE = 4096
_BINS_KEPT = 256
_LEVEL_IN_A_FILE = 0.001
_LEVEL_ACROSS = 0.01
_LEAST_FREEDOM = 30
"""Degrees of freedom that some trait other than the id needs, to show that people are different."""


@dataclass(frozen=True, repr=False)
class People:
    """The cases of one file, and the people behind them."""

    cases: Period
    once: Period
    """About one case of each person."""
    times: Times

    @property
    def turnover(self) -> Turnover:
        traits, counts = traits_of(self.once), {}
        for key, members in _members(self.once).items():
            bins = bins_for(int(members.sum()), _BINS_KEPT)
            if bins > 1:
                counts[key] = {
                    trait: np.bincount(bin_of(hashes[members], bins), minlength=bins).tolist()
                    for trait, hashes in traits.items()
                }
        return Turnover(counts=counts)


def find_people(cases: Period) -> People:
    """Rows are one person's if they share an id. Beyond that, the file's dates may show the same people."""
    once, times = _once_by_id(cases)
    once, further = _once_by_traits(once)
    return People(cases, once, {key: each * further for key, each in times.items()})


def times_across(windows: Sequence[Turnover]) -> Times:
    """How many times over these windows count their people. They are the same unless shown to differ."""
    times: dict[str, float] = {EVERYONE: len(windows)}
    if not all(EVERYONE in window.counts for window in windows):
        return times
    for key in windows[-1].counts:
        found = measure_repeats(_tables([window.counts[key] for window in windows if key in window.counts]))
        if key == EVERYONE:
            # New ids prove nothing, as some systems give the same person a new one each month.
            bins = max((each.bins for each in found if each.trait != ID_TRAIT), default=1)
            if (bins - 1) * (len(windows) - 1) < _LEAST_FREEDOM:
                return times
        shown = most_repeats(found, _LEVEL_ACROSS)
        times[key] = shown.times if shown else 1
    return {key: max(each, times[EVERYONE]) for key, each in times.items()}


def count_once(evidence: Evidence, times: Times) -> Evidence:
    """Keep every rate, and widen its interval to what that many fewer people would give."""

    def widened(table: Table) -> Table:
        factors = np.array([_times_of(table.attributes, group, times) for group in table.groups])
        audited = np.array(table.audited)
        audited[..., SQUARES] *= factors[:, None, None]
        caseload = None if table.caseload is None else (np.array(table.caseload) / factors[:, None]).tolist()
        return table.model_copy(update={"audited": audited.tolist(), "caseload": caseload})

    tables = tuple(widened(table) for table in evidence.tables)
    return evidence.model_copy(update={"everyone": widened(evidence.everyone), "tables": tables})


def _times_of(attributes: Sequence[str], group: Sequence[str], times: Times) -> float:
    """An intersection takes the larger of its two groups' figures."""
    keys = [_group_key(attribute, label) for attribute, label in zip(attributes, group, strict=True)]
    return max((times.get(key, times[EVERYONE]) for key in keys), default=times[EVERYONE])


def _group_key(attribute: str, label: str) -> str:
    return f"{attribute}: {label}"


def _members(period: Period) -> dict[str, NDArray[np.bool_]]:
    members = {EVERYONE: np.ones(len(period.weights), dtype=bool)}
    for attribute, column in period.groups.items():
        positions, labels = pd.factorize(column)
        members |= {
            _group_key(str(attribute), str(label)): positions == at for at, label in enumerate(labels)
        }
    return members


def _once_by_id(cases: Period) -> tuple[Period, Times]:
    """Draw one row for each id, with the weight of them all. A blank id is a person of its own."""
    if cases.ids is None or cases.ids.dropna().is_unique:
        return cases, {EVERYONE: 1}
    person, ids = pd.factorize(cases.ids)
    person = np.where(person < 0, len(ids) + np.arange(len(person)), person)
    times = {}
    for key, members in _members(cases).items():
        weights = cases.weights[members]
        times[key] = float((np.bincount(person[members], weights) ** 2).sum() / (weights**2).sum())
    # Drawn by weight, so that the one row stands for the person's rows without bias.
    order = np.argsort(np.random.default_rng(0).exponential(1 / cases.weights))
    rows = order[np.unique(person[order], return_index=True)[1]]
    totals = np.bincount(person, cases.weights).astype(float)
    return replace(cases.take(rows), weights=totals[person[rows]]), times


def _once_by_traits(cases: Period) -> tuple[Period, float]:
    """Compare the file's dates with each other, and thin the rows if they show the same people."""
    if cases.days is None or cases.days.nunique() < 2:
        return cases, 1
    day, days = pd.factorize(cases.days, use_na_sentinel=False)
    traits = traits_of(cases)
    found = []
    for trait, hashes in traits.items():
        # Bins that hold one person each would understate the repeats, so few values get few bins.
        bins = max(bins_for(len(pd.unique(hashes)), _BINS_IN_A_FILE), bins_for(len(day), _BINS_KEPT))
        table = np.bincount(day * bins + bin_of(hashes, bins), minlength=len(days) * bins)
        found += measure_repeats({trait: table.reshape(len(days), bins)})
    # With fewer bins than dates, the estimate is too rough to thin a file by.
    shown = most_repeats([each for each in found if each.bins >= len(days)], _LEVEL_IN_A_FILE)
    if shown is None:
        return cases, 1
    # Sorting by the trait puts a person's rows together, so that even steps take about one of each.
    order = np.lexsort((np.random.default_rng(0).random(len(day)), traits[shown.trait]))
    return cases.take(order[np.arange(0, len(day) - 0.5, shown.times).astype(int)]), shown.times


def _tables(windows: Sequence[Mapping[str, Sequence[int]]]) -> dict[str, Counts]:
    """For each trait that all the windows have: people by window and bin, in the coarsest window's bins."""
    tables = {}
    for trait in windows[-1]:
        if all(trait in window for window in windows):
            bins = min(len(window[trait]) for window in windows)
            tables[trait] = np.array(
                [np.reshape(window[trait], (-1, bins)).sum(axis=0) for window in windows]
            )
    return tables
