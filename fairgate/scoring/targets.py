"""Where an output may be written. Nothing that Fairgate reads or keeps may be lost to one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fairgate.config import CONFIG_FILE
from fairgate.config.codes import column_key
from fairgate.config.queries import is_sql
from fairgate.core.errors import DataError, UsageError
from fairgate.intake.columns import Request
from fairgate.intake.read import read_chunks
from fairgate.intake.sources import PARQUET, file_name, file_system, sha256_of
from fairgate.scoring.columns import OWN_COLUMNS
from fairgate.scoring.worklist_table import check_table
from fairgate.storage.snapshot import Snapshot

SCORES = (".csv", *PARQUET)
LISTS = (".csv", ".xlsx", *PARQUET)
PAGES = (".html", ".htm")


@dataclass(frozen=True)
class Outputs:
    """Where a run's files go. Each is a path or an s3:// URL, and the worklist may be `sql:TABLE`."""

    scores: str | None = None
    worklist: str | None = None
    control_list: str | None = None

    def check(self, snapshot: Snapshot, source: str, control: float | None) -> None:
        """Raise unless each can be written, and would overwrite nothing that matters."""
        given = {"--out": self.scores, "--worklist": self.worklist, "--control-list": self.control_list}
        wanted = {option: target for option, target in given.items() if target}
        if is_sql(self.worklist):
            check_table(wanted.pop("--worklist"))
        for option, target in wanted.items():
            check_suffix(option, target, SCORES if option == "--out" else LISTS)
        if self.control_list and not (snapshot.config.scoring.control if control is None else control):
            raise UsageError(
                "--control-list needs a share to draw. Add --control 0.01, or set `scoring.control`."
            )
        check_targets(snapshot, wanted, source=source)


def check_suffix(option: str, target: str, suffixes: tuple[str, ...]) -> None:
    if is_sql(target):
        raise UsageError(f"Only --worklist can be a table. Give {option} a file's name.")
    if not target.lower().endswith(suffixes):
        raise UsageError(f"{option} must end in {' or '.join(suffixes)}.")


def check_targets(snapshot: Snapshot, targets: Mapping[str, str], *, source: str | None = None) -> None:
    """Raise unless each of the `targets`, given by option, is free to be written."""
    workspace = snapshot.workspace
    rules = workspace.last_good_config.features.rules
    taken = {str(workspace.root / CONFIG_FILE): "the config"}
    if rules:
        taken[str(workspace.root / rules.file)] = "the table of policy rules"
    if source:
        taken[file_system(source)[1]] = "the file of cases"
    for option, target in targets.items():
        role = next((role for other, role in taken.items() if _is_same(target, other)), None)
        if role := role or _in_own_folder(snapshot, target) or _holds_input(snapshot, target):
            raise UsageError(f"{option} is {role}, which must not be written over. Give another name.")
        _check_writable(option, target)
        taken[target] = f"the same file as {option}"


def _resolved(place: str) -> str:
    return place.rstrip("/") if "://" in place else str(Path(place).resolve())


def _is_same(first: str, second: str) -> bool:
    if _resolved(first) == _resolved(second):
        return True
    if _resolved(first).startswith(f"{_resolved(second)}/"):  # It would become one of a folder's parts.
        return True
    return Path(first).exists() and Path(second).exists() and Path(first).samefile(second)


def _in_own_folder(snapshot: Snapshot, target: str) -> str | None:
    workspace = snapshot.workspace
    folders = {str(workspace.root / "store"): "in the store"}
    if url := workspace.settings.files_url:
        folders[f"{url.removeprefix('file://').rstrip('/')}/{workspace.name}"] = "in the store"
    inbox = (workspace.settings.inbox or str(workspace.root / "inbox")).rstrip("/")
    inputs = ("audits", "caseload", "cases", "findings")
    folders |= {f"{inbox}/{name}": f"among the inbox's {name}" for name in inputs}
    place = _resolved(target)
    return next((role for folder, role in folders.items() if place.startswith(f"{_resolved(folder)}/")), None)


def _holds_input(snapshot: Snapshot, target: str) -> str | None:
    """Say if a file that is there already is one of audits or of cases, ingested or not."""
    system, path = file_system(target)
    if not (system.isfile(path) and system.size(path)):
        return None
    config = snapshot.workspace.last_good_config
    outcome, inputs = config.data.outcome, config.features.columns or config.data.keep
    names = [outcome, *inputs]
    reading = config.reading(config.source_of(file_name(target))).model_copy(update={"constants": {}})
    request = Request(dict.fromkeys(names, "code"), optional=frozenset(names))
    try:
        table = next(read_chunks(target, request, reading))
        present, has_outcomes = set(names) - set(table.absent), bool(table.frame[outcome].count())
    except DataError:
        present, has_outcomes = set(), False
    if has_outcomes and outcome not in OWN_COLUMNS:
        return "a file of audits"
    # Lists have only the features that the config passes through, and a file of cases has others too.
    shown = set(map(column_key, [*config.worklist.columns, config.data.period]))
    own = [name for name in inputs if column_key(name) not in shown and name not in OWN_COLUMNS]
    if 2 * len(present.intersection(own)) > len(own):
        return "a file of cases"
    ingested = {batch.file_hash for batch in snapshot.state.batches.values()}
    return "a file of audits" if sha256_of(target) in ingested else None


def _check_writable(option: str, target: str) -> None:
    """Find out now, and not once a long file has been scored."""
    if "://" in target:
        return
    path = Path(target).absolute()
    folder = next(parent for parent in path.parents if parent.exists())
    if path.is_dir():
        raise UsageError(f"{option} is a folder. Give a file's name.")
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise UsageError(f"{option} cannot be written in {folder}. Give another folder.")
