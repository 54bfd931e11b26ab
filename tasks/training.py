"""The stages from stored audits, or a submitted model, to a recorded decision."""

from collections.abc import Sequence

from fairgate.audits import caseload as caseloads
from fairgate.audits.caseload import CaseloadFile
from fairgate.audits.erasures import Erasures
from fairgate.core.progress import say
from fairgate.followup.other_versions import share_evidence, with_shared_tests
from fairgate.gate.wording import TEST_NAMES
from fairgate.promotion.decide import Origin, record_decision
from fairgate.promotion.gating import Gated, gate_candidate, gate_model
from fairgate.promotion.submission import Submission, SubmitOptions, read_submission
from fairgate.promotion.submitted_gate import bundle_submission
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import Actor
from fairgate.storage.snapshot import Snapshot
from fairgate.tasks.artifacts import show_report, show_table, show_text
from fairgate.tasks.base import stage
from fairgate.tasks.run import run_id, run_url
from fairgate.training import candidates, feature_checks, remedies
from fairgate.training.candidates import Candidate
from fairgate.training.plan import Plan, plan_retraining


@stage("read the caseload")
def read_caseload(snapshot: Snapshot, source: str, submission: Submission | None = None) -> CaseloadFile:
    """Read it for a candidate, and for the champion too if that has other inputs."""
    champion = [ModelVersion(snapshot, number).features for number in snapshot.state.lineage[-1:]]
    needed = submission.facts.features if submission else None
    return caseloads.read_caseload(
        source, snapshot.config, Erasures(snapshot), needed=needed, wanted=champion
    )


@stage("plan")
def plan(
    snapshot: Snapshot, year: int | None, caseload: CaseloadFile | None, *, mitigate: bool, promote: bool
) -> Plan:
    return plan_retraining(snapshot, year=year, caseload=caseload, mitigate=mitigate, promote=promote)


@stage("read the model")
def read_model(snapshot: Snapshot, options: SubmitOptions, year: int | None) -> Submission:
    return read_submission(snapshot, options, year)


@stage("set the cut-offs")
def set_cutoffs(
    snapshot: Snapshot, submission: Submission, caseload: CaseloadFile | None
) -> tuple[Plan, bytes]:
    return bundle_submission(snapshot, submission, caseload)


@stage("check for leaks")
def check_features(plan: Plan) -> Plan:
    return feature_checks.check_features(plan)


@stage("fit", run_name="fit the {length}-year window", retries=1)
def fit(plan: Plan, length: int) -> Candidate:
    return candidates.fit_window(plan, length)


@stage("choose a window", retries=0)
def choose(fitted: Sequence[Candidate]) -> Candidate:
    return candidates.choose(fitted)


@stage("search for a fairer candidate", retries=1)
def mitigate(plan: Plan, candidate: Candidate) -> Candidate:
    return remedies.mitigate(plan, candidate)


@stage("gate")
def gate(plan: Plan, candidate: Candidate, caseload: CaseloadFile | None) -> Gated:
    snapshot = plan.audits.snapshot.workspace.snapshot()
    return with_shared_tests(gate_candidate(snapshot, plan, candidate, caseload))


@stage("gate a submitted model")
def gate_submitted(plan: Plan, bundle: bytes, caseload: CaseloadFile | None) -> Gated:
    return with_shared_tests(gate_model(plan.audits.snapshot.workspace.snapshot(), plan, bundle, caseload))


@stage("record", retries=1)
def record(gated: Gated) -> ModelVersion:
    workspace = gated.snapshot.workspace
    number = record_decision(workspace, gated, Origin(Actor.system_user(), run_id(), run_url()))
    share_evidence(workspace)
    return ModelVersion(workspace.snapshot(), number)


@stage("report")
def report(version: ModelVersion) -> ModelVersion:
    """Show the verdict, the checks that did not pass and a link to the report as the run's artifacts."""
    workspace, decision = version.snapshot.workspace, version.decision
    heading = f"{decision.name}, version {version.number}: verdict {decision.verdict} ({version.standing})"
    say(heading)
    show_text(workspace, "verdict", [heading, *decision.to_acknowledge])
    show_table(
        workspace,
        "classes",
        (
            {"class": name}
            | {key: _rounded(getattr(result, key)) for key in ("flagged", "recall", "precision", "auc")}
            for name, result in decision.classes.items()
        ),
    )
    show_table(
        workspace,
        "open-checks",
        (
            {
                "test": TEST_NAMES[check.test],
                "class": check.class_,
                "group": check.group,
                "status": check.status,
            }
            | {key: _rounded(getattr(check, key)) for key in ("value", "low", "high")}
            for check in decision.checks
            if check.leads_to != "pass"
        ),
    )
    show_report(workspace, "decision", version.recorded.report, f"/decisions/{version.number}")
    return version


def _rounded(figure: float | None) -> float | None:
    return None if figure is None else round(figure, 3)
