"""Decide whether a scored file is plainly broken. docs/scoring.md gives the reasons for each limit."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from fairgate.core.errors import Cause
from fairgate.fairness.distributions import MIN_CASES
from fairgate.fairness.intervals import Floats
from fairgate.gate.wording import spoken
from fairgate.intake.read import PERIOD, YEAR
from fairgate.model.bundle import Manifest
from fairgate.scoring.places import place_codes
from fairgate.scoring.reference import NEARLY_ALL, Place, Reference, symptom_columns
from fairgate.scoring.symptoms import UNIT_FACTOR, Share, Symptom

FALSE_HOLDS = 0.001
"""The most that chance may hold a file which is within every limit. All tests share it."""
FLAG_FACTOR = 2
MIN_IMPORTANCE = 0.1
"""In percent. A fault in a feature that matters less is reported, and holds nothing."""

_MARGINS: dict[Symptom, float] = {
    "blank": 0.25,
    "unknown": 0.25,
    "high": 0.25,
    "low": 0.25,
    "lost_zeros": 0.02,
}
_MIN_VARIETY = 0.05
_TESTS_A_FEATURE = 5
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Checked:
    causes: tuple[Cause, ...] = ()
    """Any of these holds the file."""
    warnings: tuple[str, ...] = ()
    """Faults in features that are optional or hardly used, and flags that are too few for a hold."""
    unchecked: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Checker:
    """The check of one version's files."""

    manifest: Manifest
    reference: Reference | None
    adverse: Collection[str]
    """The classes whose flags harm a claimant."""
    places: Collection[str] = ()
    constants: Collection[str] = ()
    """The columns that the config fills with one value."""

    def check(self, sample: pd.DataFrame, *, cases: int, flagged: Mapping[str, int]) -> Checked:
        """Judge a file by a sample of its scored rows, and by the flags among all of its `cases`."""
        if not cases:
            return Checked(unchecked=("No row was scored, so nothing was checked.",))
        comparison = _Comparison(self, sample)
        faults = self._root_causes(list(comparison.feature_faults()), sample)
        causes = [fault for fault in faults if self._holds(fault)]
        warnings = [fault.message for fault in faults if fault not in causes]
        unchecked = []
        if self.reference is None:
            unchecked.append(
                "Features were not checked for blanks, new codes, constants or units: too little is left "
                "of the cases that this version was cut on. Retrain to restore the check."
            )
        if cases < MIN_CASES:
            unchecked.append(f"With fewer than {MIN_CASES} cases, the check cannot show every fault.")
        for name in self.adverse:
            flags = flagged.get(name, 0)
            cause = _flag_cause(name, flags / cases, self.manifest.capacities[name])
            if comparison.has_too_many_flags(name, flags, cases):
                causes.append(cause)
            elif comparison.has_doubled_flags(name, flags, cases):
                warnings.append(f"{cause.message} Unless its places account for that, check the export.")
        return Checked(
            causes=tuple(causes),
            warnings=tuple(warnings),
            unchecked=tuple(unchecked),
        )

    def made_from(self, name: str) -> tuple[str, ...]:
        """The columns that a feature is made from."""
        features = self.manifest.recipe.features
        if name in features.derived:
            return features.derived[name].columns
        if features.rules and name in (*features.rules.numeric, *features.rules.categorical):
            return (*features.rules.match, self.manifest.data.period)
        if features.built and name in features.built.numeric:
            return tuple(column for column in features.built.columns if column not in features.optional)
        return (name, self.manifest.data.period) if name in features.dates else (name,)

    def _holds(self, fault: Cause) -> bool:
        manifest = self.manifest
        if fault.kind == "blank" and set(self.made_from(fault.subject)) & {
            *manifest.recipe.features.optional
        }:
            return False
        users = [name for name in manifest.importances if fault.subject in (name, *self.made_from(name))]
        return sum(manifest.importances[name] for name in users) >= MIN_IMPORTANCE

    def _root_causes(self, faults: list[Cause], sample: pd.DataFrame) -> list[Cause]:
        """One fault for each feature, and none that only follows from another column's."""
        period = self.manifest.data.period
        no_period = sample[YEAR].isna().mean()
        counts_from_period = any(
            fault.kind == "blank" and period in self.made_from(fault.subject) for fault in faults
        )
        if counts_from_period and no_period > _MARGINS["blank"]:
            message = f"The period, '{period}', is blank in {no_period:.0%} of cases."
            faults = [Cause("blank", period, message), *faults]
        first: dict[str, Cause] = {}
        for fault in faults:
            first.setdefault(fault.subject, fault)
        holding = {name for name, fault in first.items() if self._holds(fault)}
        return [fault for name, fault in first.items() if not holding & (set(self.made_from(name)) - {name})]


