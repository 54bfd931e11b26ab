"""Recompute a version's decision and its later judgements, from count tables or from the stored rows."""

import math
from collections.abc import Iterator
from dataclasses import replace

from fairgate.config import Config
from fairgate.core.errors import RecordError
from fairgate.gate import method_1
from fairgate.gate.alpha_spending import Look
from fairgate.gate.decision import Decision
from fairgate.gate.evidence import Evidence
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import GateInputs
from fairgate.gate.wording import describe_newly_cleared
from fairgate.promotion.evidence_tests import failed_checks
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import RESULT_SOURCES, Judgement, Reassessment
from fairgate.storage.ledger import replay
from fairgate.storage.old_formats import lacks_share
from fairgate.storage.state import State
from fairgate.storage.workspace import Snapshot

# The model's libraries are imported where rows are counted, so that checking an evidence pack needs none.


def replay_decision(version: ModelVersion) -> str:
    """Raise unless a version's evidence reproduces its checks and verdict. Return a note of what was done."""
    state, recorded = version.snapshot.state, version.recorded
    recompute(version.gate_inputs, version.policy, version.decision)
    row_files = [recorded.caseload, *(state.batches[number].stored for number in recorded.batches)]
    row_files += [state.samples[number].drawn for number in recorded.samples]
    row_files += [state.findings[number].stored for number in recorded.findings]
    if any(stored and stored.key in state.purged for stored in row_files):
        return (
            f"Rows behind version {version.number} were purged. Its count tables give the same verdict: "
            f"{recorded.verdict}."
        )
    recompute(_with_follow_up(version, _inputs_from_rows(version)), version.policy, version.decision)
    return (
        f"The stored rows and model of version {version.number} give the same checks and verdict: "
        f"{recorded.verdict}."
    )


def recompute(inputs: GateInputs, policy: Policy, decision: Decision) -> None:
    """Raise unless the count tables give the recorded verdict and checks, by the recorded method."""
    again, _ = inputs.model_copy(update={"method": decision.method}).judge(policy, draws=0)
    if again.verdict != decision.verdict or not _same_checks(again, decision):
        raise RecordError(
            f"Version {decision.version} does not recompute to its recorded checks and verdict."
        )


def judgements_of(state: State, version: int) -> Iterator[tuple[int, Reassessment, Judgement]]:
    """Yield the entry number, event and judgement of each later test whose count tables were stored."""
    for entry in state.entries:
        if (event := entry.event).kind == "reassessment" and event.version == version:
            yield from ((entry.number, event, each) for each in event.judgements if each.evidence)


def recompute_judgement(
    entry: int,
    event: Reassessment,
    judgement: Judgement,
    inputs: GateInputs,
    policy: Policy,
    decision: Decision,
) -> None:
    """Raise unless the count tables give the recorded verdict, and fail and clear the same checks."""
    again, _ = inputs.judge(policy, draws=0)
    agrees = (again.verdict, inputs.method) == (judgement.verdict, judgement.method)
    if event.source in RESULT_SOURCES:
        agrees &= tuple(describe_newly_cleared(decision, again)) == judgement.cleared
    if not lacks_share(judgement):
        failed = [check.name for check in failed_checks(again, event.source)]
        agrees &= tuple(failed or judgement.failures) == judgement.failed_checks
        agrees &= judgement.share == (inputs.look or Look()).share
    if not agrees:
        raise RecordError(f"The look at version {event.version} in entry {entry} does not recompute.")


def replay_reassessments(version: ModelVersion) -> list[str]:
    """Recompute each later judgement from its count tables, and the latest on results from the rows too."""
    snapshot, files, notes = version.snapshot, version.snapshot.files, []
    judgements = list(judgements_of(snapshot.state, version.number))
    for entry, event, judgement in judgements:
        assert judgement.evidence is not None
        inputs = files.get_record(judgement.evidence, GateInputs)
        policy = files.get_record(judgement.policy or version.recorded.policy, Policy)
        recompute_judgement(entry, event, judgement, inputs, policy, version.decision)
        if (
            event.source not in RESULT_SOURCES
            or event is not snapshot.state.latest[version.number, event.source]
        ):
            continue
        look = f"the look in entry {entry}"
        if snapshot.state.purged_at > event.entries_seen:
            notes.append(f"There has been a purge since {look}, so its rows were not counted.")
        elif _rows_reproduce(version, event, inputs.evidence):
            notes.append(f"The stored rows give the count tables of {look}: {judgement.verdict}.")
        else:
            raise RecordError(f"The stored rows do not give the count tables of {look}.")
    if judgements:
        count = len(judgements)
        notes.insert(0, f"Later looks at version {version.number} that recompute to their verdicts: {count}.")
    return notes


