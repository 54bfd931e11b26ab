"""Decide whether a caseload may be pooled with the random audits.

A false positive rate is computed from a flag rate and from outcomes. If those come from different periods or
populations, the result is true of neither.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from fairgate.fairness.intervals import CASES, SQUARES, WEIGHT, Floats, Level, difference, proportion
from fairgate.fairness.rates import Pooling, WithCaseload, with_effects
from fairgate.gate.evidence import Evidence, Table, pool_evidence
from fairgate.gate.results import Finding
from fairgate.gate.wording import per_thousand, spoken

_STRAY_DATES = 0.01
_FALSE_ALARMS = 0.01
"""The chance of reporting any disagreement where the audits are a random sample of the caseload."""


def pooling_for(years: pd.Series, audit_years: Collection[int]) -> Pooling:
    """Return "all" if cases with these `years` are from the audits' period. Undated cases are not."""
    return "all" if len(years) and years.isin(audit_years).mean() >= 1 - _STRAY_DATES else "none"


def check_flag_rates(evidence: Evidence, classes: Collection[str]) -> tuple[Evidence, list[Finding]]:
    """Stop the pooling if any group's flag rate in the caseload differs from its audits' beyond chance.

    Returns the evidence to judge, and a finding that names the clearest difference.
    """
    if evidence.everyone.caseload is None or evidence.pooling == "outcomes":
        return evidence, []
    tables = [table for table in evidence.tables if len(table.attributes) == 1]
    level = Level(_FALSE_ALARMS / max(len(classes) * sum(len(each.groups) for each in tables), 1), exact=True)
    gaps = []
    for name in classes:
        for table in tables:
            sample = evidence.sample(table, name)
            assert isinstance(sample, WithCaseload)
            audits = sample.audited.rate("selection_rate", level)
            caseload = proportion(sample.caseload[:, 0], sample.caseload[:, 1], level)
            gap = difference(audits, caseload)
            # One flagged audit is too few to show a higher rate, and this interval is unreliable there.
            several = sample.audited.flags[:, 0, CASES] > 1
            margins = np.maximum(np.where(several, gap.low, -1), -gap.high)
            for row in np.flatnonzero(margins > 0):
                sentence = (
                    f"Of 1,000 people in “{table.labels[row]}” ({spoken(table.name)}), "
                    f"{per_thousand(audits.value[row])} are flagged for {spoken(name)} in the random audits, "
                    f"and {per_thousand(caseload.value[row])} in the caseload."
                )
                gaps.append((margins[row], sentence))
    if not gaps:
        return evidence, []
    judged_on = "follow-up audits" if evidence.everyone.followed else "random audits"
    finding = Finding(
        leads_to="review",
        kind="flag_rates",
        title="The caseload and the random audits disagree on who is flagged",
        message=max(gaps)[1],
        detail=f"Chance does not explain that, so wrong flags were judged on the {judged_on} alone.",
    )
    return evidence.model_copy(update={"pooling": "none"}), [finding]


def pool_periods(parts: Sequence[Evidence], classes: Collection[str]) -> Evidence:
    """Add up the audits of several periods, each with the flag rates of its own caseload if it has one.

    Each period's flag rates weigh as much as its audits do, so that the pooled flag rates and the pooled
    outcomes describe the same mixture of periods.
    """
    parts = [check_flag_rates(part, classes)[0] for part in parts]
    pooled = pool_evidence(parts)
    if not any(part.pooling == "all" for part in parts):
        return pooled
    tables = []
    for place, table in enumerate([pooled.everyone, *pooled.tables]):
        rows = {group: row for row, group in enumerate(table.groups)}
        sums, squares, spreads = np.zeros((3, len(rows), len(pooled.classes)))
        for part in parts:
            own = [part.everyone, *part.tables][place]
            flags, at = _flag_tallies(own, part), [rows[group] for group in own.groups]
            sums[at] += flags[..., WEIGHT]
            if part.pooling == "all":
                # Caseloads may hold the same people, so their errors are taken to be fully correlated.
                spreads[at] += np.sqrt(flags[..., SQUARES])
            else:
                squares[at] += flags[..., SQUARES]
        changes = {"caseload": sums.tolist(), "caseload_squares": (squares + spreads**2).tolist()}
        tables.append(table.model_copy(update=changes))
    return pooled.model_copy(
        update={"everyone": tables[0], "tables": tuple(tables[1:]), "pooling": "outcomes"}
    )


def _flag_tallies(table: Table, period: Evidence) -> Floats:
    """Return a period's cases by group and flag, scaled to weigh as much as its audits."""
    audits: Floats = np.asarray(table.audited).sum(axis=1)
    if (effects := period.audit_effects(table)) is not None:
        audits = with_effects(audits, effects[..., 0].max(axis=1, keepdims=True))
    if period.pooling != "all":
        return audits
    caseload = table.caseload_tallies
    if table.caseload_effects:
        caseload = with_effects(caseload, np.max(table.caseload_effects, axis=1, keepdims=True))
    both = _scaled(caseload, _effective_size(caseload))
    both += (1 - period.overlap) * _scaled(audits, _effective_size(audits))
    return _scaled(both, audits[..., WEIGHT].sum())


def _effective_size(tallies: Floats) -> float:
    return float(tallies[..., WEIGHT].sum() ** 2 / tallies[..., SQUARES].sum())


def _scaled(tallies: Floats, total: float) -> Floats:
    factor = total / tallies[..., WEIGHT].sum()
    scaled: Floats = tallies * [1, factor, factor**2]
    return scaled
