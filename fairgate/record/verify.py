"""Check the ledger, the files that it names, what is derived from them, and MLflow's alias."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

from fairgate.audits.score_index import update_index, wrong_segments
from fairgate.core.clock import today
from fairgate.core.errors import RecordError, UsageError
from fairgate.core.records import Displayable
from fairgate.promotion import rules
from fairgate.promotion.version import ModelVersion
from fairgate.record.replay import replay_decision, replay_reassessments
from fairgate.storage.data_events import Held
from fairgate.storage.files import StoredFile
from fairgate.storage.ledger import Link, check_head, replay
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.state import State
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace


@dataclass(repr=False)
class Verification(Displayable):
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    head: str | None = None

    @property
    def ok(self) -> bool:
        return not self.problems

    def lines(self) -> list[str]:
        outcome = f"The record holds. Head: {self.head}" if self.ok else "The record is BROKEN."
        return [*self.problems, *self.notes, outcome]

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        """Note a fault in the record, and go on after the block."""
        try:
            yield
        except RecordError as error:
            self.problems.append(str(error))


def verify(
    workspace: Workspace, *, replay_version: int | None = None, head: str | None = None, repair: bool = False
) -> Verification:
    """Check the whole record. `head` is one that was written down elsewhere, as a report prints it."""
    result = Verification()
    with result.noting_problems():
        snapshot = Snapshot(workspace, workspace.ledger.state())
        links = workspace.ledger.links()
        result.head = snapshot.state.numbered_head
        for stored in dict.fromkeys(_files(snapshot.state)):
            with result.noting_problems():
                workspace.files.get(stored)
        for problem in _check_derived(snapshot, repair=repair):
            (result.notes if repair else result.problems).append(problem)
        if head:
            with result.noting_problems():
                entry = _check_witness(links, "".join(head.split()).lower(), "your copy")
                result.notes.append(f"The ledger is unchanged up to entry {entry}, as your copy saw it.")
        with result.noting_problems():
            result.notes += _check_registry(snapshot, links, repair=repair)
        if replay_version is not None:
            version = ModelVersion(snapshot, replay_version)
            result.notes += [*replay_reassessments(version), replay_decision(version)]
    return result


def _files(state: State) -> Iterator[StoredFile]:
    """Every file that the ledger names and that should still exist."""
    for entry in state.entries:
        event = entry.event
        if isinstance(event, Held) and event.hold not in state.holds:
            continue
        judgements = event.judgements if event.kind == "reassessment" else ()
        for _, value in chain(event, *judgements):
            for stored in value if isinstance(value, tuple) else (value,):
                if isinstance(stored, StoredFile) and (left := state.after_purges(stored)):
                    yield left


def _check_derived(snapshot: Snapshot, *, repair: bool) -> Iterator[str]:
    """What is kept only for speed, and no longer agrees with its source. `repair` makes it afresh."""
    workspace = snapshot.workspace
    remedy = "It was made afresh." if repair else "Run `fairgate verify --repair`."
    for key in list(wrong_segments(snapshot)):
        if repair:
            snapshot.files.remove(key)
        yield f"The store's {key} does not match the kept scores, so `explain` may miss some. {remedy}"
    if repair:
        update_index(workspace)
    windows = Windows(workspace.database)
    if not windows.summary_is_right():
        if repair:
            windows.summarise()
        yield f"The summary of the monitored periods does not match them. {remedy}"


def _check_witness(links: list[Link], head: str, witness: str) -> int:
    """Raise unless the chain passes through this head. Returns its entry's number."""
    if not re.fullmatch(r"\d+-[0-9a-f]{64}", head):
        raise UsageError(
            "A ledger head is an entry's number, a dash and all 64 characters of its hash. "
            "Copy it whole from the report."
        )
    number, _, digest = head.partition("-")
    check_head(links, int(number), digest, witness=witness)
    return int(number)


def _check_registry(snapshot: Snapshot, links: list[Link], *, repair: bool) -> list[str]:
    """Raise if MLflow's alias was moved by hand. Returns any note."""
    workspace, state = snapshot.workspace, snapshot.state
    if not (state.decisions or workspace.settings.mlflow_url or (workspace.store / "mlflow.db").exists()):
        return []
    from fairgate.registry.sync import ALIAS, read_registry, sync_registry

    registered = read_registry(workspace)
    seen = _check_witness(links, registered.head, "MLflow") if registered.head else 0
    if repair:
        sync_registry(workspace)
        return ["MLflow was set by the ledger."]
    serving = rules.serving(state, today())
    notes = []
    if registered.incomplete:
        versions = ", ".join(map(str, registered.incomplete))
        notes.append(
            f"MLflow cannot load version {versions} until `verify --repair` has rewritten its files."
        )
    if registered.aliased == (str(serving) if serving else None):
        return notes
    # After a crash MLflow is only behind: its alias was right at the head that it last saw, or since.
    if any(registered.aliased in _right_aliases(replay(links[:end])) for end in range(seen, len(links) + 1)):
        return [*notes, "MLflow is behind the ledger. The next run, or `verify --repair`, catches it up."]
    raise RecordError(
        f"MLflow's alias '{ALIAS}' was moved by hand: it names {registered.aliased or 'nothing'}, and the "
        f"ledger {serving or 'nothing'}. Fairgate scores by the ledger. Run `fairgate verify --repair`."
    )


def _right_aliases(state: State) -> set[str | None]:
    """What the alias should have named in this state, from the day of its last entry until today."""
    days = [today(), *(entry.at.date() for entry in state.entries[-1:])]
    versions = {rules.serving(state, day) for day in days}
    return {str(version) if version else None for version in versions}
