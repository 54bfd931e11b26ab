"""store -> retrain -> gate -> (review) -> champion"""

from filelock import FileLock
from prefect import flow

from fairgate.storage.workspace import Workspace
from fairgate.tasks import outward, training
from fairgate.tasks.parallel import run_each
from fairgate.training.candidates import choose


@flow(name="fairgate-retrain", persist_result=False)
def retrain(
    workspace: str, year: int | None = None, caseload: str | None = None, mitigate: bool = False
) -> int:
    """A blocked candidate is a completed run, with an artifact that says why. Gives the version."""
    with FileLock(Workspace(workspace).store / "retrain.lock"):
        plan, version = training.plan(workspace, year, caseload, mitigate)
        if version is None:
            fits = ({"workspace": workspace, "plan": plan, "window": window} for window in plan.windows)
            candidate = choose(list(run_each(training.fit_window, fits)))
            if mitigate:
                candidate = training.find_fairer(workspace, plan, candidate)
            version = training.decide(workspace, plan, candidate)
    training.publish_verdict(workspace, version)
    outward.send_alerts(workspace)
    outward.register(workspace)
    return version
