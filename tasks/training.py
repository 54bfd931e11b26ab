"""Tasks that train, gate and register a candidate."""

from fairgate.promotion import decide as retrain
from fairgate.promotion.version import load_decision
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import step, text_artifact
from fairgate.training import candidates
from fairgate.training import remedies as mitigate
from fairgate.training.candidates import Candidate
from fairgate.training.plan import Plan, plan_retraining


@step("plan and screen", retries=2)
def plan(workspace: str, year: int | None, caseload: str | None, mitigated: bool) -> tuple[Plan, int | None]:
    """With the plan, the earlier decision that it could only repeat."""
    opened = Workspace(workspace)
    planned = plan_retraining(opened, year=year, caseload=caseload, mitigate=mitigated)
    return planned, planned.decided(opened.state())


@step("fit a window", retries=1)
def fit_window(workspace: str, plan: Plan, window: int) -> Candidate:
    return candidates.fit_window(Workspace(workspace), plan, window)


@step("search for a fairer candidate", retries=1)
def find_fairer(workspace: str, plan: Plan, candidate: Candidate) -> Candidate:
    return mitigate.mitigate(Workspace(workspace), plan, candidate)


@step("gate and record", retries=2)
def decide(workspace: str, plan: Plan, candidate: Candidate) -> int:
    return retrain.decide(Workspace(workspace), plan, candidate, Actor.system_user())


@step("publish the verdict", retries=2)
def publish_verdict(workspace: str, version: int) -> None:
    opened = Workspace(workspace)
    state = opened.state()
    decision = load_decision(opened, state, version)
    heading = f"{decision.name}, version {version}: verdict {decision.verdict} ({state.standing(version)})"
    text_artifact(
        "verdict", [heading, *decision.to_acknowledge, opened.files.locate(state.decision(version).report)]
    )
