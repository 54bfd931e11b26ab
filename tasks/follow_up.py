"""The stages from a file of findings to a new judgement of the model."""

from fairgate.followup import outcomes, settle
from fairgate.followup.outcomes import FindingsFile
from fairgate.followup.results import FindingsResult
from fairgate.promotion.decide import Origin
from fairgate.promotion.retest import retest
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import Actor
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import stage
from fairgate.tasks.run import run_id, run_url


@stage("read")
def read_sample_results(snapshot: Snapshot, source: str, sample: int) -> FindingsFile:
    version = ModelVersion(snapshot, snapshot.state.sample(sample).version)
    return outcomes.read_findings(source, version.config_in_service)


@stage("store and judge", retries=1)
def settle_sample(workspace: Workspace, file: FindingsFile, sample: int) -> FindingsResult:
    return settle.take_results(workspace, file, sample, _origin())


@stage("add follow-up results", retries=1)
def add_earlier_results(version: ModelVersion) -> ModelVersion:
    workspace = version.snapshot.workspace
    number = settle.catch_up(workspace, version.number, _origin())
    retest(workspace, number)
    return ModelVersion(workspace.snapshot(), number)


def _origin() -> Origin:
    return Origin(Actor.system_user(), run_id(), run_url())
