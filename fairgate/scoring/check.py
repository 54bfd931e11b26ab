"""Check whether a scored file is clearly broken. docs/scoring.md gives the reasons for each limit."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from fairgate.core.errors import Cause
from fairgate.fairness.distributions import MIN_CASES
from fairgate.fairness.intervals import Floats
from fairgate.gate.wording import display_name
from fairgate.intake.read import ROW
from fairgate.model.bundle import Manifest
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.comparison import Change, Comparison, Symptom
from fairgate.scoring.histograms import (
    CASES_A_MONTH,
    FLAG,
    NEARLY_ALL,
    UNIT_FACTOR,
    Counts,
    case_hashes,
    place_label,
)
from fairgate.scoring.reference import Reference, reference_of
from fairgate.scoring.scope import count_days, sketch

FALSE_HOLDS = 0.001
"""The highest probability of holding a file that matches the reference. All the tests share it."""
FLAG_FACTOR = 2
SPARE_FLAGS = 10
"""A flag rate holds a file only if this many are flagged, and always if this many are beyond the limit."""
MIN_IMPORTANCE = 0.1
"""In percent. A fault in a less important feature is only a warning."""

_MARGIN = 0.25
_ZEROS_MARGIN = 0.02
_MIN_VARIETY = 0.05
_SYMPTOMS: tuple[Symptom, ...] = ("blank", "lost_zeros", "unknown", "high", "low", "commonest")
"""A feature is reported with the first of these that it has."""
_SAMPLE, _LEAST_SAMPLE, _SAMPLE_A_PLACE = 10_000, 2_000, 200


@dataclass(frozen=True)
class CheckResult:
    causes: tuple[Cause, ...] = ()
    """Any of these holds the file."""
    warnings: tuple[str, ...] = ()
    """Faults in features that are optional or hardly used."""
    unchecked: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Checker:
    """Checks the files that one version scores."""

    manifest: Manifest
    reference: Reference
    adverse: Collection[str]
    """The classes whose flags harm a claimant."""
    places: Sequence[str] = ()
    constants: Collection[str] = ()
    """The columns that the config fills with one value."""

    @classmethod
    def of(cls, version: ModelVersion, file_name: str) -> "Checker":
        config, manifest = version.config_in_service, version.bundle.manifest
        return cls(
            manifest,
            reference_of(version),
            adverse=[name for name, outcome in config.classes.items() if outcome.effect == "adverse"],
            places=config.places(manifest.recipe.features),
            constants=tuple(config.reading(config.source_of(file_name)).constants),
        )

    def count(self, cases: pd.DataFrame, flags: pd.Series, weights: Floats | None = None) -> Counts:
        """Count scored cases, from a random sample of each place if there are many."""
        layout = self.reference.layout
        where, names = layout.places_of(cases, self.places)
        chances = np.maximum(_sampling_rate(cases), _SAMPLE_A_PLACE / np.bincount(where)[where]).clip(max=1)
        drawn = np.flatnonzero(np.random.default_rng(0).random(len(cases)) < chances)
        sample = cases.take(drawn)
        columns = {str(name): own for name, own in self.manifest.recipe.build(sample).items()}
        columns[FLAG] = flags.take(drawn)
        weights = (1 if weights is None else weights) / chances
        counts = layout.count(sample, columns, weights[drawn], (where[drawn], names))
        if len(drawn) == len(cases):
            return counts
        of_all = {"ids": sketch(case_hashes(cases)), "days": count_days(cases, layout.year_starts)}
        return Counts(**dict(counts) | of_all)

    def check(self, counts: Counts | None, others: Sequence[Counts] = ()) -> CheckResult:
        """Check a file from its counts.

        `others` are the small or held files of the same period. If this file is past a limit but too small to
        rule out chance, their cases from the same places are added to it.
        """
        if counts is None:
            return CheckResult(unchecked=("No row was scored, so nothing was checked.",))
        whole = self._compare(counts)
        located = whole.locate(lambda part: self._faults(part, part.counts.cases / counts.cases))
        faults = [_in_place(cause, own, counts) for _, cause, own in located]
        alike = [own for each in others if (own := each.only(counts.places)).places]
        if alike and (suspected := self._faults(whole, None)):
            together = self._faults(self._compare(Counts.total([counts, *alike])), 1)
            remark = "Other files of the same period show that this is not chance."
            faults += [
                replace(cause, message=f"{cause.message} {remark}")
                for topic, cause in suspected.items()
                if topic in together
            ]
        faults = self._root_causes(faults, counts)
        unchecked = []
        if self.reference.coarse:
            lost = "constants or swapped columns" if self.reference.features else "any fault"
            unchecked.append(
                f"Features were not checked for {lost}: too little is left of the cases that this version "
                "was cut on. Retrain to restore the check."
            )
        if counts.rows < MIN_CASES:
            unchecked.append(f"With fewer than {MIN_CASES} cases, the check cannot show every fault.")
        return CheckResult(
            causes=tuple(filter(self._holds, faults)),
            warnings=tuple(fault.message for fault in faults if not self._holds(fault)),
            unchecked=tuple(unchecked),
        )

    def _compare(self, counts: Counts) -> Comparison:
        # A wrong hold costs less than a wrong list, so unnamed people are assumed to have few cases each.
        return Comparison(self.reference, counts, repeats=min(counts.repeats, CASES_A_MONTH))

    def _faults(self, part: Comparison, share: float | None) -> dict[tuple[bool, str], Cause]:
        """Return at most one fault for each feature and class, using this share of the error rate.

        The whole file has a share of 1. With None, passing a limit is enough and no test is run.
        """
        tests = 2 * len(_SYMPTOMS) * len(self.reference.features) or 1
        level = FALSE_HOLDS * share / 4 if share else np.inf
        found: dict[tuple[bool, str], Cause] = {}
        for cause in self._swaps(part, level / tests):
            found.setdefault((False, cause.subject), cause)
        for symptom in _SYMPTOMS:
            for change in part.changes(symptom):
                if self._is_past_limit(part, symptom, change) and change.p_value() < level / tests:
                    found.setdefault((False, change.name), _cause(symptom, change))
        for change in (each for each in part.flag_rates() if each.name in self.adverse):
            capacity = self.manifest.capacities[change.name]
            expected = max(capacity, change.before)
            excess = change.now - min(FLAG_FACTOR * expected, (1 + expected) / 2)
            # The signature does not cover this many flags, even if chance could explain them.
            people = part.counts.effective_size(1)
            too_many = share == 1 and excess * people > SPARE_FLAGS
            matters = excess > 0 and (share is None or change.now * people >= SPARE_FLAGS)
            if matters and (too_many or change.p_value() < level / len(self.adverse)):
                message = f"{change.now:.0%} of cases would be flagged for {display_name(change.name)}"
                usual = f" and {expected:.0%} in the reference" if expected > 1.25 * capacity else ""
                message += f", against a capacity of {100 * capacity:.3g}%{usual}."
                found[True, change.name] = Cause("flag_rate", change.name, message)
        return found

    def _is_past_limit(self, part: Comparison, symptom: Symptom, change: Change) -> bool:
        name, reference = change.name, self.reference
        if name not in reference.features:
            return False
        if symptom in ("lost_zeros", "unknown"):
            return change.now > change.before + (_ZEROS_MARGIN if symptom == "lost_zeros" else _MARGIN)
        if symptom == "blank":
            return change.now > change.before + _MARGIN or _has_vanished(1 - change.before, 1 - change.now)
        rules = self.manifest.recipe.features.rules
        if name in reference.fixed_by_month or (rules and name in (*rules.numeric, *rules.categorical)):
            return False
        if symptom != "commonest":
            return change.now > change.before + _MARGIN
        if change.now < NEARLY_ALL or set(self._source_columns(name)) <= set(self.constants):
            return False
        variety = 1 - part.values[0][part.layout.slices[name]].max()
        is_fixed = part.counts.place and name in reference.fixed_by_place
        return not is_fixed and _has_vanished(variety, 1 - change.now)

    def _swaps(self, part: Comparison, level: float) -> Iterator[Cause]:
        """Find pairs of numeric features that have both shifted, and now match each other's old values."""
        bins, (before, now) = part.layout.bins, part.values
        numbers = [
            name for name in self.manifest.recipe.features.numeric if name in bins and bins[name].edges
        ]
        moved = {
            each.name: each.size
            for each in part.distances(numbers)
            if each.size >= _MARGIN and each.p_value() < level
        }

        def has_values_of(name: str, other: str) -> bool:
            below = np.cumsum(now[part.layout.slices[name]])[1:-1]
            usual = np.cumsum(before[part.layout.slices[other]])[1:-1]
            gaps = below - np.interp(bins[name].edges, bins[other].edges, usual)
            return bool(np.abs(gaps).max() < moved[name] / 2)

        for pair in combinations(moved, 2):
            if has_values_of(*pair) and has_values_of(*pair[::-1]):
                for name, other in (pair, pair[::-1]):
                    yield Cause("swapped", name, f"'{name}' has the usual values of '{other}'.")

    def _source_columns(self, name: str) -> tuple[str, ...]:
        """Return the columns that a feature is built from."""
        features = self.manifest.recipe.features
        if name in features.derived:
            return features.derived[name].columns
        if features.rules and name in (*features.rules.numeric, *features.rules.categorical):
            return (*features.rules.match, self.manifest.data.period)
        if features.built and name in features.built.numeric:
            return tuple(column for column in features.built.columns if column not in features.optional)
        return (name, self.manifest.data.period) if name in features.dates else (name,)

    def _holds(self, fault: Cause) -> bool:
        if fault.kind == "flag_rate":
            return True
        optional, importances = self.manifest.recipe.features.optional, self.manifest.importances
        if fault.kind == "blank" and set(self._source_columns(fault.subject)) & set(optional):
            return False
        users = [name for name in importances if fault.subject in (name, *self._source_columns(name))]
        return sum(importances[name] for name in users) >= MIN_IMPORTANCE

    def _root_causes(self, faults: list[Cause], counts: Counts) -> list[Cause]:
        """Keep one fault for each feature and class, and drop those that another column's fault explains."""
        period, undated = self.manifest.data.period, 1 - counts.dated / counts.rows
        blank = [fault.subject for fault in faults if fault.kind == "blank"]
        if undated > _MARGIN and any(period in self._source_columns(name) for name in blank):
            message = f"The period, '{period}', is blank in {undated:.0%} of cases."
            faults = [Cause("blank", period, message), *faults]
        first: dict[tuple[bool, str], Cause] = {}
        for fault in faults:
            first.setdefault((fault.kind == "flag_rate", fault.subject), fault)
        holding = {name for (_, name), fault in first.items() if self._holds(fault)}
        ordered = sorted(first.items(), key=lambda item: item[0][0])
        return [
            fault for (_, name), fault in ordered if not holding & (set(self._source_columns(name)) - {name})
        ]


