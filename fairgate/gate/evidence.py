"""The count tables from which every check is computed. They contain no individual case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from fairgate.config.classes import OutcomeClass, correct_class
from fairgate.config.groups import AND
from fairgate.core.errors import DataError
from fairgate.core.records import Record
from fairgate.fairness.design_effects import (
    Codes,
    PersonClusters,
    assumed_design_effect,
    recurring_people,
    squares_by_person,
)
from fairgate.fairness.groups import match_spellings
from fairgate.fairness.intervals import (
    CASES,
    SQUARES,
    WEIGHT,
    ConfidenceLevel,
    Floats,
    proportion,
    tally_cells,
)
from fairgate.fairness.rates import (
    AuditSample,
    CaseloadSample,
    FollowUpSample,
    Pooling,
    Sample,
    TwoSamples,
    with_design_effects,
)

Tally = list[float]
"""The number of cases, the sum of their weights and the sum of their squared weights."""

_OMITTED_IF_EMPTY = Field(exclude_if=lambda value: not value)


class CountTable(Record):
    """The counts for the groups of one attribute, of a pair of attributes, or of none (all cases)."""

    attributes: tuple[str, ...]
    groups: tuple[tuple[str, ...], ...]
    audited: list[list[list[Tally]]]
    """Tallies by group, true class and flag. The class without error means no flag."""
    caseload: list[list[float]] | None = None
    """Unaudited cases by group and flag: their number, or the sum of their weights."""
    caseload_squares: list[list[float]] | None = None
    """The sums of their squared weights, if they are weighted."""
    followed: list[list[list[Tally]]] | None = None
    """Tallies of the cases sampled by flag. Like `audited`, with an extra true class for missing results."""
    audit_effects: Annotated[list[list[list[float]]] | None, _OMITTED_IF_EMPTY] = None
    """The audits' design effects by group and class, if people recur. See `AuditSample.effects`."""
    caseload_effects: Annotated[list[list[float]] | None, _OMITTED_IF_EMPTY] = None
    """The design effect of the caseload's selection rate by group and class, if people recur."""

    @property
    def name(self) -> str:
        return AND.join(self.attributes)

    @property
    def labels(self) -> list[str]:
        return [group_label(group) for group in self.groups]

    @property
    def caseload_tallies(self) -> Floats:
        """The caseload by group and flag, as tallies."""
        sums, squares = np.asarray(self.caseload), np.asarray(self.caseload_squares or self.caseload)
        return np.stack([sums, sums, squares], axis=-1)


