"""The tasks that store findings, and test the model on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fairgate.alerts.raising import clear_refusal
from fairgate.followup import investigators, outcomes, settle
from fairgate.followup.investigators import FindingsIntake
from fairgate.followup.other_versions import share_evidence
from fairgate.followup.outcomes import FindingsFile
from fairgate.followup.results import FindingsResult
from fairgate.followup.samples import samples_for
from fairgate.promotion.decide import Origin
from fairgate.promotion.retest import retest
from fairgate.promotion.version import ModelVersion
from fairgate.storage.casework_figures import Caseworks
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Snapshot, Workspace
from fairgate.tasks.base import run_id, run_url, show_report, stage

_current_actor: ContextVar[Actor | None] = ContextVar("given_by", default=None)


@stage("read")
def read_sample_results(snapshot: Snapshot, source: str, sample: int) -> FindingsFile:
    version = ModelVersion(snapshot, snapshot.state.sample(sample).version)
    return outcomes.read_findings(source, version.config_in_service, blind=True)


@stage("store and judge", retries=1)
def settle_sample(workspace: Workspace, file: FindingsFile, sample: int) -> FindingsResult:
    return settle.take_results(workspace, file, sample, _origin())


@stage("read")
def read_investigators_results(snapshot: Snapshot, source: str) -> FindingsFile:
    return outcomes.read_findings(source, ModelVersion.champion(snapshot).config_in_service)


@stage("store and judge", retries=1)
def take_findings(workspace: Workspace, file: FindingsFile) -> FindingsIntake:
    taken = investigators.take_findings(workspace, file, _actor())
    clear_refusal(workspace, file.name)
    return taken


@stage("report")
def report_findings(workspace: Workspace, taken: FindingsIntake) -> FindingsResult:
    from fairgate.followup.casework_report import findings_result, report_casework

    caseworks = [report_casework(workspace, number, judged) for number, judged in taken.versions.items()]
    if page := caseworks[-1].report:
        show_report(workspace, "findings", page, f"/findings/{caseworks[-1].version}/report")
    return findings_result(workspace, taken, caseworks)


@stage("compare with investigators")
def compare_with_investigators(workspace: Workspace, sample: int) -> None:
    """Add a sample's results to the report on investigators' findings, if its model has one."""
    snapshot = workspace.snapshot()
    for casework in Caseworks(workspace.database).all():
        if snapshot.state.sample(sample) in samples_for(ModelVersion(snapshot, casework.version)):
            from fairgate.followup.casework_report import report_casework

            report_casework(workspace, casework.version)


@stage("add follow-up results", retries=1)
def add_earlier_results(version: ModelVersion) -> ModelVersion:
    workspace = version.snapshot.workspace
    number = settle.apply_earlier_results(workspace, version.number, _origin())
    retest(workspace, number)
    share_evidence(workspace)
    return ModelVersion(workspace.snapshot(), number)


def _origin() -> Origin:
    return Origin(_actor(), run_id(), run_url())


def _actor() -> Actor:
    return _current_actor.get() or Actor.system_user()


@contextmanager
def acting_as(actor: Actor) -> Iterator[None]:
    """Record the block's findings under this actor. It is not a flow parameter, which anyone could forge."""
    token = _current_actor.set(actor)
    try:
        yield
    finally:
        _current_actor.reset(token)
