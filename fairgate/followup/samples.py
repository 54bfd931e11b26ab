"""Add the results of follow-up samples to a model's random audits."""

from collections.abc import Collection, Sequence

import pandas as pd

from fairgate.config import Config
from fairgate.fairness.looks import Look
from fairgate.followup.matching import CASE
from fairgate.followup.outcomes import findings_of, latest_results, with_outcomes
from fairgate.gate.follow_up import OUTCOME, CellCounts, with_samples
from fairgate.gate.verdict import GateInputs
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.promotion.version import ModelVersion
from fairgate.storage.follow_up_events import SampleDrawn
from fairgate.storage.snapshot import Snapshot


def is_same_model(one: ModelVersion, other: ModelVersion) -> bool:
    """Whether two versions flag the same cases and are judged on the same groups."""
    return (
        one.recorded.model == other.recorded.model and one.signed_config.groups == other.signed_config.groups
    )


def samples_for(version: ModelVersion) -> list[SampleDrawn]:
    """Every sample that counts for a version, whichever version of its model it was drawn for."""
    samples = version.snapshot.state.samples.values()
    return [each for each in samples if is_same_model(version, ModelVersion(version.snapshot, each.version))]


def drawn_cases(snapshot: Snapshot, sample: SampleDrawn) -> pd.DataFrame:
    """A sample's rows, as far as purges have left them."""
    rows = snapshot.rows(sample.drawn)
    rows = pd.DataFrame(columns=CASE) if rows is None else rows
    return rows.astype({ID: "str", YEAR: float, PERIOD: "datetime64[s]"})


def caseloads_of(snapshot: Snapshot, samples: Sequence[SampleDrawn]) -> list[CellCounts]:
    """The counts of the caseload that each sample was drawn from."""
    return [snapshot.files.get_record(each.caseload_counts, CellCounts) for each in samples]


def add_samples(
    snapshot: Snapshot,
    inputs: GateInputs,
    samples: Sequence[SampleDrawn],
    *,
    findings: Collection[int],
    terms: Config,
) -> GateInputs:
    """Gate inputs with these samples, and with the results in the files numbered `findings`.

    Each sample is one more look at the model. `terms` say which class an outcome belongs to.
    """
    evidence = with_samples(
        inputs.evidence,
        followed=[_with_results(snapshot, each, findings, terms) for each in samples],
        caseloads=caseloads_of(snapshot, samples),
    )
    return inputs.model_copy(update={"evidence": evidence, "look": Look.number(len(samples))})


def _with_results(
    snapshot: Snapshot, sample: SampleDrawn, findings: Collection[int], terms: Config
) -> pd.DataFrame:
    """A case that was erased counts as one without a result."""
    counts = snapshot.files.get_record(sample.drawn_counts, CellCounts)
    files = [each for each in findings_of(snapshot, sample.sample) if each.findings in findings]
    results = with_outcomes(latest_results(snapshot, files), terms)
    returned = drawn_cases(snapshot, sample).merge(results[[*CASE, OUTCOME]], on=CASE, validate="1:1")
    return counts.with_results(returned) if len(returned) else counts.to_frame().assign(**{OUTCOME: None})