class Evidence(Record):
    """A model's audited cases, counted overall, by attribute and by pair of attributes."""

    classes: tuple[str, ...]
    correct: str
    everyone: CountTable
    tables: tuple[CountTable, ...]
    paired: list[list[list[Tally]]] | None = None
    """Tallies by true class, this model's flag and the champion's flag."""
    population: int | None = None
    """The population size, in a two-sample design only. The unflagged cases are then the random sample, and
    the flagged cases are those that the model selected."""
    blind: bool = True
    """False if the followed cases were decided by investigators who knew that they were flagged."""
    pooling: Pooling = "outcomes"
    """How audits and caseload are pooled. The default applies to tables stored without this field."""
    overlap: Annotated[float, _OMITTED_IF_EMPTY] = 0
    """The proportion of audits whose people are also in the caseload."""
    audit_repeats: Annotated[float, Field(exclude_if=lambda value: value == 1)] = 1
    """The minimum design effect of the audits, assumed where people are not identified."""

    @property
    def layout(self) -> tuple[tuple[str, ...], ...]:
        """The classes and the attributes. Only evidence with the same layout can be pooled."""
        return self.classes, *(table.attributes for table in self.tables)

    @property
    def attribute_tables(self) -> tuple[CountTable, ...]:
        """The tables of single attributes, without the intersections."""
        return tuple(table for table in self.tables if len(table.attributes) == 1)

    @property
    def followed_results(self) -> int:
        """The number of cases sampled by flag that have a result."""
        followed = self.everyone.followed
        return int(np.asarray(followed)[:, :-1, :, CASES].sum()) if followed else 0

    def drawn_from(self, population: float, cases_each: float) -> "Evidence":
        """Return a copy that allows for unidentified people, each with `cases_each` cases in the
        `population`.
        """
        audits = float(np.asarray(self.everyone.audited)[..., CASES].sum())
        in_caseload = min(float(np.sum(self.everyone.caseload or 0)) / max(population, audits, 1), 1)
        changes = {
            "audit_repeats": assumed_design_effect(audits, population, cases_each),
            "overlap": float(np.clip(cases_each - 1, 0, 1)) * in_caseload,
        }
        return self.model_copy(update=changes)

    def audit_effects(self, table: CountTable) -> Floats | None:
        """Return a table's `audit_effects`, each at least `audit_repeats`, or None if no person recurs."""
        if not table.audit_effects and self.audit_repeats == 1:
            return None
        least = np.full((len(table.groups), len(self.classes), 3), float(self.audit_repeats))
        effects: Floats = np.maximum(least, table.audit_effects or 1)
        return effects

    def sample(self, table: CountTable, name: str) -> Sample:
        """Collapse a table to the error class `name` against the rest."""
        is_class = np.array([other == name for other in self.classes])
        tallies = np.asarray(table.audited)
        by_error = np.stack([tallies[:, is_class].sum(axis=1), tallies[:, ~is_class].sum(axis=1)], axis=1)
        flagged = by_error[:, :, is_class].sum(axis=2)
        if self.population:
            return TwoSamples(by_error[:, :, self.classes.index(self.correct)], flagged, self.population)
        unflagged = by_error[:, :, ~is_class].sum(axis=2)
        effects = self.audit_effects(table)
        cells = np.concatenate([flagged, unflagged], axis=1)
        audited = AuditSample(cells, None if effects is None else effects[:, is_class][:, 0])
        if table.caseload is None:
            return audited
        cases = table.caseload_tallies
        by_flag = np.stack([cases[:, is_class].sum(axis=1), cases[:, ~is_class].sum(axis=1)], axis=1)
        if table.caseload_effects:
            by_flag = with_design_effects(by_flag, np.asarray(table.caseload_effects)[:, is_class])
        with_caseload = CaseloadSample(audited, by_flag, self.pooling, self.overlap)
        if table.followed is None:
            return with_caseload
        known, no_result = np.split(np.asarray(table.followed), [-1], axis=1)
        outcomes = np.stack(
            [known[:, is_class].sum(axis=1), known[:, ~is_class].sum(axis=1), no_result[:, 0]], axis=1
        )
        followed = np.stack(
            [outcomes[:, :, is_class].sum(axis=2), outcomes[:, :, ~is_class].sum(axis=2)], axis=1
        )
        return FollowUpSample.of(with_caseload, followed, blind=self.blind)

    def group_sizes(self, table: CountTable) -> Floats:
        """Return tallies by group of the population that the false positive rates refer to."""
        audits: Floats = self.random_cases(table).sum(axis=1)
        if table.caseload is None or (self.pooling == "none" and table.followed is None):
            return audits
        caseload: Floats = table.caseload_tallies.sum(axis=1)
        if self.pooling != "all":
            return caseload
        scale = audits[:, WEIGHT].sum() / audits[:, SQUARES].sum()
        both: Floats = caseload + audits * [1, scale, scale**2]
        return both

    def random_cases(self, table: CountTable) -> Floats:
        """Return tallies of the random sample, by group and true class."""
        tallies = np.asarray(table.audited)
        by_class: Floats = (
            tallies[:, :, self.classes.index(self.correct)] if self.population else tallies.sum(axis=2)
        )
        return by_class


def group_label(parts: Sequence[str]) -> str:
    """Name a group or an intersection. Quotes keep ("A & B", "C") apart from ("A", "B & C")."""
    if len(parts) == 1:
        return parts[0]
    return AND.join(repr(part) if "&" in part else part for part in parts)


