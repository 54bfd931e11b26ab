"""Selection ratios, which need no outcomes, against the limits and what was accepted at promotion."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairgate.config.monitoring import Monitoring
from fairgate.core.clock import today
from fairgate.fairness.distributions import MIN_CASES
from fairgate.fairness.intervals import CASES, NINETY_FIVE, NO_ESTIMATE, Interval, Level, ratio
from fairgate.gate.between import find_waiver
from fairgate.gate.evidence import Evidence, Table, group_label, pool_evidence
from fairgate.gate.policy import Policy
from fairgate.gate.wording import per_thousand, spoken
from fairgate.monitoring.people import EVERYONE, count_once, times_across
from fairgate.monitoring.results import Measured, Measurement, State, level_of
from fairgate.storage.windows import Range, Turnover

_WORSE = 1.15
"""How far beyond a ratio that was accepted at promotion a new one may lie."""
_SETTLED = 1.2
"""How far beyond the limits the 95% interval may reach, if the ratio is to count as within them."""
_WORTH_ADDING = 1.5
"""Windows are added up if together they hold this many windows' worth of different people."""
_ADDED_SHARE = 2 / 3
"""The share of the false alarms that goes to the windows added up, when they are."""
_ADDED_LOOKS = 8 / 12
"""Successive sums share most of their cases, so twelve tests of them err as often as eight separate ones."""
_WHOLE_GROUPS = 0.8
"""Their share of the false alarms, beside intersections. They are few, and matter most."""
_CLASS_WEIGHTS = {"adverse": 3, "helpful": 1}
_ADVICE = (
    "Tell the compliance officer today. Check this group's rows in the export; "
    "if no fault explains it, consider `fairgate suspend`."
)


@dataclass(frozen=True, repr=False)
class Counted:
    """What is kept of a window, so that later ones can be added to it."""

    flags: Evidence
    turnover: Turnover


def measure_disparity(
    window: Counted,
    earlier: Sequence[Counted],
    accepted: Evidence,
    *,
    policy: Policy,
    references: Mapping[str, str],
    settings: Monitoring,
) -> Measured:
    """Test each group's selection ratio in this window, and in the recent windows added up.

    The second test finds a small but lasting gap.
    """
    names = [name for name, effect in policy.effects.items() if effect != "neutral"]
    if not names:
        return Measured(untested=["Disparity: no class has an adverse or a helpful effect."])
    if not window.flags.tables:
        return Measured(untested=["Disparity: the file has no group's column."])
    alike = [each for each in [*earlier, window] if each.flags.layout == window.flags.layout]
    added = _added_up(alike)
    level = level_of("disparity", settings)
    test = _DisparityTest(accepted, policy, references, names, level * (1 - _ADDED_SHARE) if added else level)
    found = {each.subject: each for each in test.measure(window.flags)}
    if added:
        opening = f"Over the last {len(alike)} windows: "
        added_test = replace(test, false_alarms=level * _ADDED_SHARE / _ADDED_LOOKS, by_group=True)
        for pooled in added_test.measure(added):
            pooled = pooled.model_copy(update={"sentence": opening + pooled.sentence})
            latest = found.get(pooled.subject)
            if latest is None:
                found[pooled.subject] = pooled
            # A gap that this window no longer shows is not raised again from the older ones.
            elif latest.state == "unclear" and pooled.state == "alarm":
                found[pooled.subject] = pooled.model_copy(
                    update={"value": latest.value, "range": latest.range}
                )
    return Measured(_without_echoes(list(found.values()), window.flags), test.untested(window.flags))


def _added_up(windows: Sequence[Counted]) -> Evidence | None:
    """The windows' flags together, with each person once. None if they are much the same people."""
    if len(windows) < 2:
        return None
    times = times_across([each.turnover for each in windows])
    if len(windows) / times[EVERYONE] < _WORTH_ADDING:
        return None
    return count_once(pool_evidence([each.flags for each in windows]), times)


def subject_of(attribute: str, group: str, name: str) -> str:
    """Name the subject of a disparity alert, as in "sex: women (overpayment)"."""
    return f"{attribute}: {group} ({name})"


