"""Set investigators' findings beside those of auditors who could not see the flag."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from fairgate.followup.matching import CASE
from fairgate.followup.outcomes import findings_of, latest_results, with_outcomes
from fairgate.followup.samples import drawn_cases, samples_for
from fairgate.followup.sent_flags import VersionFlags
from fairgate.gate.follow_up import FLAG, OUTCOME, WEIGHT
from fairgate.intake.read import PERIOD, YEAR
from fairgate.scoring.flags import KEY
from fairgate.storage.casework_figures import BlindComparison

_INVESTIGATED = " by investigators"


def compare_with_auditors(flags: VersionFlags) -> Iterator[BlindComparison]:
    """One comparison for each class whose flags were audited in a follow-up sample of this model."""
    samples = list(_audited(flags))
    if not samples:
        return
    case = [KEY, YEAR, PERIOD]
    audited = flags.twins.keyed(pd.concat(samples)).dropna(subset=OUTCOME).drop_duplicates(case, keep="last")
    investigated = flags.sent.dropna(subset=OUTCOME)[[*case, OUTCOME]]
    for name in flags.version.policy.effects:
        own = audited[audited[FLAG] == name]
        if own.empty:
            continue
        overlap = own.merge(investigated, on=case, suffixes=("", _INVESTIGATED))
        auditors, investigators = overlap[OUTCOME] == name, overlap[OUTCOME + _INVESTIGATED] == name
        more, fewer = int((investigators & ~auditors).sum()), int((auditors & ~investigators).sum())
        yield BlindComparison(
            flag=name,
            audited=len(own),
            hit_rate=float(np.average(own[OUTCOME] == name, weights=own[WEIGHT])),
            overlap=len(overlap),
            both=int((auditors & investigators).sum()),
            only_investigators=more,
            only_auditors=fewer,
            p_value=float(binomtest(more, more + fewer).pvalue) if more + fewer else None,
        )


def _audited(flags: VersionFlags) -> Iterator[pd.DataFrame]:
    snapshot = flags.snapshot
    for sample in samples_for(flags.version):
        results = with_outcomes(latest_results(snapshot, findings_of(snapshot, sample.sample)), flags.terms)
        audited = drawn_cases(snapshot, sample).merge(results[[*CASE, OUTCOME]], on=CASE)
        if len(audited):
            yield audited
