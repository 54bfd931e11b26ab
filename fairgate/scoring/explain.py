"""Look up the kept scores of a case or a person, with what has become of each flag."""

from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from fairgate.audits.erasures import ErasureState
from fairgate.audits.score_index import files_without
from fairgate.core.errors import UsageError
from fairgate.intake.ids import clean_ids, is_known_unpadded, matching_keys, numbers_with_mixed_padding
from fairgate.intake.read import ID, PERSON
from fairgate.scoring.columns import period_texts
from fairgate.scoring.flag_records import load_flags
from fairgate.scoring.flags import RESTS, RUN, STATE, WITHDRAWN_IN, flag_states, rows_among
from fairgate.scoring.reasons import REASON_COLUMNS
from fairgate.scoring.results import KeptScore
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot

NO_SCORE = "No score is kept for that id. It was never scored, or has been purged."
PERIOD_TEXT = "@period text"


def kept_scores(snapshot: Snapshot, case: str | None = None, *, person: str | None = None) -> list[KeptScore]:
    """Return every kept score of one case, or of one person, oldest first."""
    state, found = snapshot.state, []
    for row in score_history(snapshot, case, person=person):
        entry = state.entries[row[RUN] - 1]
        assert entry.event.kind == "scores"
        found.append(
            KeptScore(
                scored_at=entry.at,
                file=entry.event.file,
                version=entry.event.version,
                case=row[ID],
                period=row[PERIOD_TEXT],
                flag=row["flag"],
                state=row[STATE],
                list=state.lists.get(entry.number),
                reasons=tuple(filter(None, map(row.get, REASON_COLUMNS))),
                problem=row["problem"],
                columns={name: value for name, value in row.items() if not name.startswith("@")},
            )
        )
    return found


def score_history(snapshot: Snapshot, case: str | None, *, person: str | None = None) -> list[dict[str, Any]]:
    """Return a case's or person's rows, oldest first, with RUN, PERIOD_TEXT, STATE and WITHDRAWN_IN."""
    config = snapshot.workspace.last_good_config
    if person is None:
        parts = _rows_of(snapshot, ID, str(case))
        if not (parts or config.data.id):
            raise UsageError("Scores are found by id, and the config has no `data.id`.")
    else:
        parts = sorted([*_rows_of(snapshot, PERSON, person), *_older_rows_of(snapshot, person)], key=_run_of)
        if not (parts or config.person):
            raise UsageError("The config names no person. Set `data.person`, or look a case up by its id.")
    if not parts:
        return []
    runs = [snapshot.state.entries[number - 1] for number in dict.fromkeys(map(_run_of, parts))]
    parts = [part if ID in part else part.assign(**{ID: None}) for part in parts]
    ids = pd.concat([part[ID].astype("str") for part in parts])
    flagged = any(part["flag"].count() for part in parts)
    states = flag_states(load_flags(snapshot, runs if flagged else [], ids=ids)[0])
    rows: list[dict[str, Any]] = []
    for part in parts:
        own = part.merge(states[[RUN, "row", STATE, WITHDRAWN_IN]], on=[RUN, "row"], how="left")
        cells = own.assign(**{PERIOD_TEXT: period_texts(own)}).astype(object)
        rows += cells.where(cells.notna(), None).to_dict("records")  # type: ignore[arg-type]
    return rows


def scored_rows(
    snapshot: Snapshot, wanted: pd.Series, *, column: str = ID, columns: Collection[str] | None = None
) -> Iterator[pd.DataFrame]:
    """Yield the kept scores that have one of these ids, whatever its leading zeros, with their RUN.

    `column` is ID or PERSON. The tables have those of `columns` that were kept, or else all.
    """
    state, ruled_out = snapshot.state, files_without(snapshot, wanted)
    for entry in state.runs:
        assert entry.event.kind == "scores"
        for part in filter(None, map(state.after_purges, entry.event.parts)):
            if part in ruled_out:
                continue
            rows = get_rows(snapshot.files, part, columns)
            if column in rows and (own := is_known_unpadded(rows[column], wanted)).any():
                yield rows[own].assign(**{RUN: entry.number})


def _rows_of(snapshot: Snapshot, column: str, typed: str) -> list[pd.DataFrame]:
    wanted = clean_ids([typed])
    parts = list(scored_rows(snapshot, wanted, column=column))
    if not parts:
        return []
    # Where one file has both 01 and 1, or had until one was purged, they are two cases or two people.
    erased = ErasureState.by(snapshot, snapshot.state.entries)
    spellings = pd.concat([part[[RUN, column]] for part in parts]).groupby(RUN)[column]
    was_erased_alone = (erased.ids if column == ID else erased.people.ids).has_as_spelt(wanted).any()
    if was_erased_alone or any(numbers_with_mixed_padding(own) for _, own in spellings):
        parts = [part[part[column].isin(wanted)] for part in parts]
    return [part for part in parts if len(part)]


def _older_rows_of(snapshot: Snapshot, person: str) -> list[pd.DataFrame]:
    """Format 2 kept the person of each flag, but not beside its score."""
    records, twins = load_flags(snapshot, [entry for entry in snapshot.state.runs if entry.format == 2])
    flags = records.flags[records.flags[RESTS].isin(matching_keys(clean_ids([person]), twins.people))]
    parts = scored_rows(snapshot, flags[ID].dropna()) if len(flags) else ()
    return [own for part in parts if len(own := part[rows_among(part, flags, [RUN, "row"])])]


def _run_of(part: pd.DataFrame) -> int:
    return int(part[RUN].iloc[0])
