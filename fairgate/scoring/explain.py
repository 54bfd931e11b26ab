"""Look up the kept scores of a case or a person, with what has become of each flag."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import pandas as pd

from fairgate.audits.erasures import ErasureState
from fairgate.audits.score_index import files_without
from fairgate.core.errors import UsageError
from fairgate.intake.ids import clean_ids, is_known_unpadded, matching_keys, numbers_with_mixed_padding
from fairgate.intake.read import ID, PERIOD, PERSON
from fairgate.scoring.flags import (
    REASON_COLUMNS,
    RESTS,
    RUN,
    STATE,
    WITHDRAWN_IN,
    flag_states,
    load_flags,
    period_texts,
    rows_among,
    run_of,
    with_none,
)
from fairgate.scoring.results import KeptScore
from fairgate.storage.events import Entry
from fairgate.storage.old_formats import kept_people_only_with_flags
from fairgate.storage.rows import get_rows
from fairgate.storage.workspace import Snapshot

NO_SCORE = "No score is kept for that id. It was never scored, or has been purged."


class HistoryItem(NamedTuple):
    """A kept score, with the ledger entries of its run and of its flag's withdrawal."""

    score: KeptScore
    entry: Entry
    withdrawal: Entry | None


def kept_scores(snapshot: Snapshot, case: str | None = None, *, person: str | None = None) -> list[KeptScore]:
    """Return every kept score of one case, or of one person, oldest first."""
    return [item.score for item in score_history(snapshot, case, person)]


def score_history(snapshot: Snapshot, case: str | None, person: str | None) -> Iterator[HistoryItem]:
    """Yield the scores of one case, or of one person, oldest first."""
    config, entries = snapshot.workspace.last_good_config, snapshot.state.entries
    if person is None:
        parts = _rows_of(snapshot, ID, str(case))
        if not (parts or config.data.id):
            raise UsageError("Scores are found by id, and the config has no `data.id`.")
    else:
        parts = sorted(
            [*_rows_of(snapshot, PERSON, person), *_older_rows_of(snapshot, person)], key=_run_number
        )
        if not (parts or config.person):
            raise UsageError("The config names no person. Set `data.person`, or look a case up by its id.")
    if not parts:
        return
    parts = [part if ID in part else part.assign(**{ID: None}) for part in parts]
    ids = pd.concat([part[ID].astype("str") for part in parts])
    runs = [entries[number - 1] for number in dict.fromkeys(map(_run_number, parts))]
    flagged = any(part["flag"].count() for part in parts)
    states = flag_states(load_flags(snapshot, runs if flagged else [], ids=ids)[0])
    for part in parts:
        own = part.merge(states[[RUN, "row", STATE, WITHDRAWN_IN]], on=[RUN, "row"], how="left")
        rows: list[Any] = own.assign(**{PERIOD: period_texts(own)}).pipe(with_none).to_dict("records")
        for row in rows:
            entry = entries[row[RUN] - 1]
            score = KeptScore(
                scored_at=entry.at,
                file=run_of(entry).file,
                version=run_of(entry).version,
                case=row[ID],
                period=row[PERIOD],
                flag=row["flag"],
                state=row[STATE],
                list=snapshot.state.lists.get(entry.number),
                reasons=tuple(filter(None, map(row.get, REASON_COLUMNS))),
                problem=row["problem"],
                columns={name: value for name, value in row.items() if not name.startswith("@")},
            )
            yield HistoryItem(score, entry, row[WITHDRAWN_IN] and entries[int(row[WITHDRAWN_IN]) - 1])


def scored_rows(
    snapshot: Snapshot, wanted: pd.Series, *, column: str = ID, columns: Collection[str] | None = None
) -> Iterator[pd.DataFrame]:
    """Yield the kept scores that have one of these ids, whatever its leading zeros, with their RUN.

    `column` is ID or PERSON. The tables have those of `columns` that were kept, or else all.
    """
    state, ruled_out = snapshot.state, files_without(snapshot, wanted)
    for entry in state.runs:
        for part in filter(None, map(state.after_purges, run_of(entry).parts)):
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
    """Find a person's scores in runs of format 2, which kept the person only with each flag."""
    records, twins = load_flags(
        snapshot, [entry for entry in snapshot.state.runs if kept_people_only_with_flags(entry)]
    )
    flags = records.flags[records.flags[RESTS].isin(matching_keys(clean_ids([person]), twins.people))]
    parts = scored_rows(snapshot, flags[ID].dropna()) if len(flags) else ()
    return [own for part in parts if len(own := part[rows_among(part, flags, [RUN, "row"])])]


def _run_number(part: pd.DataFrame) -> int:
    return int(part[RUN].iloc[0])
