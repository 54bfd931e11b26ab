"""Test selection ratios against the limits, and against the ratios accepted at promotion.

These tests need no outcomes.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from fairgate.config.groups import AND
from fairgate.core.clock import today
from fairgate.fairness.distributions import MIN_CASES
from fairgate.fairness.intervals import (
    CONFIDENCE_95,
    NO_ESTIMATE,
    ConfidenceLevel,
    Floats,
    Interval,
    divide,
    proportion,
    ratio,
    unweighted,
)
from fairgate.gate.between import find_waiver
from fairgate.gate.evidence import Evidence, group_label
from fairgate.gate.policy import Policy
from fairgate.gate.wording import display_name, per_thousand
from fairgate.monitoring.results import Measurement, Results, State
from fairgate.storage.windows import Range

BATCHES = 256
"""People are hashed into this many batches. The variance between batches gives the design effect."""
_WORSE = 1.15
"""The factor by which a ratio may exceed the one that was accepted at promotion."""
_SETTLED = 1.2
"""A ratio counts as within the limits only if its 95% interval exceeds them by less than this factor."""
_WHOLE_GROUPS = 0.8
"""The share of the false alarm rate for whole groups, which matter most. Intersections get the rest."""
_CLASS_WEIGHTS = {"adverse": 3, "helpful": 1}
_ADVICE = (
    "Tell the compliance officer today. Check this group's rows in the export; "
    "if no fault explains it, consider `fairgate suspend`."
)

Group = tuple[tuple[str, ...], tuple[str, ...]]
"""One or two attributes, and a label of each."""


def count_groups(
    groups: pd.DataFrame, flags: pd.Series, weights: Floats, people: NDArray[np.uint64]
) -> dict[str, Floats]:
    """Count cases by group and flag, for each attribute and pair of attributes. Such counts can be added up.

    A group's key is its attributes and labels, joined by tabs. Its counts have a column for no flag and for
    each class, and a row for the weights, the squared weights and, in a whole group, each batch of people.
    """
    counts: dict[str, Floats] = {}
    size = len(flags.cat.categories) + 1
    flag, batch = flags.cat.codes.to_numpy(np.intp) + 1, (people % np.uint64(BATCHES)).astype(np.intp)
    columns = {str(name): own.array for name, own in groups.items()}
    for names in [*combinations(columns, 1), *combinations(columns, 2)]:
        group, labels = np.zeros(len(flag), np.intp), [list(names)]
        for own in (columns[name] for name in names):
            group = group * len(own.categories) + own.codes
            labels = [[*label, level] for label in labels for level in own.categories.tolist()]
        rows = [np.bincount(group * size + flag, each, len(labels) * size) for each in (weights, weights**2)]
        if len(names) == 1:
            rows.append(
                np.bincount((group * BATCHES + batch) * size + flag, weights, len(labels) * BATCHES * size)
            )
        table = np.hstack([each.reshape(len(labels), -1) for each in rows]).astype(float)
        counts |= {"\t".join(label): own for label, own in zip(labels, table, strict=True) if own.any()}
    return counts


@dataclass(frozen=True, repr=False)
class DisparityTest:
    """Compares groups' flag rates under one version's policy."""

    accepted: Evidence
    policy: Policy
    references: Mapping[str, str]
    classes: Sequence[str]
    """The error classes, in the order of the counts."""

    def measure(self, counts: Mapping[str, Floats], repeats: float, level: float, *, whole: bool) -> Results:
        """Test each group's selection ratio, with this chance of a false alarm in all.

        Args:
            repeats: How many cases each person is assumed to have.
            whole: False for a part of the caseload, where a ratio may differ from the accepted one anyway.
        """
        effects = {name: self.policy.effects[name] for name in self.classes}
        shares = {name: _CLASS_WEIGHTS[effect] for name, effect in effects.items() if effect != "neutral"}
        if not shares:
            return Results(untested=["Disparity: no class has an adverse or a helpful effect."])
        if not counts:
            return Results(untested=["Disparity: the file has no group's column."])
        keys = sorted(counts, key=lambda key: key.count("\t"))  # Whole groups first, then intersections.
        tables = {_group(key): counts[key].reshape(-1, len(self.classes) + 1) for key in keys}
        result, alarmed = Results(), set()
        for name, share in shares.items():
            own_level = level * share / sum(shares.values())
            for group, each in self._measure_class(tables, name, repeats, own_level, whole=whole):
                if each.state == "alarm" and each.whole_group:
                    alarmed.add((name, group[0][0]))
                elif each.state == "alarm" and any((name, attribute) in alarmed for attribute in group[0]):
                    each.state = "explained"
                result.measurements.append(each)
        for name in self.policy.groups:
            if not any(attributes == (name,) for attributes, _ in tables):
                result.untested.append(f"Disparity by {name}: the file lacks the column.")
            elif not any(each.subject.startswith(f"{name}: ") for each in result.measurements):
                result.untested.append(
                    f"Disparity by {name}: the reference group has under {MIN_CASES} people, or is alone."
                )
        return result

    def _measure_class(
        self, tables: Mapping[Group, Floats], name: str, repeats: float, level: float, *, whole: bool
    ) -> Iterator[tuple[Group, Measurement]]:
        groups = list(tables)
        rates, people = _rates_and_people(tables, self.classes.index(name) + 1, repeats)
        places = {group: at for at, group in enumerate(groups)}
        against = [places.get((names, self._reference(names)), -1) for names, _ in groups]
        tested = [
            at for at, other in enumerate(against) if other not in (-1, at) and people[other] >= MIN_CASES
        ]
        # Each attribute gets an equal share, so that one with many groups does not weaken the others.
        tests = Counter(groups[at][0] for at in tested)
        kinds = Counter(map(len, tests))
        shares = {1: _WHOLE_GROUPS, 2: 1 - _WHOLE_GROUPS} if len(kinds) > 1 else dict.fromkeys(kinds, 1.0)
        own, theirs = np.array(tested, int), np.array(against)[tested]
        level_by = {each: level * shares[len(each)] / kinds[len(each)] / tests[each] for each in tests}
        levels = np.array([level_by[groups[at][0]] for at in tested])

        def ratios(level: ConfidenceLevel) -> Interval:
            rows = np.array([own, theirs])
            both = proportion(unweighted(rates * people)[rows], unweighted((1 - rates) * people)[rows], level)
            return ratio(both.at(0), both.at(1))

        strict, shown = ratios(ConfidenceLevel(levels, exact=True)), ratios(CONFIDENCE_95)  # type: ignore[arg-type]
        waivers = self.policy.waivers_on(today())
        usual_limits = self.policy.gate.rule(name, self.policy.effects[name], "selection_rate").limits
        for row, (at, other) in enumerate(zip(own, theirs, strict=True)):
            attribute, label = AND.join(groups[at][0]), group_label(groups[at][1])
            waiver = find_waiver(waivers, "selection_rate", name, attribute, label)
            found = _Ratio(
                value=rates[at] / rates[other] if rates[other] else math.inf if rates[at] else 1,
                shown=shown.at(row),
                strict=strict.at(row),
                before=self._accepted.get((groups[at], name), NO_ESTIMATE),
                limits=waiver.limits if waiver else usual_limits,
            )
            state = found.state(levels[row] if whole else None) if people[at] >= MIN_CASES else "unclear"
            sentence = (
                f"Of 1,000 people in “{label}”, {per_thousand(rates[at])} are flagged for "
                f"{display_name(name)}; in “{group_label(groups[other][1])}”, {per_thousand(rates[other])}. "
                f"{found.sentence(state)}"
            )
            low, high = float(found.shown.low), float(found.shown.high)
            measurement = Measurement(
                kind="disparity",
                subject=f"{attribute}: {label} ({name})",
                value=min(found.value, 100),
                range=Range.between(low, high, found.limits),
                sentence=sentence,
                state=state,
                advice=_ADVICE,
                size=_size(found.value),
                at_most=max(_size(low), _size(high)) if low <= 1 <= high else math.inf,
                critical=self.policy.effects[name] == "adverse",
                whole_group=len(groups[at][0]) == 1,
                outside_limits=not found.limits[0] <= found.value <= found.limits[1],
            )
            yield groups[at], measurement

    def _reference(self, attributes: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.references.get(name, "") for name in attributes)

    @cached_property
    def _accepted(self) -> dict[tuple[Group, str], Interval]:
        """Each group's ratio at promotion, with its 95% interval."""
        accepted: dict[tuple[Group, str], Interval] = {}
        for table in self.accepted.tables:
            if (reference := self._reference(table.attributes)) in table.groups:
                for name in set(self.classes) & set(self.accepted.classes):
                    rates = self.accepted.sample(table, name).rate("selection_rate")
                    ratios = ratio(rates, rates.at(table.groups.index(reference)))
                    accepted |= {
                        ((table.attributes, each), name): ratios.at(at)
                        for at, each in enumerate(table.groups)
                    }
        return accepted


