"""Hold a broken file, and let it go once it is mended or a reviewer has released it."""

from collections.abc import Sequence

from fairgate.alerts.raising import SCORING, clear_alerts, raise_alerts
from fairgate.alerts.store import Problem
from fairgate.core.errors import Cause, HeldError, UsageError
from fairgate.core.hashes import digest
from fairgate.core.records import Record
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.identity import Fingerprint
from fairgate.storage.data_events import FileReleased
from fairgate.storage.documents import Documents
from fairgate.storage.events import Actor, Entry
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

_CAUSES_SHOWN = 5


class CheckedFile(Record):
    """A file of cases, as the check found it."""

    name: str
    sha256: str
    version: int
    causes: tuple[Cause, ...]
    fingerprint: Fingerprint | None
    """None where cases have no id."""

    def is_mended_by(self, other: "CheckedFile") -> bool:
        """Whether another file takes this one's place: it has the same name, or the same cases."""
        if other.name == self.name or other.sha256 == self.sha256:
            return True
        if not (self.fingerprint and other.fingerprint):
            return False
        if self.fingerprint.ids_and_periods == other.fingerprint.ids_and_periods:
            return True
        return self.fingerprint.lacks_periods and self.fingerprint.ids == other.fingerprint.ids


def hold(workspace: Workspace, file: CheckedFile) -> HeldError:
    """Note the file as held and alert on it. Returns the error to raise."""
    causes = [cause.message for cause in file.causes[:_CAUSES_SHOWN]]
    if more := len(file.causes) - len(causes):
        causes.append(f"There are {more} more causes.")
    message = (
        f"{file.name} is held, and none of its flags was released. {' '.join(causes)} "
        "Mend the export and score it again. If the file is right, a reviewer can add `--release --reason`."
    )
    with _held_files(workspace).write() as transaction:
        transaction.put(_key(file), file)
    problem = Problem(
        kind="held", subject=file.name, severity="critical", message=message, size=len(file.causes)
    )
    raise_alerts(workspace, [problem])
    return HeldError(message, file.causes)


def clear_holds(workspace: Workspace, scored: CheckedFile) -> None:
    """Clear the alerts of the held and refused files that a scored file replaces."""
    clear_alerts(workspace, [("data_refused", scored.name)], against=SCORING)
    replaced = [held for held in _held_files(workspace).all() if held.is_mended_by(scored)]
    if not replaced:
        return
    outcome = "was released by a reviewer" if scored.causes else "passed the check"
    topics = [("held", held.name) for held in replaced]
    clear_alerts(workspace, topics, because=f"{scored.name} {outcome}, and was scored.")
    with _held_files(workspace).write() as transaction:
        for held in replaced:
            transaction.remove(_key(held))


def find_held(snapshot: Snapshot, sha256: str) -> CheckedFile | None:
    """The file with these bytes, if the champion has held it."""
    alike = (each for each in _held_files(snapshot.workspace).all() if each.sha256 == sha256)
    return next((each for each in alike if each.version == snapshot.state.champion), None)


def release(workspace: Workspace, sha256: str, *, reason: str, actor: Actor) -> FileReleased:
    """Record that a held file may be scored in spite of its causes."""
    held = find_held(workspace.snapshot(), sha256)
    with workspace.transaction() as ledger:
        if held is None or held.version != ModelVersion.serving(ledger).number:
            raise UsageError("That file is not held, or has changed since. Score it, to see whether it is.")
        event = FileReleased(
            version=held.version, file=held.name, file_hash=sha256, causes=held.causes, reason=reason
        )
        if release_of(ledger.state, held) is None:
            ledger.append(event, actor)
    return event


def release_of(state: State, file: CheckedFile) -> Entry | None:
    """The entry that released these bytes, for this version and for every one of these causes."""
    for entry in state.entries:
        event = entry.event
        if (
            isinstance(event, FileReleased)
            and event.file_hash == file.sha256
            and event.version == file.version
            and _topics(file.causes) <= _topics(event.causes)
        ):
            return entry
    return None


def _topics(causes: Sequence[Cause]) -> set[tuple[str, str]]:
    return {(cause.kind, cause.subject) for cause in causes}


def _key(file: CheckedFile) -> str:
    return digest([file.name, file.sha256])


def _held_files(workspace: Workspace) -> Documents[CheckedFile]:
    return Documents(workspace.database, "held_file", CheckedFile)
