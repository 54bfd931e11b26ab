"""Add the results of cases that were chosen by their flag to a model's count tables.

Tables of cases here have a column for each attribute, beside those named below. Flags and outcomes are the
names of classes, and the class without error stands for no flag.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairgate.config.codes import code_key
from fairgate.core.records import Record
from fairgate.fairness.rates import Pooling
from fairgate.gate.evidence import Evidence, Table

FLAG = "@flag"
OUTCOME = "@outcome"
"""Blank where there is no result."""
WEIGHT = "@weight"
"""One over the chance of being chosen, or any one multiple of that. 1 if there is no such column."""
CASES = "@cases"
"""How many cases a row counts for as evidence. 1 if there is no such column."""
SQUARES = "@squares"
"""Of a caseload with weights: the sum of the squares of the weights that make up a row's CASES."""


class Cell(Record):
    groups: tuple[str, ...]
    flag: str
    weight: float
    cases: int | float
    """Fractions come from a caseload with weights."""
    squares: float | None = None
    """Their SQUARES."""


class CellCounts(Record):
    """Cases counted by their group in every attribute, their flag and their weight. It names nobody."""

    attributes: tuple[str, ...]
    cells: tuple[Cell, ...]
    repeats: Annotated[float, Field(exclude_if=lambda value: value == 1)] = 1
    """How many of the cases each person is assumed to have, where the people are not known."""

    @classmethod
    def of(cls, cases: pd.DataFrame, attributes: Sequence[str], *, repeats: float = 1) -> "CellCounts":
        by_cell = _completed(cases).groupby([*attributes, FLAG, WEIGHT], observed=True)
        counts = by_cell[CASES].sum().reset_index()
        counts[SQUARES] = by_cell[SQUARES].sum().to_numpy() if SQUARES in cases else None
        cells = [
            Cell(groups=tuple(groups), flag=flag, weight=weight, cases=count, squares=squares)
            for *groups, flag, weight, count, squares in counts.itertuples(index=False)
            if count
        ]
        return cls(attributes=tuple(attributes), cells=tuple(cells), repeats=repeats)

    @property
    def cases(self) -> float:
        return sum(cell.cases for cell in self.cells)

    def to_frame(self) -> pd.DataFrame:
        rows = [(*cell.groups, cell.flag, cell.weight, cell.cases) for cell in self.cells]
        frame = pd.DataFrame(rows, columns=[*self.attributes, FLAG, WEIGHT, CASES])
        if any(cell.squares for cell in self.cells):
            frame[SQUARES] = [cell.squares for cell in self.cells]
        return frame

    def with_results(self, returned: pd.DataFrame) -> pd.DataFrame:
        """The `returned` cases, which are among these, and a row without an outcome for all the others."""
        returned = _completed(returned)[[*self.attributes, FLAG, WEIGHT, CASES, OUTCOME]]
        taken = returned.drop(columns=OUTCOME).assign(**{CASES: -returned[CASES]})
        left = CellCounts.of(pd.concat([self.to_frame(), taken]), self.attributes)
        return pd.concat([returned, left.to_frame()] if left.cells else [returned], ignore_index=True)


def with_follow_up(
    evidence: Evidence,
    *,
    followed: pd.DataFrame,
    caseload: pd.DataFrame,
    blind: bool = True,
    repeats: float = 1,
) -> Evidence:
    """Add cases whose chance of being looked at is known, and the caseload that they were chosen from.

    The caseload takes the place of any that the evidence had. Results that are not `blind` come from people
    who knew of the flag, and are not pooled with the random audits of flagged cases. Each person is assumed
    to have `repeats` cases in the caseload, all with the same flag and outcome.
    """
    followed, caseload = (_as_spelled(_completed(cases), evidence) for cases in (followed, caseload))
    everyone, *tables = (
        _extended(table, evidence.classes, followed, caseload, repeats)
        for table in (evidence.everyone, *evidence.tables)
    )
    changes = {
        "everyone": everyone,
        "tables": tuple(tables),
        "blind": blind,
        "pooling": "outcomes",
        "overlap": 0,
    }
    return evidence.model_copy(update=changes)


def with_caseload(evidence: Evidence, caseload: pd.DataFrame, *, repeats: float = 1) -> Evidence:
    """Add unaudited cases of the audits' own period."""
    extended = with_follow_up(
        evidence, followed=caseload[:0].assign(**{OUTCOME: None}), caseload=caseload, repeats=repeats
    )
    everyone, *tables = (
        table.model_copy(update={"followed": None}) for table in (extended.everyone, *extended.tables)
    )
    return extended.model_copy(update={"everyone": everyone, "tables": tuple(tables), "pooling": "all"})


