"""Count people once, within a file and across the windows that are added up.

A person's rows are taken to be flagged all together or not at all. That is the worst case, so the
intervals hold however a person's flag really changes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgate.fairness.intervals import SQUARES
from fairgate.gate.evidence import Evidence, Table
from fairgate.intake.codes import to_arrow
from fairgate.intake.read import ID, PERIOD
from fairgate.monitoring.repeats import (
    ID_TRAIT,
    Counts,
    Hashes,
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
        counts: dict[str, dict[str, list[int]]] = {}
        groups = _members(self.once)
        for trait, hashes_of in traits_of(self.once).items():
            hashes = hashes_of()
            for key, mark in groups.items():
                members = mark()
                bins = bins_for(int(np.count_nonzero(members)), _BINS_KEPT)
                if bins > 1:
                    own = np.bincount(bin_of(hashes[members], bins), minlength=bins)
                    counts.setdefault(key, {})[trait] = own.tolist()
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


def _members(period: Period) -> dict[str, Callable[[], NDArray[np.bool_]]]:
    """For everyone and for each group, a function that marks its cases. Many such marks would fill memory."""
    members: dict[str, Callable[[], NDArray[np.bool_]]] = {
        EVERYONE: lambda: np.ones(len(period.weights), bool)
    }
    for attribute, column in period.groups.items():
        positions, labels = pd.factorize(column)
        positions = positions.astype(np.int16)
        for at, label in enumerate(labels):
            members[_group_key(str(attribute), str(label))] = partial(np.equal, positions, at)
    return members


def _first_rows(ids: pd.Series) -> NDArray[np.intp]:
    """For each row, the first that has its id. Sorting takes far less memory than a table of hashes."""
    rows = np.arange(len(ids))
    ranks = pc.rank(to_arrow(ids), tiebreaker="dense").to_numpy().view(np.int64)
    first_of_rank = np.full(len(ids) + 1, len(ids))
    np.minimum.at(first_of_rank, ranks, rows)
    return np.where(ids.isna(), rows, first_of_rank[ranks])


def _number_people(ids: pd.Series) -> NDArray[np.intp] | None:
    """Number the ids as they first appear, and then each blank one. None if no id is repeated."""
    first_rows, blank = _first_rows(ids), ids.isna().to_numpy()
    is_first = first_rows == np.arange(len(ids))
    if is_first.all():
        return None
    numbers = np.cumsum(is_first & ~blank) - 1
    person: NDArray[np.intp] = numbers[first_rows]
    person[blank] = numbers[-1] + 1 + np.flatnonzero(blank)
    return person


def _once_by_id(cases: Period) -> tuple[Period, Times]:
    """Draw one row for each id, with the weight of them all. A blank id is a person of its own."""
    person = _number_people(cases.keys[ID]) if ID in cases.keys else None
    if person is None:
        return cases, {EVERYONE: 1}
    times = {}
    for key, mark in _members(cases).items():
        members = mark()
        weights = cases.weights[members]
        times[key] = float((np.bincount(person[members], weights) ** 2).sum() / (weights**2).sum())
    # Drawn by weight, so that the one row stands for the person's rows without bias.
    order = np.argsort(np.random.default_rng(0).exponential(1 / cases.weights))
    rows = order[np.unique(person[order], return_index=True)[1]]
    totals = np.bincount(person, cases.weights).astype(float)
    return replace(cases.take(rows), weights=totals[person[rows]]), times


def _once_by_traits(cases: Period) -> tuple[Period, float]:
    """Compare the file's dates with each other, and thin the rows if they show the same people."""
    if PERIOD not in cases.keys or cases.keys[PERIOD].nunique() < 2:
        return cases, 1
    day, days = pd.factorize(cases.keys[PERIOD], use_na_sentinel=False)
    traits = traits_of(cases)
    found = []
    for trait, hashes_of in traits.items():
        hashes = hashes_of()
        # Bins that hold one person each would understate the repeats, so few values get few bins.
        bins = max(bins_for(_count_distinct(hashes), _BINS_IN_A_FILE), bins_for(len(day), _BINS_KEPT))
        table = np.bincount(day * bins + bin_of(hashes, bins), minlength=len(days) * bins)
        found += measure_repeats({trait: table.reshape(len(days), bins)})
    # With fewer bins than dates, the estimate is too rough to thin a file by.
    shown = most_repeats([each for each in found if each.bins >= len(days)], _LEVEL_IN_A_FILE)
    if shown is None:
        return cases, 1
    # Sorting by the trait puts a person's rows together, so that even steps take about one of each.
    order = np.lexsort((np.random.default_rng(0).random(len(day)), traits[shown.trait]()))
    return cases.take(order[np.arange(0, len(day) - 0.5, shown.times).astype(int)]), shown.times


def _count_distinct(hashes: Hashes) -> int:
    ordered = np.sort(hashes)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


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
