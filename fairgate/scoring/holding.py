"""Hold a broken file until it is corrected, or until a reviewer releases it."""

from fairgate.alerts.overdue import note_arrival
from fairgate.alerts.raising import SCORING, clear_alerts, clear_refusal, update_alerts
from fairgate.alerts.store import Problem
from fairgate.core.errors import Cause, HeldError, UsageError
from fairgate.core.records import Record, digest
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.check import Checker, CheckResult
from fairgate.scoring.histograms import Counts
from fairgate.scoring.reading import CaseFile
from fairgate.scoring.reference import layout_key
from fairgate.scoring.scope import Scope
from fairgate.storage.data_events import FileReleased
from fairgate.storage.documents import Documents
from fairgate.storage.events import Actor, Entry
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

SMALL_FILE = 1000
_CAUSES_SHOWN = 5


class CheckedFile(Record):
    """A file of cases, with any causes that the check found for holding it."""

    name: str
    sha256: str
    version: int
    causes: tuple[Cause, ...]
    scope: Scope | None = None
    alert: str | None = None
    """Tells its alert from those of other files with the same name. Format 2 stored no scope or alert."""

    def is_mended_by(self, other: "CheckedFile") -> bool:
        if self.scope is None:
            return other.sha256 == self.sha256 or other.name == self.name
        return other.sha256 == self.sha256 or bool(other.scope and other.scope.replaces(self.scope))


class _Pool(Record):
    """The counts of one period's small and held files, by their hashes."""

    files: dict[str, Counts] = {}
    passed: tuple[str, ...] = ()


def check_file(
    champion: ModelVersion, checker: Checker, file: CaseFile, counts: Counts | None
) -> tuple[CheckedFile, CheckResult]:
    """Check a file that has been scored. A small one is checked together with the others of its period."""
    workspace, scope = champion.snapshot.workspace, counts.scope if counts else None
    key = f"{layout_key(champion, checker.reference)}-{scope.span.period if scope and scope.span else ''}"
    pools = Documents(workspace.database, "small_files", _Pool)
    is_small = counts is not None and counts.rows < SMALL_FILE
    while True:
        pool = pools.get(key) or _Pool()
        others = {
            sha256: each
            for sha256, each in pool.files.items()
            if sha256 != file.sha256 and not (file.has_ids and scope and scope.replaces(each.scope))
        }
        # A file that has passed once is not held because of later files.
        pooled = list(others.values()) if is_small and file.sha256 not in pool.passed else []
        result = checker.check(counts, pooled)
        own = {file.sha256: counts} if counts and (is_small or result.causes) else {}
        if not own and len(others) == len(pool.files):
            break
        passed = {*pool.passed, *([] if result.causes else own)}
        with pools.write() as transaction:
            # If another run has changed the pool meanwhile, check again with its file.
            if (transaction.get(key) or _Pool()).files.keys() == pool.files.keys():
                transaction.put(key, _Pool(files=others | own, passed=tuple(sorted(passed))))
                break
    if counts:
        note_places(workspace, counts)
    found = CheckedFile(
        name=file.name, sha256=file.sha256, version=champion.number, causes=result.causes, scope=scope
    )
    return found, result


def note_places(workspace: Workspace, counts: Counts) -> None:
    """Record which places a month's cases have come from."""
    if (span := counts.scope.span) and span.month:
        note_arrival(
            workspace, span.month, {counts.place: counts.cases} if counts.place else counts.by_place(1)
        )


def hold(workspace: Workspace, file: CheckedFile) -> HeldError:
    """Record the file as held, raise an alert, and return the error for the caller to raise."""
    causes = [cause.message for cause in file.causes[:_CAUSES_SHOWN]]
    if more := len(file.causes) - len(causes):
        causes.append(f"There are {more} more causes.")
    message = (
        f"{file.name} is held, and none of its flags was released. {' '.join(causes)} "
        "Mend the export and score it again. If the file is right, a reviewer can add `--release --reason`."
    )
    with _held_files(workspace).write() as transaction:
        earlier = (each.alert for each in transaction.all() if each.is_mended_by(file))
        file = file.model_copy(update={"alert": next(earlier, file.sha256)})
        transaction.put(_key(file), file)
    problem = Problem(
        kind="held", subject=file.name, severity="critical", message=message, size=len(file.causes)
    )
    update_alerts(workspace, [problem], (), against=file.alert)
    return HeldError(message, file.causes)


def clear_holds(workspace: Workspace, scored: CheckedFile) -> None:
    """Clear the alerts of the held and refused files that a scored file replaces."""
    clear_refusal(workspace, scored.name, against=SCORING)
    outcome = "was released by a reviewer" if scored.causes else "passed the check"
    for held in (each for each in _held_files(workspace).all() if each.is_mended_by(scored)):
        because = f"{scored.name} {outcome}, and was scored."
        clear_alerts(workspace, [("held", held.name)], because=because, against=held.alert)
        with _held_files(workspace).write() as transaction:
            transaction.remove(_key(held))


def held_by_champion(snapshot: Snapshot) -> list[CheckedFile]:
    """Return the files that the champion has held, and that have not been scored or mended since."""
    return [each for each in _held_files(snapshot.workspace).all() if each.version == snapshot.state.champion]


def find_held(snapshot: Snapshot, sha256: str) -> CheckedFile | None:
    """Return the file with these bytes, if the champion has held it."""
    return next((each for each in held_by_champion(snapshot) if each.sha256 == sha256), None)


def release(workspace: Workspace, sha256: str, *, reason: str, actor: Actor) -> FileReleased:
    """Record that a held file may be scored despite its faults."""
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
    """Return the ledger entry that released this file for this version and all of its causes."""
    causes = {(cause.kind, cause.subject) for cause in file.causes}
    for entry in state.entries:
        event = entry.event
        if (
            isinstance(event, FileReleased)
            and (event.file_hash, event.version) == (file.sha256, file.version)
            and causes <= {(each.kind, each.subject) for each in event.causes}
        ):
            return entry
    return None


def _key(file: CheckedFile) -> str:
    return digest([file.name, file.sha256])


def _held_files(workspace: Workspace) -> Documents[CheckedFile]:
    return Documents(workspace.database, "held_file", CheckedFile)