def _sampling_rate(cases: pd.DataFrame) -> float:
    """Return the share of a part's cases to count. It falls with each later part of a long file.

    The file's effective sample size is still at least that of its first part.
    """
    if len(cases) <= _SAMPLE or ROW not in cases:
        return _SAMPLE / len(cases)
    part_number = cases[ROW].max() / (np.ptp(cases[ROW]) + 1)
    return float(max(_SAMPLE / max(round(part_number), 1), _LEAST_SAMPLE) / len(cases))


def _has_vanished(before: float, now: float) -> bool:
    """Return whether a share that was not rare has fallen to a tenth or less."""
    return before >= _MIN_VARIETY and now <= (1 - NEARLY_ALL) * before


def _in_place(cause: Cause, own: Counts, whole: Counts) -> Cause:
    return cause if own is whole else replace(cause, message=f"In {place_label(own.place)}, {cause.message}")


def _cause(symptom: Symptom, change: Change) -> Cause:
    name, shares = change.name, f"in {change.now:.0%} of cases, against {change.before:.0%} before"
    match symptom:
        case "blank":
            return Cause("blank", name, f"'{name}' is blank {shares}.")
        case "unknown":
            return Cause("unknown", name, f"'{name}' has a new or rare code {shares}.")
        case "lost_zeros":
            message = f"'{name}' has lost or gained leading zeros in {change.now:.0%} of cases."
            return Cause("lost_zeros", name, f"{message} Export it as text.")
        case "commonest":
            hint = "If files are split by it, list it under `scoring.split_by`."
            return Cause("constant", name, f"'{name}' has nearly one value {shares}. {hint}")
        case "high" | "low":
            size = f"over {UNIT_FACTOR} times" if symptom == "high" else f"under 1/{UNIT_FACTOR} of"
            return Cause(
                "unit", name, f"'{name}' seems to be in another unit: it is {size} its usual size {shares}."
            )
