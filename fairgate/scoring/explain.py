"""Find why a case was flagged, in the kept scores."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import pandas as pd

from fairgate.audits.erasures import Erased
from fairgate.audits.score_index import files_without
from fairgate.core.errors import UsageError
from fairgate.intake.ids import spelt_two_ways, typed_ids, without_zeros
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
    state, ruled_out = snapshot.state, files_without(snapshot, case)
    found = [
        (entry, entry.event, rows)
        for entry in state.entries
        if entry.event.kind == "scores"
        for part in entry.event.parts
        if state.after_purges(part) not in ruled_out
        for rows in rows_of_case(snapshot, [part], case)
    ]
    if not (found or snapshot.workspace.last_good_config.data.id):
        raise UsageError("Scores are found by id, and the config has no `data.id`.")
    typed = typed_ids([case])
    # Where one file has both 01 and 1, or had until one was purged, they are two cases.
    zeros_count = Erased.by(snapshot, state.entries).ids.has_as_spelt(typed).any() or any(
        spelt_two_ways(pd.concat([rows[ID] for _, _, rows in parts]))
        for _, parts in groupby(found, key=lambda each: each[0].number)
    )
    for entry, run, rows in found:
        own = rows[rows[ID].isin(typed)] if zeros_count else rows
        if len(own):
            yield entry, run, own


def rows_of_case(snapshot: Snapshot, files: Iterable[StoredFile | None], case: str) -> Iterator[pd.DataFrame]:
    """A case's rows in each of these files that still has any, whatever the id's leading zeros."""
    number = without_zeros(typed_ids([case]))
    for stored in files:
        if left := snapshot.state.after_purges(stored):
            rows = get_rows(snapshot.files, left)
            if ID in rows and (own := without_zeros(rows[ID]).isin(number)).any():
                yield rows[own]
