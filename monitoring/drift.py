"""Test cases for drift from the reference. An alarm needs a change that is material and significant."""

import math
from collections.abc import Iterator, Mapping

from fairgate.alerts.store import Kind
from fairgate.config.service import Monitoring
from fairgate.fairness.distributions import MIN_CASES
from fairgate.gate.wording import display_name
from fairgate.monitoring.results import Measurement, Results, level_of, state_of
from fairgate.scoring.comparison import Change, Comparison, Distance
from fairgate.scoring.histograms import FIRST_CODE, FLAG, UNIT_FACTOR

ALL_FEATURES = "all features together"
_CRITICAL = 1.5
"""Drift is critical if distance times importance reaches this, as when a tenth of a main feature changes."""
_ADVICE = {
    "drift": "Check the export for a change of unit or definition. If the change is real, retrain.",
    "missing": "Check the export. The model treats blanks as it did in training.",
    "unseen": "The Evidently report charts the common ones. Map them under `data.codes`, or retrain.",
}
_CASELOAD = "See whether the caseload has changed."
_BROKEN_JOIN = "Neither has changed by itself. Check how the export joins its tables."
_PLAUSIBLE = 0.01
"""A p-value above this is consistent with no change."""
_KOLMOGOROV_95 = 1.36
_FEWER_BLANKS = "The export may have been mended. Check that blanks were not filled with a stand-in value."


def measure_drift(
    cases: Comparison,
    settings: Monitoring,
    importances: Mapping[str, float],
    capacities: Mapping[str, float],
    share: float = 1,
) -> Results:
    """Test each feature, score, mix of groups and flag rate, with this `share` of a month's error rate."""
    if cases.people < MIN_CASES:
        note = f"Drift: the cases count as {cases.people:.0f} people, and a test needs {MIN_CASES}."
        return Results(untested=[note])
    layout, features = cases.layout, cases.reference.features
    level = level_of("columns", settings) * share / (3 * len(layout.bins))
    distances = {each.name: each for each in cases.distances(layout.bins) if each.people >= MIN_CASES}

    def measurement(kind: Kind, change: Distance, sentence: str, advice: str = "") -> Measurement:
        material = change.size >= (settings.min_shift if kind == "drift" else settings.min_share)
        p_value = change.p_value() if material else 1
        return Measurement(
            kind=kind,
            subject=change.name,
            value=change.size,
            sentence=sentence,
            state=state_of(material=material, significant=p_value < level),
            advice=advice or (_ADVICE[kind] if change.name in features else _CASELOAD),
            size=change.size,
            at_most=change.size + _KOLMOGOROV_95 / change.people**0.5 if p_value > _PLAUSIBLE else math.inf,
            critical=not advice and change.size * importances.get(change.name, 0) >= _CRITICAL,
            importance=importances.get(change.name),
            fewer_blanks=advice == _FEWER_BLANKS,
        )

    found = []
    for each in cases.changes("blank"):
        sentence = f"'{each.name}' is blank in {each.now:.1%} of cases, {_against(each)}"
        found.append(
            measurement("missing", each.distance, sentence, _FEWER_BLANKS * (each.now < each.before))
        )
    for each in (each for each in cases.changes("unknown") if each.people_now >= MIN_CASES):
        sentence = f"In '{each.name}', {each.now:.1%} of values are new or rare codes, {_against(each)}"
        found.append(
            measurement("unseen", each.distance._replace(size=max(each.now - each.before, 0)), sentence)
        )
    units = _changes_of_unit(cases)
    for name in (name for name in distances if name not in layout.pairs and name != FLAG):
        sentence = (
            f"'{name}' differs from the reference by {distances[name].size:.2f}, where 0 is the same and 1 "
            f"is wholly different.{units.get(name, '')}"
        )
        found.append(measurement("drift", distances[name], sentence))

    # A change in either feature of a pair can change their correlation, which then needs no alert.
    changed = {each.subject for each in found if each.state != "within_limits"}
    links = [
        distances[name] for name, pair in layout.pairs.items() if name in distances and not changed & {*pair}
    ]
    if worst := max(links, key=lambda each: each.size, default=None):
        before, now = (each[layout.slices[worst.name]][FIRST_CODE + 1] for each in cases.values)
        sentence = (
            f"Of the related features, {worst.name} have changed most in their link: they are both high or "
            f"both low in {now:.0%} of cases, against {before:.0%} in the reference."
        )
        found.append(measurement("drift", worst._replace(name=ALL_FEATURES), sentence, _BROKEN_JOIN))

    lacking = [name for name in features if name not in distances and name not in layout.place_columns]
    untested = [f"Drift in '{name}': too few cases have a value, or share one." for name in lacking]
    if cases.reference.coarse:
        untested = ["Drift: the reference's rows were purged. Retrain for a new one."]
    return Results([*found, *_flag_rates(cases, settings, capacities, share)], untested)


def _against(change: Change) -> str:
    return f"against {change.before:.1%} in the reference."


def _changes_of_unit(cases: Comparison) -> dict[str, str]:
    """Return a sentence for each number that is mostly far from its usual size."""
    sizes = {"high": f"over {UNIT_FACTOR} times", "low": f"under 1/{UNIT_FACTOR} of"}
    return {
        each.name: f" In {each.now:.0%} of cases it is {sizes[symptom]} its usual size."
        for symptom in ("high", "low")
        for each in cases.changes(symptom)
        if each.now > each.before + 0.5
    }


def _flag_rates(
    cases: Comparison, settings: Monitoring, capacities: Mapping[str, float], share: float
) -> Iterator[Measurement]:
    """Test each class's flag rate against the rate that the capacity implies for these places."""
    if not capacities:
        return
    overall = cases.reference.places[""].shares[cases.layout.slices[FLAG]][FIRST_CODE:]
    level = level_of("flag_rate", settings) * share / len(capacities)
    for each, usual in zip(cases.flag_rates(), overall, strict=True):
        capacity = max(capacities[each.name], 1e-4)  # A rule may have flagged nobody when it was gated.
        expected = capacity * each.before / usual if usual and each.before else capacity
        here = "" if abs(expected / capacity - 1) < 0.1 else f", or {expected:.1%} for these places"
        factor = _factor(each.now, expected)
        material = factor >= settings.flag_rate_factor
        p_value = each.p_value() if material else 0
        yield Measurement(
            kind="flag_rate",
            subject=each.name,
            value=each.now,
            sentence=f"{each.now:.1%} of cases are flagged for {display_name(each.name)}, against a "
            f"capacity of {capacity:.1%}{here}.",
            state=state_of(material=material, significant=p_value < level),
            advice="Look for drift that explains it, or set new cut-offs with `retrain --caseload`.",
            size=factor,
            at_most=max(_factor(end, expected) for end in each.interval())
            if p_value > _PLAUSIBLE
            else math.inf,
            critical=factor >= 2,
        )


def _factor(rate: float, expected: float) -> float:
    return max(rate, expected) / max(min(rate, expected), expected / 100)
