"""Add a caseload, and the results of cases sampled by flag, to a model's count tables.

The data frames here have a column for each attribute, and the columns named below. Flags and outcomes are
names of classes, and the class without error means no flag.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairgate.config.codes import CodeLookup, code_key
from fairgate.core.records import Record
from fairgate.fairness.rates import Pooling
from fairgate.gate.evidence import CountTable, Evidence

FLAG = "@flag"
OUTCOME = "@outcome"
"""The true class, or blank where the result is missing."""
WEIGHT = "@weight"
"""Proportional to the inverse of the inclusion probability. The default is 1."""
CASES = "@cases"
"""The number of cases that a row counts as. The default is 1."""
SQUARES = "@squares"
"""In a weighted caseload, the sum of the squares of the weights that add up to a row's CASES."""


class Cell(Record):
    """The cases that share their groups, flag and weight."""

    groups: tuple[str, ...]
    flag: str
    weight: float
    cases: int | float
    """Their number. It is fractional in a weighted caseload."""
    squares: float | None = None
    """The sum of their squared weights, in a weighted caseload."""


class CellCounts(Record):
    """Cases counted by their group in every attribute, their flag and their weight. It identifies nobody."""

    attributes: tuple[str, ...]
    cells: tuple[Cell, ...]
    repeats: Annotated[float, Field(exclude_if=lambda value: value == 1)] = 1
    """The assumed number of cases per person, where people are not identified."""

    @classmethod
    def of(cls, cases: pd.DataFrame, attributes: Sequence[str], *, repeats: float = 1) -> "CellCounts":
        by_cell = _with_defaults(cases).groupby([*attributes, FLAG, WEIGHT], observed=True)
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
        """Return the `returned` cases, then rows with a missing outcome for the rest of these cases."""
        returned = _with_defaults(returned)[[*self.attributes, FLAG, WEIGHT, CASES, OUTCOME]]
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
    ignore_zeros: bool = True,
) -> Evidence:
    """Add a sample with known inclusion probabilities, and the caseload that it was drawn from.

    The caseload replaces any that the evidence had. Results that are not `blind` come from people who knew of
    the flag, and are not pooled with the random audits of flagged cases. Each person is assumed to have
    `repeats` cases in the caseload, all with the same flag and outcome.
    """
    followed = _match_spellings(_with_defaults(followed), evidence, ignore_zeros)
    caseload = _match_spellings(_with_defaults(caseload), evidence, ignore_zeros)
    everyone, *tables = (
        _extend_table(table, evidence.classes, followed, caseload, repeats)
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
    """Add unaudited cases from the same period as the audits."""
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
    """Add the blind follow-up samples of one period, and the caseloads that they were drawn from.

    The caseloads may hold the same people, so together they count as no more cases than the largest. The
    caseload that set the model's cut-offs is left out, because no sample was drawn from it. Older judgements
    included it, and took "01" and "1" for two groups. They are replayed with the pooling "outcomes".
    """
    keeps_own = pooling == "outcomes"
    own = float(np.sum(evidence.everyone.caseload or 0)) if keeps_own else 0
    sizes = [own, *(each.cases for each in caseloads)]
    extended = with_follow_up(
        evidence,
        followed=pd.concat(map(_with_defaults, followed), ignore_index=True),
        caseload=pd.concat([each.to_frame() for each in caseloads], ignore_index=True),
        repeats=max(each.repeats for each in caseloads),
        ignore_zeros=not keeps_own,
    )
    everyone, *tables = (
        _scaled_caseload(table, earlier if keeps_own else None, max(sizes) / sum(sizes))
        for table, earlier in zip(
            (extended.everyone, *extended.tables), (evidence.everyone, *evidence.tables), strict=True
        )
    )
    return extended.model_copy(update={"everyone": everyone, "tables": tuple(tables), "pooling": pooling})


def _scaled_caseload(table: CountTable, earlier: CountTable | None, scale: float) -> CountTable:
    tallies = table.caseload_tallies
    if earlier and earlier.caseload:
        tallies[: len(earlier.groups)] += earlier.caseload_tallies
    _, sums, squares = np.moveaxis(scale * tallies, -1, 0).tolist()
    has_squares = table.caseload_squares or (earlier and earlier.caseload_squares)
    return table.model_copy(update={"caseload": sums, "caseload_squares": squares if has_squares else None})


def _with_defaults(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.assign(**{name: one for name, one in [(WEIGHT, 1.0), (CASES, 1)] if name not in cases})


def _match_spellings(cases: pd.DataFrame, evidence: Evidence, ignore_zeros: bool) -> pd.DataFrame:
    """Spell groups as the random audits do, since another file may change capitals or drop leading zeros."""
    respelled = {}
    for table in evidence.attribute_tables:
        spellings = {code_key(label): label for label in table.labels}
        find = CodeLookup(spellings).get if ignore_zeros else spellings.get
        groups = cases[table.name].astype("category")
        labels = {label: find(code_key(label)) or label for label in groups.cat.categories}
        respelled[table.name] = groups.map(labels).astype("category")
    return cases.assign(**respelled)


def _extend_table(
    table: CountTable, classes: Sequence[str], followed: pd.DataFrame, caseload: pd.DataFrame, repeats: float
) -> CountTable:
    places = {group: place for place, group in enumerate(table.groups)}
    followed_groups = _group_indices(followed, table.attributes, places)
    caseload_groups = _group_indices(caseload, table.attributes, places)
    names, size = pd.Index(classes), len(classes)

    audited = np.zeros((len(places), size, size, 3))
    audited[: len(table.groups)] = table.audited
    counts, squares = np.zeros((2, len(places), size))
    cells = caseload_groups, names.get_indexer(pd.Index(caseload[FLAG]))
    np.add.at(counts, cells, caseload[CASES])
    if SQUARES in caseload:
        np.add.at(squares, cells, caseload[SQUARES].fillna(caseload[CASES]))
    tallies = np.zeros((len(places), size + 1, size, 3))
    # A missing outcome gets the index -1, which is the extra class at the end.
    outcomes, flags = (names.get_indexer(pd.Index(followed[name])) for name in (OUTCOME, FLAG))
    cases, weights = followed[CASES].to_numpy(float), followed[WEIGHT].to_numpy(float)
    sums = np.stack([cases, cases * weights, cases * weights**2], axis=-1)
    np.add.at(tallies, (followed_groups, outcomes, flags), sums)
    if repeats > 1:
        # The design effect grows with the sampling fraction, as more sampled cases share a person.
        chosen = tallies[..., 0].sum(axis=(0, 1)) / np.maximum(counts.sum(axis=0), 1)
        tallies[..., 2] *= 1 + (repeats - 1) * np.minimum(chosen, 1)
    effects = np.ones((len(places), size, 3))
    effects[: len(table.groups)] = table.audit_effects or 1
    return CountTable(
        attributes=table.attributes,
        groups=tuple(places),
        audited=audited.tolist(),
        caseload=counts.tolist(),
        caseload_squares=squares.tolist() if SQUARES in caseload else None,
        followed=tallies.tolist(),
        audit_effects=effects.tolist() if table.audit_effects else None,
        caseload_effects=np.full(counts.shape, repeats).tolist() if repeats > 1 else None,
    )


def _group_indices(
    cases: pd.DataFrame, attributes: Sequence[str], places: dict[tuple[str, ...], int]
) -> NDArray[np.intp]:
    """Return the index of each row's group in a table. New groups are added to `places`."""
    found = np.zeros(len(cases), dtype=np.intp)
    if not attributes:
        return found
    for group, rows in cases.groupby(list(attributes), observed=True).indices.items():
        labels = group if isinstance(group, tuple) else (group,)
        found[rows] = places.setdefault(tuple(map(str, labels)), len(places))
    return found
