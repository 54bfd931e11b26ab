"""Have cases moved away from the reference? An alarm needs a material change as well as significance."""

from collections.abc import Callable, Iterator, Mapping

from fairgate.alerts.store import Kind
from fairgate.config.monitoring import Monitoring
from fairgate.fairness.distributions import MIN_CASES
from fairgate.monitoring.results import Measured, Measurement, level_of, state_of
from fairgate.scoring.comparison import Comparison
from fairgate.scoring.histograms import FIRST_CODE, FLAG, UNIT_FACTOR

ALL_FEATURES = "all features together"
_CRITICAL = 1.5
"""Distance times importance: a wholly changed minor feature, or a tenth of a leading one."""
_ADVICE = {
    "drift": "Check the export for a change of unit or definition. If the change is real, retrain.",
    "missing": "Check the export. The model treats blanks as it did in training.",
    "unseen": "The Evidently report charts the common ones. Map them under `data.codes`, or retrain.",
}
_FEWER_BLANKS = "The export may have been mended. Check that blanks were not filled with a stand-in value."


def measure_drift(
    cases: Comparison,
    settings: Monitoring,
    importances: Mapping[str, float],
    capacities: Mapping[str, float],
    share: float = 1,
) -> Measured:
    """Test each feature, score, mix of groups and flag rate, with this `share` of a month's false alarms."""
    if cases.people < MIN_CASES:
        return Measured(
            untested=[f"Drift: the cases count as {cases.people:.0f} people, and a test needs {MIN_CASES}."]
        )
    layout, features = cases.layout, cases.reference.features
    level = level_of("columns", settings) * share / (3 * len(layout.bins))
    result = Measured()

    def add(
        kind: Kind,
        name: str,
        size: float,
        sentence: str,
        p_value: Callable[[], float],
        *,
        fewer: bool = False,
    ) -> None:
        least = settings.min_shift if kind == "drift" else settings.min_share
        advice = _ADVICE[kind] if name in features else "See whether the caseload has changed."
        result.measurements.append(
            Measurement(
                kind=kind,
                subject=name,
                value=size,
                sentence=sentence,
                state=state_of(material=size >= least, significant=size >= least and p_value() < level),
                advice=_FEWER_BLANKS if fewer else advice,
                size=size,
                critical=not fewer and size * importances.get(name, 0) >= _CRITICAL,
                importance=importances.get(name),
                fewer_blanks=fewer,
            )
        )

    for each in cases.changes("blank"):
        sentence = (
            f"'{each.name}' is blank in {each.now:.1%} of cases, against {each.before:.1%} in the reference."
        )
        add(
            "missing",
            each.name,
            abs(each.now - each.before),
            sentence,
            each.p_value,
            fewer=each.now < each.before,
        )
    for each in cases.changes("unknown"):
        if each.people_now >= MIN_CASES:
            sentence = f"In '{each.name}', {each.now:.1%} of values are new or rare codes, "
            sentence += f"against {each.before:.1%} in the reference."
            add("unseen", each.name, max(each.now - each.before, 0), sentence, each.p_value)
    units = _changes_of_unit(cases)
    distances = {each.name: each for each in cases.distances(layout.bins) if each.people >= MIN_CASES}
    for name, distance in distances.items():
        if name not in layout.pairs and name != FLAG:
            sentence = (
                f"'{name}' differs from the reference by {distance.size:.2f}, where 0 is the same and 1 is "
                f"wholly different.{units.get(name, '')}"
            )
            add("drift", name, distance.size, sentence, distance.p_value)
    if cases.reference.coarse:
        result.untested.append("Drift: the reference's rows were purged. Retrain for a new one.")
    elif untested := [
        name for name in features if name not in distances and name not in layout.place_columns
    ]:
        result.untested += [
            f"Drift in '{name}': too few cases have a value, or share one." for name in untested
        ]

    # Where one of two features has changed, so may their relation, and one more alert would say nothing new.
    changed = {each.subject for each in result.measurements if each.state != "within_limits"}
    pairs = [
        distances[name]
        for name, pair in layout.pairs.items()
        if name in distances and changed.isdisjoint(pair)
    ]
    if worst := max(pairs, key=lambda each: each.size, default=None):
        together = [100 * each[layout.slices[worst.name]][FIRST_CODE + 1] for each in cases.values]
        sentence = (
            f"{worst.name} are both high or both low in {together[1]:.0f}% of cases, against "
            f"{together[0]:.0f}% in the reference. Of the related features, their link has changed most."
        )
        add("drift", ALL_FEATURES, worst.size, sentence, worst.p_value)
        result.measurements[
            -1
        ].advice = "Neither has changed by itself. Check how the export joins its tables."
    result.measurements += _flag_rates(cases, settings, capacities, share)
    return result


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
    """Test each class's share of flags. It must be far from these places' part of the capacity."""
    if not capacities:
        return
    overall = cases.reference.places[""].shares[cases.layout.slices[FLAG]][FIRST_CODE:]
    level = level_of("flag_rate", settings) * share / len(capacities)
    for each, usual in zip(cases.flag_rates(), overall, strict=True):
        capacity = capacities[each.name]
        expected = capacity * each.before / usual if usual and each.before else capacity
        factor = max(each.now, expected) / max(min(each.now, expected), expected / 100)
        here = "" if abs(expected / capacity - 1) < 0.1 else f", or {expected:.1%} for these places"
        material = factor >= settings.flag_rate_factor
        yield Measurement(
            kind="flag_rate",
            subject=each.name,
            value=each.now,
            sentence=f"{each.now:.1%} of cases are flagged for {each.name}, against a capacity of "
            f"{capacity:.1%}{here}.",
            state=state_of(material=material, significant=material and each.p_value() < level),
            advice="Look for drift that explains it, or set new cut-offs with `retrain --caseload`.",
            size=factor,
            critical=factor >= 2,
        )