def count_cases(
    *,
    actual: ArrayLike,
    flagged: ArrayLike,
    groups: pd.DataFrame,
    classes: Mapping[str, OutcomeClass],
    weights: ArrayLike | None = None,
    champion_flagged: ArrayLike | None = None,
    caseload: tuple[ArrayLike, pd.DataFrame] | None = None,
    caseload_weights: Floats | None = None,
    pooling: Pooling = "all",
    population: int | None = None,
    people: ArrayLike | None = None,
    caseload_people: ArrayLike | None = None,
    caseload_repeats: float = 1,
) -> Evidence:
    """Count cases by group, true class and flag. Classes are given as indices into `classes`.

    `groups` has a column of labels for each attribute. `caseload` holds the flags and groups of unaudited
    cases. `people` and `caseload_people` identify each case's person. `caseload_repeats` is the minimum
    design effect of the caseload, assumed where people are not identified.
    """
    size = len(classes)
    cells = np.asarray(actual, dtype=np.intp) * size + np.asarray(flagged, dtype=np.intp)
    case_weights = np.ones(len(cells)) if weights is None else np.asarray(weights, dtype=float)
    if not population:
        case_weights = case_weights / case_weights.mean()
    columns = {str(name): groups[name].astype("category") for name in groups}
    caseload_flags = None
    if caseload:
        flags, caseload_groups = caseload
        caseload_flags = np.asarray(flags, dtype=np.intp)
        for name, column in columns.items():
            unaudited = match_spellings(caseload_groups[name], column.cat.categories)
            columns[name] = pd.Series(pd.api.types.union_categoricals([column, unaudited]))
    if caseload_weights is not None and (caseload_weights == 1).all():
        caseload_weights = None
    audited_people = recurring_people(people)
    counter = _CaseCounter(
        size,
        cells,
        case_weights,
        columns,
        caseload_flags,
        caseload_weights,
        audited_people,
        recurring_people(caseload_people),
        caseload_repeats,
    )
    overlap = 0.0
    if caseload and people is not None and caseload_people is not None:
        known = pd.Series(np.asarray(caseload_people, dtype=object)).dropna().unique()
        overlap = float(pd.Series(np.asarray(people, dtype=object)).isin(known).mean())

    paired = None
    if champion_flagged is not None:
        paired_cells = cells * size + np.asarray(champion_flagged)
        tallies = tally_cells(paired_cells, case_weights, (size**3,))
        if audited_people is not None:
            tallies[:, SQUARES] = squares_by_person(paired_cells, case_weights, audited_people, size**3)
        paired = tallies.reshape(size, size, size, 3).tolist()
    singles_and_pairs = [*combinations(columns, 1), *combinations(columns, 2)]
    return Evidence(
        classes=tuple(classes),
        correct=correct_class(classes),
        everyone=counter.table(()),
        tables=tuple(counter.table(attributes) for attributes in singles_and_pairs),
        paired=paired,
        population=population,
        pooling=pooling if caseload else "outcomes",
        overlap=overlap,
    )


@dataclass(frozen=True, repr=False)
class _CaseCounter:
    classes: int
    cells: NDArray[np.intp]
    """Each audited case's index in a flattened table of true class by flag."""
    weights: Floats
    groups: dict[str, pd.Series]
    """By attribute: the groups of the audited cases, and then those of the caseload."""
    caseload_flags: NDArray[np.intp] | None
    caseload_weights: Floats | None
    people: Codes | None
    caseload_people: Codes | None
    """Like `people`, this is None unless some person has several cases."""
    caseload_repeats: float

    def table(self, attributes: tuple[str, ...]) -> CountTable:
        """Count the cases in each non-empty combination of these attributes' groups."""
        size = self.classes
        audits = len(self.cells)
        unaudited = 0 if self.caseload_flags is None else len(self.caseload_flags)
        group = np.zeros(audits + unaudited, dtype=np.intp)
        labels: list[tuple[str, ...]] = [()]
        for name in attributes:
            levels = self.groups[name].cat.categories
            group = group * len(levels) + self.groups[name].cat.codes.to_numpy()
            labels = [(*label, str(level)) for label in labels for level in levels]
        present = np.bincount(group, minlength=len(labels)) > 0
        audited = tally_cells(group[:audits] * size**2 + self.cells, self.weights, (len(labels), size, size))
        caseload = squares = None
        if self.caseload_flags is not None:
            places = group[audits:] * size + self.caseload_flags
            weights, length = self.caseload_weights, len(labels) * size
            caseload = np.bincount(places, weights, length).reshape(-1, size)[present].tolist()
            if weights is not None:
                squares = np.bincount(places, weights**2, length).reshape(-1, size)[present].tolist()
        return CountTable(
            attributes=attributes,
            groups=tuple(compress(labels, present)),
            audited=audited[present].tolist(),
            caseload=caseload,
            caseload_squares=squares,
            audit_effects=self._audit_effects(group[:audits], present),
            caseload_effects=self._caseload_effects(group[audits:], present),
        )

    def _audit_effects(self, groups: Codes, present: NDArray[np.bool_]) -> list[list[list[float]]] | None:
        if self.people is None:
            return None
        clusters = PersonClusters(self.people, self.weights, groups, len(present))
        actual, flags = np.divmod(self.cells, self.classes)
        effects = [
            [
                clusters.effects(flags == label),
                clusters.effects(actual == label, among=flags == label),
                clusters.effects(actual == label, among=flags != label),
            ]
            for label in range(self.classes)
        ]
        by_group: list[list[list[float]]] = np.moveaxis(np.array(effects), -1, 0)[present].tolist()
        return by_group

    def _caseload_effects(self, groups: Codes, present: NDArray[np.bool_]) -> list[list[float]] | None:
        flags = self.caseload_flags
        if flags is None or (self.caseload_people is None and self.caseload_repeats == 1):
            return None
        effects = np.ones((len(present), self.classes))
        if self.caseload_people is not None:
            weights = np.ones(len(flags)) if self.caseload_weights is None else self.caseload_weights
            clusters = PersonClusters(self.caseload_people, weights, groups, len(present))
            effects = np.column_stack([clusters.effects(flags == label) for label in range(self.classes)])
        by_group: list[list[float]] = np.maximum(effects, self.caseload_repeats)[present].tolist()
        return by_group


