"""Refuse audits that are not random: a model's picks, or the cases of a follow-up sample."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.picks import MARK_THEM, USE_FINDINGS, FlagExcess, find_excess
from fairgate.audits.stored import is_marked, pieces_of
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.fairness.picks import FlaggedSample
from fairgate.intake.columns import Request
from fairgate.intake.ids import without_zeros
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.prepare import HASH, class_positions, is_random, with_ids
from fairgate.intake.read import ID, YEAR, concat_frames, read_table
from fairgate.intake.weights import weights_or_ones
from fairgate.storage.data_events import BatchStored
from fairgate.storage.snapshot import Snapshot

_BATCH = "@batch"
_SMALL_BATCH = 30
"""A batch with fewer new audits than this is also tested together with earlier small batches."""


def check_batch_is_random(
    snapshot: Snapshot, rows: LazyFrame, *, source: str | None, rereads: int | None
) -> list[str]:
    """Refuse a batch whose new random audits are a model's picks. Return a warning if some may be.

    Rows that are already stored are not tested: they would dilute new picks, and corrections are not a random
    sample. Every column of `rows` but the features must be in memory.
    """
    if not snapshot.state.decisions:
        return []
    config = snapshot.config
    additions = _additions(snapshot, rows.held, config, rereads)
    new = additions.pop()
    marked = is_marked(rows.held, config, source)
    excess = _refuse_picks(snapshot, new, config, marked=marked, file=rows)
    earlier = [each for each in additions if 0 < len(each) < _SMALL_BATCH]
    if 0 < len(new) < _SMALL_BATCH and earlier:
        _check_with_earlier(snapshot, [*earlier, rows.take(new.index).load()], config, marked=marked)
    return [_warning(excess)] if excess else []


def check_file_is_random(
    snapshot: Snapshot, rows: pd.DataFrame, config: Config, *, source: str | None, file: LazyFrame
) -> None:
    """Refuse a monitored file whose audits are picks, if it is mostly audits or marks some as random."""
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
) -> FlagExcess | None:
    """Raise if flags chose these audits. Return any weaker evidence of it."""
    if cause := follow_up_sample_refusal(snapshot, audits, config):
        raise DataError(cause + remark)
    excess = find_excess(snapshot, audits, config, marked=marked, file=file)
    if excess and excess.proves_picks:
        raise DataError(_refusal(excess, marked=marked) + remark)
    return excess


def _refusal(excess: FlagExcess, *, marked: bool) -> str:
    if marked:
        return f"These are not random audits, though `data.selection` marks them so. {excess} {USE_FINDINGS}"
    return f"These are not random audits. {excess} {USE_FINDINGS} {MARK_THEM}"


def _warning(excess: FlagExcess) -> str:
    return (
        f"Some of these audits may not be random. {excess} A sample of a riskier place can show that. "
        "If any case was audited because of its flag, set it apart with `data.selection`."
    )


def stored_picks(snapshot: Snapshot, years: Collection[int]) -> dict[int, str]:
    """Find batches of picks that were stored before this check existed. Return a message by batch number."""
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
    """Return the keys of the random audits that each stored batch added, followed by the new batch's rows."""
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
    """Test a small batch together with earlier small ones, since a few picks alone prove nothing."""
    *earlier, new = additions
    frames, batches = [new], []
    while earlier and sum(map(len, frames)) < _SMALL_BATCH:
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
    """Return the finished audits that would count as random. Picks may come among pending cases."""
    selection = config.data.selection
    counted = class_positions(rows[config.data.outcome], config.classes) >= 0
    if selection and selection.column in rows:
        counted &= is_random(rows, config)
    return rows[counted]


def are_among(cases: pd.DataFrame, others: pd.DataFrame) -> NDArray[np.bool_]:
    """Return whether each case has the id and year of one of the others. Without a year, the id alone
    decides.
    """
    return _are_among(without_zeros(cases[ID]), cases[YEAR].astype(float), others)


def _are_among(ids: pd.Series, years: pd.Series, others: pd.DataFrame) -> NDArray[np.bool_]:
    """Do the work of `are_among`, for ids that already have no leading zeros."""
    found = np.zeros(len(ids), dtype=bool)
    for year, own in without_zeros(others[ID]).groupby(others[YEAR], dropna=False):
        same_year = years.isna() | (years == year) | pd.isna(np.asarray(year))
        found |= (same_year & ids.isin(own)).to_numpy()
    return found


def follow_up_sample_refusal(snapshot: Snapshot, audits: pd.DataFrame, config: Config) -> str | None:
    """Return a refusal if far more of these audits are in a follow-up sample than chance explains."""
    if ID not in audits or not snapshot.state.samples:
        return None
    ids, years = without_zeros(audits[ID]), audits[YEAR].astype(float)
    weights = weights_or_ones(audits, config.data.weight)
    for sample in snapshot.state.samples.values():
        drawn = snapshot.rows(sample.drawn, [ID, YEAR])
        if drawn is None:
            continue
        could_be_drawn = (years.isna() | years.isin(drawn[YEAR]) | drawn[YEAR].hasnans).to_numpy()
        was_drawn = _are_among(ids, years, drawn)
        chance = sample.cases / sample.caseload_cases
        draws = FlaggedSample(
            was_drawn[could_be_drawn], np.full(could_be_drawn.sum(), chance), weights[could_be_drawn]
        )
        if draws.exceeds_high_risk_rate():
            return (
                f"These are not random audits. {was_drawn.sum():,} of them were drawn for follow-up sample "
                f"{sample.sample}, where chance would give about {chance * len(draws):,.0f}. Give that "
                f"sample's results to `fairgate findings FILE --sample {sample.sample}`."
            )
    return None


def follow_up_sheet_refusal(snapshot: Snapshot, source: str, sender: str | None) -> str | None:
    """Return that refusal for a file that cannot be read as audits, such as a sample's sheet with no
    features.
    """
    config = snapshot.config
    data = config.data
    if not (data.id and snapshot.state.samples):
        return None
    request = Request(dict.fromkeys(data.id, "id"), frozenset([data.period]), data.period, data.year_starts)
    try:
        table = read_table(source, request, config.reading(sender))
    except DataError:
        return None
    return follow_up_sample_refusal(snapshot, with_ids(table.frame, data.id), config)