class _Comparison:
    """One file's sample beside the reference, with allowance for the places that it comes from."""

    def __init__(self, checker: Checker, sample: pd.DataFrame) -> None:
        self.checker = checker
        self.sample = sample
        self.reference = checker.reference
        tests = _TESTS_A_FEATURE * len(checker.manifest.encoding.names) + len(checker.adverse)
        self.level = FALSE_HOLDS / tests
        self.single_places: list[str] = []
        self.mixes: dict[str, list[tuple[Place, float]]] = {}
        for column in checker.places:
            shares = place_codes(sample[column]).value_counts() / len(sample)
            if shares.max() >= NEARLY_ALL:
                self.single_places.append(column)
            known = self.reference.places.get(column, {}) if self.reference else {}
            self.mixes[column] = [(known[code], shares[code]) for code in shares.index if code in known]

    def has_too_many_flags(self, name: str, flags: int, cases: int) -> bool:
        """Whether they are past the limit for the file's places, beyond chance."""
        capacity = self.checker.manifest.capacities[name]
        expected = max([capacity, *(_flag_rate(mix, name, capacity) for mix in self.mixes.values())])
        return self._is_above(flags, cases, _flag_limit(expected))

    def has_doubled_flags(self, name: str, flags: int, cases: int) -> bool:
        """Whether they are past the limit for the whole caseload, and above capacity beyond chance."""
        capacity = self.checker.manifest.capacities[name]
        return flags > _flag_limit(capacity) * cases and self._is_above(flags, cases, capacity)

    def feature_faults(self) -> Iterator[Cause]:
        """The most telling fault of a feature comes first."""
        manifest = self.checker.manifest
        summaries = self.reference.features if self.reference else {}
        sizes = {name: summary.typical_size for name, summary in summaries.items()}
        columns = symptom_columns(manifest.recipe.build(self.sample), manifest.encoding, sizes)
        weights: Floats = np.ones(len(self.sample))
        order: tuple[Symptom, ...] = ("blank", "lost_zeros", "unknown", "commonest", "high", "low")
        for name, column in columns.items():
            shares = column.shares(weights)
            before = summaries[name].shares if summaries else {"lost_zeros": Share(share=0, cases=1e9)}
            for symptom in order:
                if symptom in shares and symptom in before and not self._is_excused(name, symptom):
                    limit = self._expected(name, symptom, before[symptom])
                    if self._has_broken(symptom, shares[symptom], limit):
                        yield _cause(name, symptom, shares[symptom].share, before[symptom].share)

    def _is_excused(self, name: str, symptom: Symptom) -> bool:
        """Whether the way in which files are cut, or the config, accounts for this symptom."""
        checker, reference = self.checker, self.reference
        if reference is None or symptom in ("blank", "lost_zeros"):
            return False
        if symptom == "unknown":
            # A model pools its small places, so one small office's own code is unknown to it.
            return name in self.single_places and reference.features[name].shares["unknown"].share > 0
        features = checker.manifest.recipe.features
        from_rules = features.rules and name in (*features.rules.numeric, *features.rules.categorical)
        fixed_by_month = name in reference.fixed_by[PERIOD]
        if from_rules or fixed_by_month:
            return True
        fixed_by_place = any(name in reference.fixed_by.get(column, ()) for column in self.single_places)
        is_set = name in checker.places or set(checker.made_from(name)) <= set(checker.constants)
        return symptom == "commonest" and (is_set or fixed_by_place)

    def _expected(self, name: str, symptom: Symptom, before: Share) -> float:
        """The most that the reference suggests for cases from these places."""
        # Each place has a commonest value of its own, so their shares do not add up.
        columns = self.single_places if symptom == "commonest" else list(self.mixes)
        excesses = [
            sum(
                share * (place.notable.get(name, {}).get(symptom, before.share) - before.share)
                for place, share in self.mixes[column]
            )
            for column in columns
        ]
        return before.share + max(excesses, default=0) + _STANDARD_ERRORS * _standard_error(before)

    def _has_broken(self, symptom: Symptom, now: Share, expected: float) -> bool:
        cases = round(now.cases)
        hits = round(now.share * cases)
        if symptom == "lost_zeros":
            # Drift cannot do this, so the margin only says whether it matters.
            return now.share > expected + _MARGINS[symptom] and self._is_above(hits, cases, expected)
        if symptom in _MARGINS and self._is_above(hits, cases, expected + _MARGINS[symptom]):
            return True
        if symptom not in ("blank", "commonest"):
            return False
        # Nine in ten of the other values have gone, and chance cannot explain the loss of even half.
        others = 1 - expected
        vanished = others >= _MIN_VARIETY and 1 - now.share <= (1 - NEARLY_ALL) * others
        return vanished and bool(bdtr(cases - hits, cases, others / 2) < self.level)

    def _is_above(self, hits: int, cases: int, limit: float) -> bool:
        """Whether a share is above the limit beyond chance, by the exact binomial test."""
        return hits > limit * cases and bool(bdtrc(hits - 1, cases, limit) < self.level)


