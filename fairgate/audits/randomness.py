"""Keep a model's picks out of the random audits: in a new batch, and among those that are stored."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from fairgate.audits.picks import MARK_THEM, USE_FINDINGS, Excess, find_excess
from fairgate.audits.sampled_cases import sample_among
from fairgate.audits.selection import is_marked
from fairgate.audits.stored import pieces_of
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.prepare import HASH, class_positions, is_random
from fairgate.intake.read import ID, YEAR, concat_frames
from fairgate.storage.events import BatchStored
from fairgate.storage.workspace import Snapshot

_BATCH = "@batch"
_FEW = 30
"""Fewer new audits than this are also tested together with the last such additions."""


def check_batch_is_random(
    snapshot: Snapshot, rows: LazyFrame, *, source: str | None, rereads: int | None
) -> list[str]:
    """Refuse a batch whose new random audits are a model's picks. Returns a note if some may be.

    Rows that are stored already are left out: they would dilute new picks, and corrections are not random.
    All but the features must be held in memory.
    """
    if not snapshot.state.decisions:
        return []
    config = snapshot.config
    additions = _additions(snapshot, rows.held, config, rereads)
    new = additions.pop()
    marked = is_marked(rows.held, config, source)
    excess = _refuse_picks(snapshot, new, config, marked=marked, file=rows)
    earlier = [each for each in additions if 0 < len(each) < _FEW]
    if 0 < len(new) < _FEW and earlier:
        _check_with_earlier(snapshot, [*earlier, rows.take(new.index).load()], config, marked=marked)
    return [_doubt(excess)] if excess else []


def check_file_is_random(
    snapshot: Snapshot, rows: pd.DataFrame, config: Config, *, source: str | None, file: LazyFrame
) -> None:
    """Refuse a monitored file that is mostly audits, or marks some as random, if those are picks."""
    selection = config.data.selection
    if config.data.outcome not in rows or (selection and selection.column not in rows):
        return
    audits, marked = _random_rows(rows, config), is_marked(rows, config, source)
    if marked or 2 * len(audits) >= len(rows):
        _refuse_picks(snapshot, audits, config, marked=marked, file=file)


def _refuse_picks(
    snapshot: Snapshot,
    audits: pd.DataFrame,
    config: Config,
    *,
    marked: bool,
    remark: str = "",
    file: LazyFrame | None = None,
) -> Excess | None:
    """Raise if flags chose these audits. Returns a sign of it that is too weak for that."""
    if cause := sample_among(snapshot, audits, config):
        raise DataError(cause + remark)
    excess = find_excess(snapshot, audits, config, marked=marked, file=file)
    if excess and excess.proves_picks:
        raise DataError(_refusal(excess, marked=marked) + remark)
    return excess


def _refusal(excess: Excess, *, marked: bool) -> str:
    if marked:
        return f"These are not random audits, though `data.selection` marks them so. {excess} {USE_FINDINGS}"
    return f"These are not random audits. {excess} {USE_FINDINGS} {MARK_THEM}"


def _doubt(excess: Excess) -> str:
    return (
        f"Some of these audits may not be random. {excess} A sample of a riskier place can show that. "
        "If any case was audited because of its flag, set it apart with `data.selection`."
    )


def stored_picks(snapshot: Snapshot, years: Collection[int]) -> dict[int, str]:
    """By batch, why it must not count: it holds picks, and was stored before anything looked for them."""
    config, state = snapshot.config, snapshot.state
    causes = {}
    for entry in state.entries:
        batch = entry.event
        if not isinstance(batch, BatchStored) or batch.checked_for_picks or batch.batch not in state.active:
            continue
        if batch.years.keys().isdisjoint(years):
            continue
        if not any(state.entry_of(version).number < entry.number for version in state.decisions):
            continue
        rows = snapshot.rows(batch.stored)
        if rows is None or config.data.outcome not in rows:
            continue
        marked = is_marked(rows, config, batch.source)
        excess = find_excess(snapshot, _random_rows(rows, config), config, marked=marked, before=entry.number)
        if excess and excess.proves_picks:
            causes[batch.batch] = (
                f"Batch {batch.batch} ({batch.file}) is not random audits. {excess} "
                f"Run `fairgate withdraw {batch.batch}`. {USE_FINDINGS} {MARK_THEM}"
            )
    return causes


def _additions(
    snapshot: Snapshot, rows: pd.DataFrame, config: Config, rereads: int | None
) -> list[pd.DataFrame]:
    """The keys of the random audits that each stored batch added, and last the new batch's rows."""
    key = [YEAR, ID if ID in rows else HASH]
    frames = [*_stored_keys(snapshot, rows, config, rereads, key), _random_rows(rows, config)]
    keys = pd.concat([frame[key] for frame in frames], ignore_index=True)
    # Without ids, equal rows of one file may be different people.
    turns = pd.Series(np.repeat(np.arange(len(frames)), [len(frame) for frame in frames]))
    is_first = turns == turns.groupby([keys[name] for name in key], dropna=False).transform("min")
    return [frame[is_first[turns == turn].to_numpy()] for turn, frame in enumerate(frames)]


def _stored_keys(
    snapshot: Snapshot, rows: pd.DataFrame, config: Config, rereads: int | None, key: list[str]
) -> Iterator[pd.DataFrame]:
    years = rows[YEAR].unique().tolist()
    left_out = {rereads, *stored_picks(snapshot, years)}
    selection = [config.data.selection.column] if config.data.selection else []
    for number in snapshot.state.active:
        batch = snapshot.state.batches[number]
        if number in left_out or batch.years.keys().isdisjoint(years):
            continue
        keys = snapshot.rows(batch.stored, [*key, config.data.outcome, *selection])
        if keys is not None and {*key, config.data.outcome} <= set(keys):
            yield _random_rows(keys, config).assign(**{_BATCH: number})


def _check_with_earlier(
    snapshot: Snapshot, additions: list[pd.DataFrame], config: Config, *, marked: bool
) -> None:
    """Picks that come a few at a time show only together."""
    *earlier, new = additions
    frames, batches = [new], []
    while earlier and sum(map(len, frames)) < _FEW:
        keys = earlier.pop()
        batch = snapshot.state.batches[int(keys[_BATCH].iloc[0])]
        frames.append(LazyFrame.over(pieces_of(snapshot, batch)).take(keys.index).load())
        batches.append(batch.batch)
    shared = [name for name in new if all(name in frame for frame in frames)]
    together = concat_frames([frame[shared] for frame in frames])
    listed = ", ".join(map(str, sorted(batches)))
    remark = f" That counts the rows of these small batches, which should be withdrawn too: {listed}."
    _refuse_picks(snapshot, together, config, marked=marked, remark=remark)


def _random_rows(rows: pd.DataFrame, config: Config) -> pd.DataFrame:
    """The finished audits that would count as random. Picks may come with all other cases as pending."""
    selection = config.data.selection
    counted = class_positions(rows[config.data.outcome], config.classes) >= 0
    if selection and selection.column in rows:
        counted &= is_random(rows, config)
    return rows[counted]