def with_samples(
    evidence: Evidence,
    *,
    followed: Sequence[pd.DataFrame],
    caseloads: Sequence[CellCounts],
    pooling: Pooling = "all",
) -> Evidence:
    """Add blind follow-up samples of one period, and the caseloads that they were drawn from.

    Caseloads may hold the same people, so together they count for no more cases than the largest. The
    caseload on which the model was cut is left out, as no sample was drawn from it. Only stored judgements
    with the pooling "outcomes" included it.
    """
    keeps_own = pooling == "outcomes"
    own = float(np.sum(evidence.everyone.caseload or 0)) if keeps_own else 0
    sizes = [own, *(each.cases for each in caseloads)]
    extended = with_follow_up(
        evidence,
        followed=pd.concat(map(_completed, followed), ignore_index=True),
        caseload=pd.concat([each.to_frame() for each in caseloads], ignore_index=True),
        repeats=max(each.repeats for each in caseloads),
    )
    everyone, *tables = (
        _scaled_caseload(table, earlier if keeps_own else None, max(sizes) / sum(sizes))
        for table, earlier in zip(
            (extended.everyone, *extended.tables), (evidence.everyone, *evidence.tables), strict=True
        )
    )
    return extended.model_copy(update={"everyone": everyone, "tables": tuple(tables), "pooling": pooling})


def _scaled_caseload(table: Table, earlier: Table | None, scale: float) -> Table:
    tallies = table.caseload_tallies
    if earlier and earlier.caseload:
        tallies[: len(earlier.groups)] += earlier.caseload_tallies
    _, sums, squares = np.moveaxis(scale * tallies, -1, 0).tolist()
    has_squares = table.caseload_squares or (earlier and earlier.caseload_squares)
    return table.model_copy(update={"caseload": sums, "caseload_squares": squares if has_squares else None})


def _completed(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.assign(**{name: one for name, one in [(WEIGHT, 1.0), (CASES, 1)] if name not in cases})


def _as_spelled(cases: pd.DataFrame, evidence: Evidence) -> pd.DataFrame:
    """Spell groups as the random audits do, since another file may use other capitals."""
    respelled = {}
    for table in evidence.tables:
        if len(table.attributes) == 1:
            spellings = {code_key(label): label for label in table.labels}
            groups = cases[table.name].astype("category")
            labels = {label: spellings.get(code_key(label), label) for label in groups.cat.categories}
            respelled[table.name] = groups.map(labels).astype("category")
    return cases.assign(**respelled)


def _extended(
    table: Table, classes: Sequence[str], followed: pd.DataFrame, caseload: pd.DataFrame, repeats: float
) -> Table:
    places = {group: place for place, group in enumerate(table.groups)}
    followed_groups = _places(followed, table.attributes, places)
    caseload_groups = _places(caseload, table.attributes, places)
    names, size = pd.Index(classes), len(classes)

    audited = np.zeros((len(places), size, size, 3))
    audited[: len(table.groups)] = table.audited
    counts, squares = np.zeros((2, len(places), size))
    cells = caseload_groups, names.get_indexer(pd.Index(caseload[FLAG]))
    np.add.at(counts, cells, caseload[CASES])
    if SQUARES in caseload:
        np.add.at(squares, cells, caseload[SQUARES].fillna(caseload[CASES]))
    tallies = np.zeros((len(places), size + 1, size, 3))
    # A blank outcome is given the place -1, which is the last.
    outcomes, flags = (names.get_indexer(pd.Index(followed[name])) for name in (OUTCOME, FLAG))
    cases, weights = followed[CASES].to_numpy(float), followed[WEIGHT].to_numpy(float)
    sums = np.stack([cases, cases * weights, cases * weights**2], axis=-1)
    np.add.at(tallies, (followed_groups, outcomes, flags), sums)
    if repeats > 1:
        # The larger the share of the cases that were chosen, the more of them are the same people.
        chosen = tallies[..., 0].sum(axis=(0, 1)) / np.maximum(counts.sum(axis=0), 1)
        tallies[..., 2] *= 1 + (repeats - 1) * np.minimum(chosen, 1)
    effects = np.ones((len(places), size, 3))
    effects[: len(table.groups)] = table.audit_effects or 1
    return Table(
        attributes=table.attributes,
        groups=tuple(places),
        audited=audited.tolist(),
        caseload=counts.tolist(),
        caseload_squares=squares.tolist() if SQUARES in caseload else None,
        followed=tallies.tolist(),
        audit_effects=effects.tolist() if table.audit_effects else None,
        caseload_effects=np.full(counts.shape, repeats).tolist() if repeats > 1 else None,
    )


def _places(
    cases: pd.DataFrame, attributes: Sequence[str], places: dict[tuple[str, ...], int]
) -> NDArray[np.intp]:
    """Each row's place among a table's groups. A group that is new is added to `places`."""
    found = np.zeros(len(cases), dtype=np.intp)
    if not attributes:
        return found
    for group, rows in cases.groupby(list(attributes), observed=True).indices.items():
        labels = group if isinstance(group, tuple) else (group,)
        found[rows] = places.setdefault(tuple(map(str, labels)), len(places))
    return found