def _standard_error(share: Share) -> float:
    """Agresti and Coull's, which is not zero for a share of 0 or 1."""
    cases = share.cases + 4
    centre = (share.share * share.cases + 2) / cases
    return float(np.sqrt(centre * (1 - centre) / cases))


def _flag_limit(expected: float) -> float:
    return min(FLAG_FACTOR * expected, (1 + expected) / 2)


def _flag_rate(mix: list[tuple[Place, float]], name: str, capacity: float) -> float:
    """The most that the reference suggests for this mix of places. Other places count at capacity."""
    excess = sum(share * (place.flag_rates[name].share - capacity) for place, share in mix)
    variance = sum((share * _standard_error(place.flag_rates[name])) ** 2 for place, share in mix)
    return float(capacity + excess + _STANDARD_ERRORS * np.sqrt(variance))


def _flag_cause(name: str, share: float, capacity: float) -> Cause:
    message = f"{share:.0%} of cases would be flagged for {spoken(name)}"
    return Cause("flag_rate", name, f"{message}, against a capacity of {100 * capacity:.3g}%.")


def _cause(name: str, symptom: Symptom, now: float, before: float) -> Cause:
    shares = f"in {now:.0%} of cases, against {before:.0%} before"
    match symptom:
        case "blank":
            return Cause("blank", name, f"'{name}' is blank {shares}.")
        case "unknown":
            return Cause("unknown", name, f"'{name}' has a code that the model does not know {shares}.")
        case "lost_zeros":
            message = f"'{name}' has lost or gained leading zeros in {now:.0%} of cases. Export it as text."
            return Cause("lost_zeros", name, message)
        case "commonest":
            hint = "If files are split by it, list it under `scoring.split_by`."
            return Cause("constant", name, f"'{name}' has one and the same value {shares}. {hint}")
        case "high" | "low":
            size = f"over {UNIT_FACTOR} times" if symptom == "high" else f"under 1/{UNIT_FACTOR} of"
            message = f"'{name}' seems to be in another unit: it is {size} its usual size {shares}."
            return Cause("unit", name, message)
