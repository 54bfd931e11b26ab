"""The tasks that read, validate and store audits."""

from typing import TYPE_CHECKING

from fairgate.audits.closing import close_due_years
from fairgate.core.errors import DataError
from fairgate.core.progress import say
from fairgate.intake.results import BatchResult
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import show_table, stage

if TYPE_CHECKING:
    from fairgate.audits.batch import Batch


@stage("read")
def read(workspace: Workspace, source: str, *, replace: bool) -> "Batch":
    # Great Expectations takes seconds to import, and most scheduled runs find no file.
    from fairgate.audits.batch import Batch
    from fairgate.promotion.version_data import columns_to_keep

    snapshot = workspace.snapshot()
    batch = Batch(snapshot, source, replace=replace, kept=columns_to_keep(snapshot))
    batch.read()
    return batch


@stage("validate", run_name="validate {batch.name}")
def validate(batch: "Batch") -> "Batch":
    batch.validate()
    return batch


@stage("store", run_name="store {batch.name}")
def store(batch: "Batch") -> BatchResult:
    from fairgate.alerts.raising import alert_on_batch
    from fairgate.audits.ingest import store_batch

    workspace = batch.snapshot.workspace
    result = alert_on_batch(workspace, store_batch(batch, Actor.system_user()))
    row = result.model_dump(include={"file", "status", "rows", "quarantined"})
    show_table(workspace, "batch", [row | {"problems": " ".join(result.problems)}])
    return result


@stage("close complete years")
def close_years(workspace: Workspace) -> None:
    try:
        close_due_years(workspace)
    except DataError as error:
        say(f"No year was closed. {error}")