@dataclass(frozen=True, repr=False)
class _DisparityTest:
    accepted: Evidence
    policy: Policy
    references: Mapping[str, str]
    names: Sequence[str]
    """The error classes to test."""
    false_alarms: float
    by_group: bool = False
    """Give each group an equal share, which favours small ones. Otherwise each attribute gets one."""

    def measure(self, evidence: Evidence) -> Iterator[Measurement]:
        for table in evidence.tables:
            if not self._has_reference(table):
                continue
            for name in self.names:
                yield from self._measure_table(evidence, table, name, self._level(evidence, table, name))

    def _level(self, evidence: Evidence, table: Table, name: str) -> Level:
        """Share the false alarms out among the classes, and then among the groups."""
        weights = {each: _CLASS_WEIGHTS[self.policy.effects[each]] for each in self.names}
        share = weights[name] / sum(weights.values())
        alike = [each for each in evidence.tables if len(each.attributes) == len(table.attributes)]
        if len(alike) < len(evidence.tables):
            share *= _WHOLE_GROUPS if len(table.attributes) == 1 else 1 - _WHOLE_GROUPS
        if self.by_group:
            tests = sum(len(each.groups) - 1 for each in alike)
        else:
            tests = len(alike) * (len(table.groups) - 1)
        return Level(self.false_alarms * share / max(tests, 1), exact=True)

    def untested(self, window: Evidence) -> list[str]:
        """Say which attributes cannot be tested in a window, and why."""
        singles = {table.name: table for table in window.tables if len(table.attributes) == 1}
        lacking = [name for name in self.policy.groups if name not in singles]
        sentences = [f"Disparity by {', '.join(lacking)}: the file lacks the column."] if lacking else []
        for name, table in singles.items():
            if not self._has_reference(table):
                sentences.append(f"Disparity by {name}: the reference group has under {MIN_CASES} cases.")
        return sentences

    def _reference(self, table: Table) -> str:
        return group_label([self.references.get(name, "") for name in table.attributes])

    def _has_reference(self, table: Table) -> bool:
        reference = self._reference(table)
        sizes = np.asarray(table.audited)[..., CASES].sum(axis=(1, 2))
        return reference in table.labels and bool(sizes[table.labels.index(reference)] >= MIN_CASES)

    def _limits(self, name: str, attribute: str, group: str) -> tuple[float, float]:
        waiver = find_waiver(self.policy.waivers_on(today()), "selection_rate", name, attribute, group)
        if waiver:
            return waiver.limits
        return self.policy.gate.rule(name, self.policy.effects[name], "selection_rate").limits

    def _measure_table(
        self, evidence: Evidence, table: Table, name: str, level: Level
    ) -> Iterator[Measurement]:
        reference = self._reference(table)
        accepted_table = next(
            (each for each in self.accepted.tables if each.attributes == table.attributes), None
        )
        accepted = _ratios(self.accepted, accepted_table, name, reference, level)
        shown = _ratios(evidence, table, name, reference, NINETY_FIVE)
        rates = dict(
            zip(table.labels, evidence.sample(table, name).rate("selection_rate").value, strict=True)
        )
        for label, now in _ratios(evidence, table, name, reference, level).items():
            before = accepted.get(label, NO_ESTIMATE)
            limits = self._limits(name, table.name, label)
            if rates[reference]:
                value = float(now.value)
                interval = f"{shown[label].low:.2f} to {shown[label].high:.2f}"
            else:
                value = math.inf if rates[label] else 1
                interval = f"{shown[label].low:.2f} or more"
            at_promotion = (
                f"; {before.value:.2f} was accepted at promotion" if np.isfinite(before.value) else ""
            )
            sentence = (
                f"Of 1,000 people in “{label}”, {per_thousand(rates[label])} are flagged for {spoken(name)}; "
                f"in “{reference}”, {per_thousand(rates[reference])}. The ratio could be {interval}, "
                f"and the limits are {limits[0]:.2f} to {limits[1]:.2f}{at_promotion}."
            )
            state = _state(value, now=now, shown=shown[label], before=before, limits=limits)
            outside_limits = not limits[0] <= value <= limits[1]
            if outside_limits and state != "alarm":
                rounds_inside = limits[0] <= round(value, 2) <= limits[1]
                at = f"At {value:.2f} it" if math.isfinite(value) and not rounds_inside else "It"
                sentence += f" {at} is outside the limits, but {_why_no_alert(value, before, limits)}."
            yield Measurement(
                kind="disparity",
                subject=subject_of(table.name, label, name),
                value=min(value, 100),
                range=Range.between(float(shown[label].low), float(shown[label].high), limits),
                sentence=sentence,
                state=state,
                advice=_ADVICE,
                size=abs(math.log(min(max(value, 0.01), 100))),
                critical=self.policy.effects[name] == "adverse",
                whole_group=len(table.attributes) == 1,
                outside_limits=outside_limits,
            )