def pool_evidence(parts: Sequence[Evidence]) -> Evidence:
    """Pool audits of different cases. Parts whose layout differs from the last one's are left out."""
    last = parts[-1]
    alike = [part for part in parts if part.layout == last.layout]
    by_attributes = zip(*(part.tables for part in alike), strict=True)
    return Evidence(
        classes=last.classes,
        correct=last.correct,
        everyone=_pool_tables([part.everyone for part in alike]),
        tables=tuple(_pool_tables(tables) for tables in by_attributes),
        # Assume that the same people appear in every part.
        audit_repeats=1 + sum(part.audit_repeats - 1 for part in alike),
    )


def _pool_tables(tables: Sequence[CountTable]) -> CountTable:
    sums: dict[tuple[str, ...], Floats] = {}
    effects: dict[tuple[str, ...], Floats] = {}
    for table in tables:
        audited = np.asarray(table.audited)
        table_effects = np.asarray(table.audit_effects or np.ones((*audited.shape[:2], 3)))
        for group, tallies, group_effects in zip(table.groups, audited, table_effects, strict=True):
            sums[group] = sums.get(group, 0) + tallies
            effects[group] = np.maximum(effects.get(group, 1), group_effects)
    has_effects = any(table.audit_effects for table in tables)
    return CountTable(
        attributes=tables[0].attributes,
        groups=tuple(sums),
        audited=[tallies.tolist() for tallies in sums.values()],
        audit_effects=[each.tolist() for each in effects.values()] if has_effects else None,
    )


_CONTRADICTION_LEVEL = ConfidenceLevel(1e-6, exact=True)


def check_two_samples(evidence: Evidence, population: int) -> list[str]:
    """Check that a random sample, a model's selection and the population size are consistent.

    Raises on a significant contradiction. Returns a note for each one that sampling error could explain.
    """
    picked = [name != evidence.correct for name in evidence.classes]
    everyone = np.asarray(evidence.everyone.audited)[0]
    random_cases = everyone[:, np.logical_not(picked), CASES].sum()
    picks = everyone[:, picked, WEIGHT].sum()
    if not random_cases or not picks:
        raise DataError(
            f"The file has {random_cases:,.0f} random cases and {picks:,.0f} that the model chose, and needs "
            "both. Check `audit.sample` and `audit.random`."
        )
    if max(random_cases, picks) > population:
        raise DataError(
            f"The figures contradict each other: {random_cases:,.0f} random cases and {picks:,.0f} picks "
            f"cannot come from a population of {population:,}. Correct `audit.population`."
        )
    notes = []
    for table in [evidence.everyone, *evidence.attribute_tables]:
        random = evidence.random_cases(table)
        shares = proportion(random, random.sum(axis=(0, 1)) - random, _CONTRADICTION_LEVEL)
        chosen = np.asarray(table.audited)[:, :, picked, WEIGHT].sum(axis=2)
        for row, column in np.argwhere(chosen > shares.value * population):
            where = f" in “{table.labels[row]}” ({table.name})" if table.attributes else ""
            clash = (
                f"the model chose {chosen[row, column]:,.0f} cases of “{evidence.classes[column]}”{where}, "
                "more than the random sample suggests that the whole population holds"
            )
            if chosen[row, column] > shares.high[row, column] * population:
                raise DataError(
                    f"The figures contradict each other: {clash} (at most "
                    f"{shares.high[row, column] * population:,.0f}). Check `audit.population`, and that "
                    "both samples come from that population."
                )
            notes.append(f"Chance can explain this, but {clash}. Rates that rest on it are unreliable.")
    return notes


def rebuilt_confusion(evidence: Evidence, population: int) -> np.ndarray:
    """Return the population's confusion matrix. Selected cases are counted, and the rest are estimated."""
    weights = np.asarray(evidence.everyone.audited)[0, ..., WEIGHT]
    unflagged = evidence.classes.index(evidence.correct)
    totals = weights[:, unflagged] / weights[:, unflagged].sum() * population
    weights[:, unflagged] = np.maximum(totals - (weights.sum(axis=1) - weights[:, unflagged]), 0)
    return np.asarray(weights.round())
