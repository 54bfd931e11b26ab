"""retest -> plan -> check for leaks -> fit -> choose -> gate -> record -> report -> publish"""

from filelock import FileLock
from prefect import flow

from fairgate.audits.caseload import CaseloadFile
from fairgate.core.clock import today
from fairgate.promotion.admission import earlier_decision
from fairgate.promotion.version import ModelVersion
from fairgate.tasks import follow_up, service, training
from fairgate.tasks.parallel import run_each
from fairgate.tasks.run import name_run, open_run, reads_queries
from fairgate.training.plan import Plan


@flow(name="fairgate-retrain", persist_result=False)
@reads_queries("caseload")
def retrain(
    workspace: str,
    year: int | None = None,
    caseload: str | None = None,
    mitigate: bool = False,
    promote: bool = True,
) -> int:
    """Train, gate and record a candidate, and return its version. One that fails is still a completed run."""
    opened = open_run(workspace, "retrain")
    with service.published_afterwards(opened) as finished, FileLock(opened.store / "retrain.lock"):
        snapshot = service.retest(opened)
        unaudited = training.read_caseload(snapshot, caseload) if caseload else None
        plan = training.plan(snapshot, year, unaudited, mitigate=mitigate, promote=promote)
        name_run(opened, "retrain", plan.test_year)
        if repeated := earlier_decision(snapshot.state, plan.inputs_hash, today()):
            version = ModelVersion(snapshot, repeated)
        else:
            version = _decide(plan, unaudited, mitigate=mitigate)
        if version.snapshot.state.findings:
            version = follow_up.add_earlier_results(version)
        finished.append(training.report(version))
    return version.number


def _decide(plan: Plan, caseload: CaseloadFile | None, *, mitigate: bool) -> ModelVersion:
    plan = training.check_features(plan)
    fitted = run_each(training.fit, ({"plan": plan, "length": length} for length in plan.training_windows))
    candidate = training.choose(list(fitted))
    if mitigate:
        candidate = training.mitigate(plan, candidate)
    return training.record(training.gate(plan, candidate, caseload))
