"""Who is acting on a workspace, and what follows from each action."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path

from fairgate.core.clock import today
from fairgate.core.errors import FairgateError, redact_errors
from fairgate.promotion.changes import ServiceChange, service_change
from fairgate.promotion.signers import check_signer
from fairgate.storage.events import Actor
from fairgate.storage.inputs import Inputs
from fairgate.storage.ledger import CheckedChain
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace

log = logging.getLogger("fairgate")
service_log = logging.getLogger("fairgate.service")

Schedule = Callable[[Callable[[], None]], None]
"""Runs a piece of work, at once or later."""


def at_once(work: Callable[[], None]) -> None:
    work()


@dataclass
class Session:
    root: Path
    actor: Actor
    schedule: Schedule = at_once
    """When to publish after a signed action. The site does so once it has answered."""
    service_changes: list[ServiceChange] = field(default_factory=list)
    checked: CheckedChain | None = None
    """Set where the calls are parts of one answer, such as a page, so that they check the ledger once."""

    def workspace(self) -> Workspace:
        """The workspace opened afresh, so that each call sees the config as it is now."""
        return Workspace(self.root, self.checked)

    def snapshot(self) -> Snapshot:
        return self.workspace().snapshot()

    def inputs(self) -> AbstractContextManager[Inputs]:
        return self.workspace().inputs()

    @contextmanager
    def running_a_flow(self, name: str, workspace: Workspace | None = None) -> Iterator[Workspace]:
        """Get Prefect ready for the flow with this name, which publishes for itself."""
        from fairgate.ops.engine import prefect_engine

        workspace = workspace or self.workspace()
        import_flow = partial(import_module, f"fairgate.flows.{name}")
        with self._noting_changes(workspace), prefect_engine(workspace, meanwhile=import_flow):
            yield workspace

    @contextmanager
    def signing(self, reason: str) -> Iterator[Workspace]:
        """Check that this person may put an action on the record, and publish after it."""
        check_signer(self.workspace(), self.actor, reason)
        with self.acting() as workspace:
            yield workspace

    @contextmanager
    def acting(self) -> Iterator[Workspace]:
        """Publish after the block. Even an action that is refused may have found a version unfair."""
        workspace = self.workspace()
        head = workspace.state().head
        with self._noting_changes(workspace):
            try:
                yield workspace
            except FairgateError:
                if workspace.state().head != head:
                    self.publish(workspace)
                raise
            self.publish(workspace)

    def publish(self, workspace: Workspace) -> None:
        """Bring alerts and MLflow up to date with the ledger."""
        self.schedule(partial(_publish, workspace))

    @contextmanager
    def _noting_changes(self, workspace: Workspace) -> Iterator[None]:
        before = workspace.state()
        try:
            yield
        finally:
            if change := service_change(before, workspace.state(), today()):
                self.service_changes.append(change)
                service_log.log(logging.WARNING if change.fault else logging.INFO, "%s", change.message)


def _publish(workspace: Workspace) -> None:
    """The ledger's change stands even if MLflow is down, so that is only a warning."""
    from fairgate.ops.publish import publish

    try:
        with redact_errors():
            publish(workspace)
    except FairgateError as error:
        log.warning("This is recorded, but alerts or MLflow have not followed yet. %s", error)
