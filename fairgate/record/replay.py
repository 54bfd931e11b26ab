"""Recompute a recorded verdict, from its count tables or from the stored rows and model."""

import math

from fairgate.config import Config
from fairgate.core.errors import RecordError, UsageError
from fairgate.gate.decision import Decision
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import METHOD, GateInputs
from fairgate.promotion.version import ModelVersion


def replay_decision(version: ModelVersion) -> str:
    """Raise unless the version's evidence gives its recorded checks and verdict. Says what was recomputed."""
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
    """Raise unless the count tables give the recorded verdict and checks."""
    if decision.method != METHOD:
        raise UsageError(
            f"This decision used gate method {decision.method}. Install the Fairgate that its report names."
        )
    again, _ = inputs.judge(policy)
    if again.verdict != decision.verdict or not _same_checks(again, decision):
        raise RecordError(
            f"Version {decision.version} does not recompute to its recorded checks and verdict."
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

    return add_samples(
        snapshot,
        inputs,
        [snapshot.state.samples[number] for number in recorded.samples],
        findings=recorded.findings,
        terms=snapshot.files.get_record(recorded.outcome_terms, Config),
    )


def _inputs_from_rows(version: ModelVersion) -> GateInputs:
    # Only now, so that checking an evidence pack does not import the model's libraries.
    from fairgate.audits.stored import StoredAudits
    from fairgate.evaluation.gate_inputs import gather_gate_inputs
    from fairgate.evaluation.predictions import StoredModel

    snapshot, recorded, config = version.snapshot, version.recorded, version.signed_config
    audits = StoredAudits(snapshot, config=config, batches=recorded.batches)
    if audits.data_hash(version.years) != recorded.data_hash:
        raise RecordError(f"The stored rows are not those that version {version.number} was gated on.")
    caseload = snapshot.rows(recorded.caseload)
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
    )
