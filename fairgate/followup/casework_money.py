"""Add up the money that investigators found, and hide the sums that would give a few people's away."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from fairgate.gate.follow_up import OUTCOME
from fairgate.reports.hiding import MIN_COUNT, Mask, ShownSums, hide_small
from fairgate.scoring.flags import AMOUNT, KEY, RESTS


@dataclass(frozen=True, repr=False)
class Line:
    """One line of a table: the flags of one class, or those of them in one month or one group."""

    flag: str
    rows: pd.DataFrame
    """Indexed by position among all the flags that were sent."""
    month: date | None = None
    attribute: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Sums:
    """A sum is None if it is hidden, or if no amounts were given."""

    total: float | None
    by_line: list[float | None]


def sum_money(sent: pd.DataFrame, lines: Sequence[Line], classes: Collection[str]) -> Sums:
    """Sum the amounts of the errors of these classes, whatever their cases were flagged for."""
    sent = sent.reset_index(drop=True)
    paid = sent[sent[OUTCOME].isin(classes) & (sent[AMOUNT].abs() > 0)]
    people = paid[RESTS].fillna("\t" + paid[KEY])
    # A person counts once, however many of their cases are in a sum.
    weights = 1 / people.map(people.value_counts()).to_numpy(float)
    members = np.array([paid.index.isin(line.rows.index) for line in lines]).reshape(len(lines), len(paid))
    hidden = _hidden_lines(lines, (members * weights) @ members.T)
    amounts = paid[AMOUNT].abs().to_numpy(float)
    by_line = [
        None if hide else float(amounts[own].sum()) if own.any() else _zero_if_known(line.rows, classes)
        for line, own, hide in zip(lines, members, hidden, strict=True)
    ]
    if paid.empty:
        return Sums(_zero_if_known(sent, classes), by_line)
    return Sums(float(amounts.sum()) if people.nunique() >= MIN_COUNT else None, by_line)


def _hidden_lines(lines: Sequence[Line], overlaps: np.ndarray) -> Mask:
    """Say which lines to hide. Where a class's total is hidden, so is every part of it."""
    totals: list[int] = []
    tables: dict[tuple[str, str | None], list[int]] = {}
    for place, line in enumerate(lines):
        if overlaps[place, place]:
            is_part = line.month or line.attribute
            (tables.setdefault((line.flag, line.attribute), []) if is_part else totals).append(place)
    shown, hidden = ShownSums(overlaps[None]), np.zeros(len(lines), dtype=bool)
    hidden[totals] = hide_small(np.diag(overlaps)[totals, None].round(6))
    hidden_flags = {lines[place].flag for place in totals if hidden[place]}
    # The months do not overlap, so the rule hides no more of them than it must if it meets them first.
    for (flag, attribute), rows in tables.items():
        if attribute is None:
            hidden[rows] = shown.hide(rows, flag in hidden_flags)
    hidden[totals] = shown.hide(totals, hidden[totals])
    for (flag, attribute), rows in tables.items():
        if attribute is not None:
            hidden[rows] = shown.hide(rows, flag in hidden_flags)
    return hidden


def _zero_if_known(rows: pd.DataFrame, classes: Collection[str]) -> float | None:
    """Tell flags in which nothing was found from those whose amounts were not given."""
    errors = rows[rows[OUTCOME].isin(classes)]
    results = errors if len(errors) else rows[rows[OUTCOME].notna()]
    return 0.0 if results[AMOUNT].count() else None
