"""Find the failures and follow-up samples of other versions that bear on a model. Pure, like `rules`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from fairgate.promotion.precedence import other_decisions_on_model
from fairgate.storage.events import RESULT_SOURCES, DecisionMade, SampleDrawn, Source
from fairgate.storage.files import StoredFile
from fairgate.storage.state import State


@dataclass(frozen=True)
class FailedEvidence:
    """Count tables on which a version failed."""

    entry: int
    version: int
    source: Source | None
    """The source of the evidence. None for the decision on the test year."""
    inputs: StoredFile
    policy: StoredFile
    files: Collection[str]

    @property
    def is_on_results(self) -> bool:
        """Whether it rests on a follow-up sample or on investigators' findings."""
        return self.source in RESULT_SOURCES


@dataclass(frozen=True)
class SharedEvidence:
    same_trees: list[FailedEvidence]
    """Failures of other versions of the same model."""
    other_trees: list[FailedEvidence]
    """Failures of other models on the results of flagged cases."""
    samples: list[SampleDrawn]
    """Samples with results that were drawn from another model's flags."""
    entries: tuple[int, ...]
    """The ledger entries that hold all of these."""


def evidence_for(state: State, version: int) -> SharedEvidence:
    """Return the evidence of other versions that bears on a recorded one."""
    return evidence_for_model(state, state.decision(version).model.sha256, state.same_trees(version), version)


def evidence_for_model(
    state: State, model_hash: str, same_trees: Collection[int], version: int | None = None
) -> SharedEvidence:
    """Return the evidence that bears on a model. A candidate has no `version` yet."""
    failures = [each for each in standing_failures(state) if each.version != version]
    own = [each for each in failures if each.version in same_trees]
    others = [each for each in failures if each.version not in same_trees and each.is_on_results]
    samples = [
        sample
        for number, sample in state.samples.items()
        if number in state.results_at and state.decision(sample.version).model.sha256 != model_hash
    ]
    entries = [each.entry for each in own + others]
    if others or samples:
        entries += state.results_at.values()  # The model's own samples can clear what those raise.
    return SharedEvidence(own, others, samples, tuple(sorted(set(entries))))


def has_untested_evidence(state: State, version: int) -> bool:
    """Return whether other versions' evidence has changed since this version was tested on it."""
    last = state.latest.get((version, "other_versions"))
    return evidence_for(state, version).entries != (last.considered if last else ())


def standing_failures(state: State) -> list[FailedEvidence]:
    """Return the failures that no correction has undone, oldest first.

    A failure on stored audits lapses when those audits change, because every version is then retested on
    them. A failure on results lapses once the results have been corrected and the model no longer fails.
    """
    failures = [*_failures_on_audits(state), *_failures_on_results(state)]
    return sorted(failures, key=lambda failure: failure.entry)


def _failures_on_audits(state: State) -> Iterator[FailedEvidence]:
    def unchanged(years: Collection[int], since: int) -> bool:
        return all(state.audits_changed_at.get(year, 0) <= since for year in years)

    for number, decision in state.decisions.items():
        entry, year = state.decided_at[number], decision.test_year
        if decision.verdict == "fail" and not decision.follows and unchanged([year], entry):
            batches = (state.batches[batch] for batch in decision.batches)
            files = [batch.file_hash for batch in batches if year in batch.years]
            yield FailedEvidence(entry, number, None, decision.evidence, decision.policy, files)
    for entry, event in state.failed_reassessments.items():
        is_direct = event.source not in (*RESULT_SOURCES, "other_versions")
        if is_direct and unchanged(event.years, event.entries_seen):
            for each in event.judgements:
                if each.failures and each.evidence and each.policy:
                    yield FailedEvidence(
                        entry, event.version, event.source, each.evidence, each.policy, each.files
                    )


def _failures_on_results(state: State) -> list[FailedEvidence]:
    """Return each model's latest failure on each source. Only corrected results can undo one."""
    standing: dict[tuple[str, Source | None], FailedEvidence] = {}
    for judged, failed in _judgements_on_results(state):
        key = state.decision(judged.version).model.sha256, judged.source
        if failed:
            standing[key] = judged
        elif key in standing and _were_corrected(state, judged.source, standing[key].entry, judged.entry):
            del standing[key]
    return list(standing.values())


def _judgements_on_results(state: State) -> Iterator[tuple[FailedEvidence, bool]]:
    for number in state.judged_on_results:
        event = state.entries[number - 1].event
        if isinstance(event, DecisionMade):
            files = [state.findings[each].file_hash for each in event.findings]
            judged = FailedEvidence(number, event.version, "sample", event.evidence, event.policy, files)
            yield judged, event.verdict == "fail"
        elif event.kind == "reassessment":
            (each,) = event.judgements
            assert each.evidence is not None
            policy = each.policy or state.decision(event.version).policy
            judged = FailedEvidence(number, event.version, event.source, each.evidence, policy, each.files)
            yield judged, event.failed


def _were_corrected(state: State, source: Source | None, after: int, before: int) -> bool:
    events = (entry.event for entry in state.entries[after:before])
    return any(
        each.kind == "findings" and each.corrected and (each.sample is not None) == (source == "sample")
        for each in events
    )


def results_of(state: State, sample: int) -> int:
    """Return how many of a sample's cases have a result."""
    return sum(each.new for each in state.findings.values() if each.sample == sample)


def samples_drawn_for(state: State, versions: Collection[int]) -> list[SampleDrawn]:
    return [each for each in state.samples.values() if each.version in versions]


def open_samples(state: State, version: int) -> list[str]:
    """Return a warning for the signer about each sample that the version's report does not fully cover."""
    seen = state.decision(version).findings
    versions = [version, *(twin.version for twin in other_decisions_on_model(state, version))]
    points = []
    for sample in samples_drawn_for(state, versions):
        drawn = f"Follow-up sample {sample.sample} was drawn for version {sample.version}"
        if any(
            each.sample == sample.sample and each.findings not in seen for each in state.findings.values()
        ):
            points.append(
                f"{drawn}, which has the same trees. Its results are not in this report: read theirs."
            )
        elif missing := sample.cases - results_of(state, sample.sample):
            points.append(f"{drawn}, and {missing:,} of its {sample.cases:,} results are still outstanding.")
    return points
