"""Find why a case was flagged, in the kept scores."""

import pandas as pd

from fairgate.config.codes import clean_code
from fairgate.core.errors import UsageError
from fairgate.intake.read import ID
from fairgate.scoring.results import KeptScore
from fairgate.storage.data_events import Scored
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot


def kept_scores(snapshot: Snapshot, case: str) -> list[KeptScore]:
    """Every kept score of one case, oldest first. The parts of an id are joined by "|"."""
    if not snapshot.config.data.id:
        raise UsageError("Scores are found by id, and the config has no `data.id`.")
    found = []
    for entry, stored in snapshot.state.row_files():
        part = snapshot.state.after_purges(stored)
        if not isinstance(entry.event, Scored) or part is None:
            continue
        scores = get_rows(snapshot.files, part)
        own = scores[scores.reindex(columns=[ID])[ID] == clean_code(case)].astype(object)
        for row in own.to_dict("records"):
            columns = {
                str(name): None if pd.isna(value) else value
                for name, value in row.items()
                if not str(name).startswith("@")
            }
            found.append(
                KeptScore(
                    scored_at=entry.at,
                    file=entry.event.file,
                    version=entry.event.version,
                    flag=columns["flag"],
                    reasons=tuple(
                        text for name, text in columns.items() if name.startswith("reason_") and text
                    ),
                    problem=columns["problem"],
                    columns=columns,
                )
            )
    return found
