"""Decide whether a caseload may be pooled with the random audits.

A false positive rate is computed from a flag rate and from outcomes. If those come from different periods or
populations, the result is true of neither.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from fairgate.fairness.intervals import Level, difference, proportion
from fairgate.fairness.rates import Pooling, WithCaseload
from fairgate.gate.evidence import Evidence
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
            margins = np.maximum(gap.low, -gap.high)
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