def _group(key: str) -> Group:
    parts = tuple(key.split("\t"))
    return parts[: len(parts) // 2], parts[len(parts) // 2 :]


def _rates_and_people(tables: Mapping[Group, Floats], flag: int, repeats: float) -> tuple[Floats, Floats]:
    """Return each group's flag rate and effective sample size. Whole groups must come first.

    The design effect comes from the method of random groups. A group gets at least the overall design effect,
    as it may have too few flags to show its own. An intersection gets the larger of its two groups'.
    """
    weights, squares = np.array([table[:2] for table in tables.values()]).transpose(1, 0, 2)
    cases, squares = weights.sum(axis=1), squares.sum(axis=1)
    rates = weights[:, flag] / cases
    whole = {(group[0][0], group[1][0]): table[2:] for group, table in tables.items() if len(table) > 2}
    batches = np.array(list(whole.values()))
    own = slice(len(whole))
    between = ((batches[..., flag] - rates[own, None] * batches.sum(axis=2)) ** 2).sum(axis=1)
    independent = (rates * (1 - rates) * squares)[own]
    overall = np.fmax(divide(between.sum(), independent.sum()), 1)
    effects = dict(zip(whole, np.fmax(divide(between, independent), overall), strict=True))
    measured = np.array([max(effects[each] for each in zip(*group, strict=True)) for group in tables])
    assumed = 1 + (repeats - 1) * np.minimum(cases / squares, 1)
    return rates, cases**2 / squares / np.maximum(measured, assumed)


def _size(value: float) -> float:
    return abs(math.log(min(max(value, 0.01), 100)))


@dataclass(frozen=True)
class _Ratio:
    """One group's selection ratio. `strict` is at the level of its test, and the other intervals at 95%."""

    value: float
    shown: Interval
    strict: Interval
    before: Interval
    limits: tuple[float, float]

    @cached_property
    def tolerated(self) -> tuple[float, float]:
        """The limits, widened to include the ratio accepted at promotion and a margin."""
        (low, high), accepted = self.limits, self.before.value
        return float(np.fmin(low, accepted / _WORSE)), float(np.fmax(high, accepted * _WORSE))

    def state(self, level: float | None) -> State:
        """Judge the ratio. With a `level`, a significant change since the promotion is also an alarm."""
        (low, high), now, before = self.tolerated, self.strict, self.before
        if low <= self.value <= high:
            # A few cases can land inside the limits by luck, which neither clears a gap nor disproves it.
            if not (low / _SETTLED <= self.shown.low and self.shown.high <= high * _SETTLED):
                return "unclear"
            return "within_limits" if self.limits[0] <= self.value <= self.limits[1] else "as_accepted"
        if now.low > high or now.high < low:
            return "alarm"
        if level is None:
            return "unclear"
        near_end, far_end = (now.low, before.high) if self.value > high else (now.high, before.low)
        with np.errstate(divide="ignore", invalid="ignore"):
            widened = np.log(far_end / before.value) * ndtri(level / 2) / ndtri(0.025)
            margin = np.hypot(np.log(now.value / near_end), widened)
            return "alarm" if abs(np.log(now.value / before.value)) > margin else "unclear"

    def sentence(self, state: State) -> str:
        (low, high), (least, most) = self.limits, self.tolerated
        reach = f"to {self.shown.high:.2f}" if np.isfinite(self.shown.high) else "or more"
        accepted = (
            f"; {self.before.value:.2f} was accepted at promotion" if np.isfinite(self.before.value) else ""
        )
        sentence = f"The ratio could be {self.shown.low:.2f} {reach}, "
        sentence += f"and the limits are {low:.2f} to {high:.2f}{accepted}."
        if low <= self.value <= high or state == "alarm":
            return sentence
        is_plain = math.isfinite(self.value) and not low <= round(self.value, 2) <= high
        why = "chance could explain it among this many people and tests"
        if least <= self.value <= most:
            why = f"it is at most {_WORSE - 1:.0%} beyond what was accepted"
        at = f"At {self.value:.2f} it" if is_plain else "It"
        return f"{sentence} {at} is outside the limits, but does not alert, as {why}."