def _ratios(
    evidence: Evidence, table: Table | None, name: str, reference: str, level: Level
) -> dict[str, Interval]:
    """Each group's selection rate over the reference group's."""
    if table is None or reference not in table.labels or name not in evidence.classes:
        return {}
    rates = evidence.sample(table, name).rate("selection_rate", level)
    ratios = ratio(rates, rates.at(table.labels.index(reference)))
    return {label: ratios.at(row) for row, label in enumerate(table.labels) if label != reference}


def _tolerated(before: Interval, limits: tuple[float, float]) -> tuple[float, float]:
    """The limits, stretched to take in what was accepted at promotion and a little more."""
    return float(np.fmin(limits[0], before.value / _WORSE)), float(np.fmax(limits[1], before.value * _WORSE))


def _why_no_alert(value: float, before: Interval, limits: tuple[float, float]) -> str:
    low, high = _tolerated(before, limits)
    if low <= value <= high:
        return f"does not alert, as it is at most {_WORSE - 1:.0%} beyond what was accepted"
    return "does not alert, as chance could explain it among this many people and tests"


def _state(
    value: float, *, now: Interval, shown: Interval, before: Interval, limits: tuple[float, float]
) -> State:
    """Judge a ratio. `now` and `before` are at the level of the test, and `shown` is at 95%."""
    low, high = _tolerated(before, limits)
    if low <= value <= high:
        # A few cases can land inside the limits by luck, which neither clears a gap nor disproves it.
        settled = low / _SETTLED <= shown.low and shown.high <= high * _SETTLED
        if not settled:
            return "unclear"
        return "within_limits" if limits[0] <= value <= limits[1] else "as_accepted"
    # Proven either to lie beyond what was accepted, or to have moved there since the promotion.
    if value > high:
        proven = now.low > high or _surely_above(now, before)
    else:
        proven = now.high < low or _surely_above(before, now)
    return "alarm" if proven else "unclear"


def _surely_above(first: Interval, second: Interval) -> bool:
    """Whether one ratio exceeds another by more than their margins together, on the log scale."""
    with np.errstate(divide="ignore", invalid="ignore"):
        margin = np.hypot(np.log(first.value / first.low), np.log(second.high / second.value))
        return bool(np.log(first.value / second.value) > margin)


def _without_echoes(measurements: list[Measurement], window: Evidence) -> list[Measurement]:
    """Mark an intersection's alarm as explained when one of its own attributes has an alarm too."""
    alarmed = {each.subject for each in measurements if each.state == "alarm"}
    echoes: set[str] = set()
    for name in window.classes:
        alarmed_attributes = {
            table.name
            for table in window.tables
            if len(table.attributes) == 1 and _subjects(table, name) & alarmed
        }
        for table in window.tables:
            if len(table.attributes) > 1 and alarmed_attributes.intersection(table.attributes):
                echoes |= _subjects(table, name) & alarmed
    return [
        each.model_copy(update={"state": "explained"}) if each.subject in echoes else each
        for each in measurements
    ]


def _subjects(table: Table, name: str) -> set[str]:
    return {subject_of(table.name, label, name) for label in table.labels}
