"""Find why a case was flagged, in the kept scores."""

from collections.abc import Iterable, Iterator

import pandas as pd

from fairgate.config.codes import clean_code
from fairgate.core.errors import UsageError
from fairgate.intake.read import ID
from fairgate.scoring.reasons import REASON_COLUMNS
from fairgate.scoring.results import KeptScore
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.files import StoredFile
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot

NO_SCORE = "No score is kept for that id. It was never scored, or has been purged."


def kept_scores(snapshot: Snapshot, case: str) -> list[KeptScore]:
    """Every kept score of one case, oldest first. The parts of an id are joined by "|"."""
    found = []
    for entry, run, rows in scored_rows(snapshot, case):
        for row in rows.astype(object).to_dict("records"):
            columns = {
                str(name): None if pd.isna(value) else value
                for name, value in row.items()
                if not str(name).startswith("@")
            }
            found.append(
                KeptScore(
                    scored_at=entry.at,
                    file=run.file,
                    version=run.version,
                    flag=columns["flag"],
                    reasons=tuple(filter(None, map(columns.get, REASON_COLUMNS))),
                    problem=columns["problem"],
                    columns=columns,
                )
            )
    return found


def scored_rows(snapshot: Snapshot, case: str) -> Iterator[tuple[Entry, Scored, pd.DataFrame]]:
    """A case's rows among the kept scores, with the runs that they are from."""
    found = False
    for entry in snapshot.state.entries:
        if isinstance(run := entry.event, Scored):
            for rows in rows_of_case(snapshot, run.parts, case):
                found = True
                yield entry, run, rows
    if not (found or snapshot.workspace.last_good_config.data.id):
        raise UsageError("Scores are found by id, and the config has no `data.id`.")


def rows_of_case(snapshot: Snapshot, files: Iterable[StoredFile | None], case: str) -> Iterator[pd.DataFrame]:
    """A case's rows in each of these files that still has any."""
    for stored in files:
        if left := snapshot.state.after_purges(stored):
            rows = get_rows(snapshot.files, left)
            if ID in rows and (own := rows[ID] == clean_code(case)).any():
                yield rows[own]