def _rows_reproduce(version: ModelVersion, event: Reassessment, recorded: Evidence) -> bool:
    from fairgate.followup.basis import add_findings, stretches, tested_classes
    from fairgate.followup.samples import add_samples, samples_for
    from fairgate.followup.sent_flags import VersionFlags

    workspace = version.snapshot.workspace
    then = Snapshot(workspace, replay(workspace.ledger.links()[: event.entries_seen]))
    version = ModelVersion(then, version.number)
    random = version.random_inputs.evidence
    terms = then.files.get_record(event.outcome_terms or version.recorded.config, Config)
    if event.source == "investigators":
        flags = VersionFlags(version, terms, alone=lacks_share(event.judgements[0]))
        runs, basis = flags.runs, flags.basis
        if event.judgements[0].method == "1":
            # Method 1 chose the runs with the largest surplus of results, and ignored unnamed people.
            least = method_1.RESULTS_PER_MISSING
            runs = [replace(run, unnamed_months=frozenset()) for run in runs]
            found = stretches(runs, tested_classes(version.policy), least)
            basis = max(found, key=lambda each: each.results - least * each.missing, default=None)
        return basis is not None and add_findings(random, runs, basis)[0] == recorded
    # The judgement stopped at the first sample on which the model failed.
    samples, findings = samples_for(version), then.state.findings
    return any(
        add_samples(
            version, random, samples[:count], findings=findings, terms=terms, pooling=recorded.pooling
        )
        == recorded
        for count in range(len(samples), 0, -1)
    )


def _same_checks(first: Assessment, second: Assessment) -> bool:
    ours, theirs = _values(first), _values(second)
    return ours.keys() == theirs.keys() and all(
        math.isclose(ours[key], theirs[key], abs_tol=1e-9) for key in ours
    )


def _values(assessment: Assessment) -> dict[tuple[str | None, ...], float]:
    return {
        (check.test, check.class_, check.attribute, check.group, check.status): check.value or 0
        for check in assessment.checks
    }


def _with_follow_up(version: ModelVersion, inputs: GateInputs) -> GateInputs:
    snapshot, recorded = version.snapshot, version.recorded
    if recorded.outcome_terms is None:
        return inputs
    from fairgate.followup.samples import add_samples

    stored = version.gate_inputs
    evidence = add_samples(
        version,
        inputs.evidence,
        [snapshot.state.samples[number] for number in recorded.samples],
        findings=recorded.findings,
        terms=snapshot.files.get_record(recorded.outcome_terms, Config),
        pooling=stored.evidence.pooling,
    )
    return inputs.model_copy(update={"evidence": evidence, "look": stored.look})


def _inputs_from_rows(version: ModelVersion) -> GateInputs:
    from fairgate.audits.stored import StoredAudits
    from fairgate.evaluation.gate_inputs import gather_gate_inputs
    from fairgate.evaluation.predictions import StoredModel

    snapshot, recorded, config = version.snapshot, version.recorded, version.signed_config
    audits = StoredAudits(snapshot, config=config, batches=recorded.batches)
    if audits.data_hash(version.years) != recorded.data_hash:
        raise RecordError(f"The stored rows are not those that version {version.number} was gated on.")
    caseload = snapshot.rows(recorded.caseload)
    first = ModelVersion(snapshot, recorded.follows or version.number)
    champion = None
    if recorded.champion and version.gate_inputs.evidence.paired:
        rival = ModelVersion(snapshot, recorded.champion).bundle
        champion = StoredModel(rival, config).predict(
            audits.cases([recorded.test_year], rival.manifest.recipe), caseload
        )
    model = StoredModel(version.bundle, config)
    return gather_gate_inputs(
        model,
        model.flag(audits.cases([recorded.test_year], version.bundle.manifest.recipe), caseload),
        champion=champion,
        comparison=version.gate_inputs.champion,
        references=version.gate_inputs.references,
        today=version.gate_inputs.today,
        pooling=first.gate_inputs.evidence.pooling,
    )
