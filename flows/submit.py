"""The submit flow: read an outside model, set its cut-offs, gate it and record the decision."""

from filelock import FileLock
from prefect import flow

from fairgate.core.clock import today
from fairgate.promotion.admission import earlier_decision
from fairgate.promotion.submission import SubmitOptions
from fairgate.promotion.version import ModelVersion
from fairgate.tasks import follow_up, service, training
from fairgate.tasks.base import name_run, open_run


@flow(name="fairgate-submit", persist_result=False)
def submit(
    workspace: str,
    score: str | None = None,
    rules: str | None = None,
    model: str | None = None,
    class_: str | None = None,
    threshold: float | None = None,
    year: int | None = None,
    caseload: str | None = None,
) -> int:
    """Gate and record a model that was made outside Fairgate, and return its version."""
    opened = open_run(workspace, "submit")
    with service.published_afterwards(opened) as finished, FileLock(opened.store / "retrain.lock"):
        snapshot = service.retest(opened)
        submission = training.read_model(
            snapshot, SubmitOptions(score, rules, model, class_, threshold), year
        )
        name_run(opened, "submit", submission.test_year)
        unaudited = training.read_caseload(snapshot, caseload, submission) if caseload else None
        plan, bundle = training.set_cutoffs(snapshot, submission, unaudited)
        if repeated := earlier_decision(snapshot.state, plan.inputs_hash, today()):
            version = ModelVersion(snapshot, repeated)
        else:
            version = training.record(training.gate_submitted(plan, bundle, unaudited))
        if version.snapshot.state.findings:
            version = follow_up.add_earlier_results(version)
        finished.append(training.report(version))
    return version.number
