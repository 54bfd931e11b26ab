"""Stop using a batch."""

from fairgate.core.errors import UsageError
from fairgate.storage.events import Actor, BatchWithdrawn
from fairgate.storage.workspace import Workspace


def withdraw(workspace: Workspace, batch: int, *, reason: str, actor: Actor) -> None:
    """Stop counting a batch's rows. They stay on file, since earlier decisions point at them."""
    with workspace.transaction() as ledger:
        if batch not in ledger.state.active:
            raise UsageError(f"Batch {batch} is not in use. `fairgate status` lists those that are.")
        ledger.append(BatchWithdrawn(batch=batch, reason=reason), actor)
