"""The user who is acting on a workspace, and the steps that surround each action."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path

from fairgate.core.clock import today
from fairgate.core.errors import FairgateError, redact_errors
from fairgate.promotion.service import ServiceChange, service_change
from fairgate.promotion.signatures import check_signer
from fairgate.storage.events import Actor
from fairgate.storage.inputs import Inputs
from fairgate.storage.ledger import CheckedChain
from fairgate.storage.workspace import Snapshot, Workspace

log = logging.getLogger("fairgate")
service_log = logging.getLogger("fairgate.service")

Schedule = Callable[[Callable[[], None]], None]
"""Runs a piece of work, at once or later."""


def run_now(work: Callable[[], None]) -> None:
    work()


@dataclass
class Session:
    """The state that a `Programme` shares with its parts."""

    root: Path
    actor: Actor
    schedule: Schedule = run_now
    """Runs the publishing after an action. The site delays it until the response has been sent."""
    service_changes: list[ServiceChange] = field(default_factory=list)
    checked: CheckedChain | None = None
    """Shared by the calls behind one page, so that they verify the ledger only once."""

    def workspace(self) -> Workspace:
        """Open the workspace afresh, so that each call sees the current config."""
        return Workspace(self.root, self.checked)

    def snapshot(self) -> Snapshot:
        return self.workspace().snapshot()

    def inputs(self) -> AbstractContextManager[Inputs]:
        return self.workspace().inputs()

    @contextmanager
    def running_a_flow(self, name: str, workspace: Workspace | None = None) -> Iterator[Workspace]:
        """Connect to Prefect for the flow with this name. A flow does its own publishing."""
        from fairgate.ops.engine import prefect_engine

        workspace = workspace or self.workspace()
        import_flow = partial(import_module, f"fairgate.flows.{name}")
        with self._tracking_service_changes(workspace), prefect_engine(workspace, meanwhile=import_flow):
            yield workspace

    @contextmanager
    def signing(self, reason: str) -> Iterator[Workspace]:
        """Check that this user may sign, run the block, and then publish."""
        check_signer(self.workspace(), self.actor, reason)
        with self.acting() as workspace:
            yield workspace

    @contextmanager
    def acting(self) -> Iterator[Workspace]:
        """Run the block, and then publish. A refused action may still have recorded a failed test."""
        workspace = self.workspace()
        head = workspace.state().head
        with self._tracking_service_changes(workspace):
            try:
                yield workspace
            except FairgateError:
                if workspace.state().head != head:
                    self.publish(workspace)
                raise
            self.publish(workspace)

    def publish(self, workspace: Workspace) -> None:
        """Send alerts, and bring MLflow up to date with the ledger."""
        self.schedule(partial(_publish, workspace))

    @contextmanager
    def _tracking_service_changes(self, workspace: Workspace) -> Iterator[None]:
        before = workspace.state()
        try:
            yield
        finally:
            if change := service_change(before, workspace.state(), today()):
                self.service_changes.append(change)
                service_log.log(logging.WARNING if change.fault else logging.INFO, "%s", change.message)


def _publish(workspace: Workspace) -> None:
    """Publish, and only warn if that fails: the ledger's entry stands even if MLflow is down."""
    from fairgate.ops.publish import publish

    try:
        with redact_errors():
            publish(workspace)
    except FairgateError as error:
        log.warning("This is recorded, but alerts or MLflow have not followed yet. %s", error)
