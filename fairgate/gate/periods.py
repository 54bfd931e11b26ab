"""Decide whether a caseload may be pooled with the random audits, and pool several periods.

A false positive rate is computed from a flag rate and from outcomes. If those come from different periods or
populations, the estimate is biased for both.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from fairgate.fairness.intervals import (
    CASES,
    SQUARES,
    WEIGHT,
    ConfidenceLevel,
    Floats,
    difference,
    proportion,
)
from fairgate.fairness.rates import CaseloadSample, Pooling, with_design_effects
from fairgate.gate.evidence import CountTable, Evidence, pool_evidence
from fairgate.gate.results import Finding
from fairgate.gate.wording import describe_group, display_name, per_thousand

_STRAY_DATES = 0.01
_DISAGREEMENT_ALPHA = 0.01
"""The familywise probability of reporting a disagreement when the audits are a random sample of the
caseload."""


def pooling_for(years: pd.Series, audit_years: Collection[int]) -> Pooling:
    """Return "all" if cases with these `years` are from the audits' period. Undated cases are not."""
    return "all" if len(years) and years.isin(audit_years).mean() >= 1 - _STRAY_DATES else "none"


def check_flag_rates(evidence: Evidence, classes: Collection[str]) -> tuple[Evidence, list[Finding]]:
    """Stop the pooling if any group's flag rate differs significantly between the caseload and the audits.

    Returns the evidence to judge, and a finding that names the clearest difference.
    """
    if evidence.everyone.caseload is None or evidence.pooling == "outcomes":
        return evidence, []
    tables = evidence.attribute_tables
    level = ConfidenceLevel(
        _DISAGREEMENT_ALPHA / max(len(classes) * sum(len(each.groups) for each in tables), 1), exact=True
    )
    gaps = []
    for name in classes:
        for table in tables:
            sample = evidence.sample(table, name)
            assert isinstance(sample, CaseloadSample)
            audits = sample.audited.rate("selection_rate", level)
            caseload = proportion(sample.caseload[:, 0], sample.caseload[:, 1], level)
            gap = difference(audits, caseload)
            # One flagged audit is too few to show a higher rate, and this interval is unreliable there.
            several = sample.audited.flags[:, 0, CASES] > 1
            margins = np.maximum(np.where(several, gap.low, -1), -gap.high)
            for row in np.flatnonzero(margins > 0):
                sentence = (
                    f"Of 1,000 people in {describe_group(table.labels[row], table.name)}, "
                    f"{per_thousand(audits.value[row])} are flagged for {display_name(name)} in the random "
                    f"audits, and {per_thousand(caseload.value[row])} in the caseload."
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
    """Pool the audits of several periods, each with the flag rates of its own caseload if it has one.

    Each period's flag rates are weighted by its audits, so that the pooled flag rates and the pooled outcomes
    describe the same mixture of periods.
    """
    parts = [check_flag_rates(part, classes)[0] for part in parts]
    pooled = pool_evidence(parts)
    if not any(part.pooling == "all" for part in parts):
        return pooled
    tables = []
    for place, table in enumerate([pooled.everyone, *pooled.tables]):
        rows = {group: row for row, group in enumerate(table.groups)}
        sums, squares, deviations = np.zeros((3, len(rows), len(pooled.classes)))
        for part in parts:
            part_table = [part.everyone, *part.tables][place]
            flags, indices = _flag_tallies(part_table, part), [rows[group] for group in part_table.groups]
            sums[indices] += flags[..., WEIGHT]
            if part.pooling == "all":
                # The caseloads may hold the same people, so assume perfectly correlated sampling errors.
                deviations[indices] += np.sqrt(flags[..., SQUARES])
            else:
                squares[indices] += flags[..., SQUARES]
        changes = {"caseload": sums.tolist(), "caseload_squares": (squares + deviations**2).tolist()}
        tables.append(table.model_copy(update=changes))
    return pooled.model_copy(
        update={"everyone": tables[0], "tables": tuple(tables[1:]), "pooling": "outcomes"}
    )


def _flag_tallies(table: CountTable, period: Evidence) -> Floats:
    """Return a period's tallies by group and flag, scaled to the total weight of its audits."""
    audits: Floats = np.asarray(table.audited).sum(axis=1)
    if (effects := period.audit_effects(table)) is not None:
        audits = with_design_effects(audits, effects[..., 0].max(axis=1, keepdims=True))
    if period.pooling != "all":
        return audits
    caseload = table.caseload_tallies
    if table.caseload_effects:
        caseload = with_design_effects(caseload, np.max(table.caseload_effects, axis=1, keepdims=True))
    both = _scale_to_total(caseload, _effective_size(caseload))
    both += (1 - period.overlap) * _scale_to_total(audits, _effective_size(audits))
    return _scale_to_total(both, audits[..., WEIGHT].sum())


def _effective_size(tallies: Floats) -> float:
    return float(tallies[..., WEIGHT].sum() ** 2 / tallies[..., SQUARES].sum())


def _scale_to_total(tallies: Floats, total: float) -> Floats:
    factor = total / tallies[..., WEIGHT].sum()
    scaled: Floats = tallies * [1, factor, factor**2]
    return scaled
