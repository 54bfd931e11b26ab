"""Selection ratios, which need no outcomes, against the limits and what was accepted at promotion."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fairgate.config.monitoring import Monitoring
from fairgate.core.clock import today
from fairgate.fairness.distributions import MIN_CASES
from fairgate.fairness.intervals import CASES, NINETY_FIVE, Interval, Level, ratio
from fairgate.gate.between import waives
from fairgate.gate.evidence import Evidence, Table, group_label, pool_evidence
from fairgate.gate.policy import Policy
from fairgate.gate.wording import per_thousand, spoken
from fairgate.monitoring.results import BUDGET, Measured, Measurement, state_of

_WORSE = 1.15
_UNKNOWN = Interval(*np.full(3, np.nan))


def measure_disparity(
    window: Evidence,
    earlier: Sequence[Evidence],
    accepted: Evidence,
    *,
    policy: Policy,
    references: Mapping[str, str],
    settings: Monitoring,
) -> Measured:
    """Each group is tested in this window and, for a small but lasting gap, in the recent windows
    added up.
    """
    if set(policy.effects.values()) == {"neutral"}:
        return Measured(untested=["Disparity: no class has an adverse or a helpful effect."])
    if not window.tables:
        return Measured(untested=["Disparity: the file has no group's column."])
    result = Measured()
    if lacking := [
        name for name in policy.groups if (name,) not in {table.attributes for table in window.tables}
    ]:
        result.untested.append(f"Disparity by {', '.join(lacking)}: the file lacks the column.")
    spans = {"": window} | (
        {f"Over the last {len(earlier) + 1} windows: ": pool_evidence([*earlier, window])} if earlier else {}
    )
    names = [name for name, effect in policy.effects.items() if effect != "neutral"]
    found: dict[str, Measurement] = {}
    for opening, evidence in spans.items():
        for table in evidence.tables:
            reference = group_label([references.get(name, "") for name in table.attributes])
            sizes = np.asarray(table.audited)[..., CASES].sum(axis=(1, 2))
            if reference not in table.labels or sizes[table.labels.index(reference)] < MIN_CASES:
                if len(table.attributes) == 1 and not opening:
                    result.untested.append(
                        f"Disparity by {table.name}: the reference group has under {MIN_CASES} cases."
                    )
                continue
            # Whole groups are few and matter most, so they get half of the budget to themselves.
            peers = sum(
                len(t.groups) - 1 for t in evidence.tables if len(t.attributes) == len(table.attributes)
            )
            level = Level(
                settings.false_alarms * BUDGET["disparity"] / (2 * len(spans) * len(names) * max(peers, 1)),
                True,
            )
            for name in names:
                for each in _measure_table(
                    evidence, table, accepted, name, reference, policy, level, opening
                ):
                    known = found.get(each.subject)
                    # A gap that this window no longer shows is not raised again from the older ones.
                    if known is None or (each.state == "alarm" and known.state == "unclear"):
                        found[each.subject] = (
                            each if known is None else each.model_copy(update={"value": known.value})
                        )
    result.measurements = _without_echoes(list(found.values()), window)
    return result


def subject_of(attribute: str, group: str, name: str) -> str:
    return f"{attribute}: {group} ({name})"


def _ratios(
    evidence: Evidence, table: Table | None, name: str, reference: str, level: Level
) -> dict[str, Interval]:
    if table is None or reference not in table.labels or name not in evidence.classes:
        return {}
    rates = evidence.sample(table, name).rate("selection_rate", level)
    ratios = ratio(rates, rates.at(table.labels.index(reference)))
    return {label: ratios.at(row) for row, label in enumerate(table.labels) if label != reference}


def _measure_table(
    evidence: Evidence,
    table: Table,
    accepted: Evidence,
    name: str,
    reference: str,
    policy: Policy,
    level: Level,
    opening: str,
) -> list[Measurement]:
    signed_table = next((each for each in accepted.tables if each.attributes == table.attributes), None)
    signed = _ratios(accepted, signed_table, name, reference, level)
    plain = _ratios(evidence, table, name, reference, NINETY_FIVE)
    rates = dict(zip(table.labels, evidence.sample(table, name).rate("selection_rate").value, strict=True))
    measurements = []
    for label, now in _ratios(evidence, table, name, reference, level).items():
        before = signed.get(label, _UNKNOWN)
        waived = [
            w.limits
            for w in policy.waivers_on(today())
            if waives(w, "selection_rate", name, table.name, label)
        ]
        limits = (
            waived[0] if waived else policy.gate.rule(name, policy.effects[name], "selection_rate").limits
        )
        low, high = np.fmin(limits[0], before.value / _WORSE), np.fmax(limits[1], before.value * _WORSE)
        value = float(now.value) if rates[reference] else math.inf if rates[label] else 1
        # Proven either to lie beyond what was accepted, or to have moved there since the promotion.
        with np.errstate(divide="ignore", invalid="ignore"):
            apart = np.log(now.value / before.value)
            upward = now.low > high or apart > np.hypot(
                np.log(now.value / now.low), np.log(before.high / before.value)
            )
            downward = now.high < low or -apart > np.hypot(
                np.log(now.high / now.value), np.log(before.value / before.low)
            )
        state = state_of(
            material=not low <= value <= high, significant=bool(upward if value > high else downward)
        )
        at_promotion = f"; {before.value:.2f} was accepted at promotion" if np.isfinite(before.value) else ""
        interval = f"{plain[label].low:.2f} " + (
            f"to {plain[label].high:.2f}" if rates[reference] else "or more"
        )
        measurements.append(
            Measurement(
                kind="disparity",
                subject=subject_of(table.name, label, name),
                value=min(value, 100),
                sentence=f"{opening}Of 1,000 people in “{label}”, {per_thousand(rates[label])} are "
                "flagged for "
                f"{spoken(name)}; in “{reference}”, {per_thousand(rates[reference])}. "
                f"The ratio could be {interval}, "
                f"and the limits are {limits[0]:.2f} to {limits[1]:.2f}{at_promotion}.",
                # A few cases can land inside the limits by luck, which neither clears a gap nor disproves it.
                state="unclear"
                if state == "sound"
                and not (low / 1.2 <= plain[label].low and plain[label].high <= high * 1.2)
                else state,
                advice="Tell the compliance officer today. Check this group's rows in the export; "
                "if no fault explains it, consider `fairgate suspend`.",
                size=abs(math.log(min(max(value, 0.01), 100))),
                critical=policy.effects[name] == "adverse",
                whole_group=len(table.attributes) == 1,
            )
        )
    return measurements


def _without_echoes(measurements: list[Measurement], window: Evidence) -> list[Measurement]:
    """An intersection raises no alert of its own when one of its attributes already has."""
    alarmed = {each.subject for each in measurements if each.state == "alarm"}
    singles = {table.name: table.labels for table in window.tables if len(table.attributes) == 1}
    echoes = {
        subject_of(table.name, label, name)
        for table in window.tables
        if len(table.attributes) > 1
        for name in window.classes
        if any(
            subject_of(part, group, name) in alarmed for part in table.attributes for group in singles[part]
        )
        for label in table.labels
    }
    return [
        each.model_copy(update={"state": "explained"})
        if each.subject in echoes and each.state == "alarm"
        else each
        for each in measurements
    ]
