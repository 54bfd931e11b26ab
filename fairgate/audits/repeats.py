"""Find the rows of a batch that are already stored, even if an export has changed them."""

import pandas as pd

from fairgate.audits.batch import Batch
from fairgate.audits.stored import StoredAudits, id_space, keys_hash
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.intake import prepare
from fairgate.intake.ids import is_known, with_known_padding
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.overlap import (
    Overlap,
    compare_by_id,
    find_near_repeat,
    looks_re_exported,
    shared_columns,
)
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault
from fairgate.storage.data_events import BatchStored
from fairgate.storage.snapshot import Snapshot

_SEVERAL_CASES = "has lost or gained leading zeros, and so could be one of several cases: export it as text"
_LEAST_SHARE_WITHOUT_IDS = 0.02
_LEAST_SHARE_WITH_IDS = 0.5
"""Different ids suggest different cases, so most rows must be near duplicates to overrule them."""


def adopt_stored_spellings(batch: Batch, snapshot: Snapshot) -> None:
    """Give each id the leading zeros that it was stored with, so that a case has one id."""
    config, state, rows = batch.config, snapshot.state, batch.rows
    years, space, stored = set(rows[YEAR].unique()), id_space(config, batch.sender), []
    for other in map(state.batches.__getitem__, state.active if config.data.id else ()):
        comparable = other.keys_hash == keys_hash(config) and id_space(config, other.source) == space
        if comparable and not years.isdisjoint(other.years):
            stored.append(snapshot.rows(other.stored, [ID, YEAR]))
    if all(each is None for each in stored):
        return
    known = pd.concat(stored, ignore_index=True)
    ids = pd.concat(
        with_known_padding(own, known[ID][known[YEAR] == year]) for year, own in rows[ID].groupby(rows[YEAR])
    ).sort_index()
    if respelt := int((ids.notna() & (ids != rows[ID])).sum()):
        batch.notes.append(f"Ids that match a stored one apart from leading zeros: {respelt:,}.")
    if ids.isna().any():
        batch.faults.append(
            Fault(", ".join(config.data.id), _SEVERAL_CASES, rows[ROW][ids.isna()].to_numpy())
        )
    batch.rows = batch.valid(rows.assign(ids.to_frame(ID)))
    batch.check_share_of_bad_rows()


def find_overlap(batch: Batch, snapshot: Snapshot, earlier: BatchStored | None) -> Overlap:
    """Find which of the batch's rows repeat, replace or conflict with those of other batches."""
    config, rows = batch.config, batch.rows
    audits = _to_compare_with(batch, snapshot, earlier)
    years, space = rows[YEAR].unique().tolist(), id_space(config, batch.sender)
    stored = audits.current_rows(years, space, rows[ID] if config.data.id else None)
    if not config.data.id:
        return Overlap() if stored is None else _without_ids(batch, stored)
    unknown = rows if stored is None else rows.take(~is_known(rows[ID], stored[ID]))
    others = audits.current_rows(years, space, None) if len(unknown) else None
    del audits  # Its index of the stored rows is large.
    if others is not None:
        _refuse_if_renumbered(unknown, others.take(~is_known(others[ID], rows[ID])), config)
    return Overlap() if stored is None else compare_by_id(rows, stored, config, replace=batch.replace)


def _to_compare_with(batch: Batch, snapshot: Snapshot, earlier: BatchStored | None) -> StoredAudits:
    config, state = batch.config, snapshot.state
    others = [number for number in state.active if state.batches[number].keys_hash == keys_hash(config)]
    if earlier:
        # Batches stored since were compared with this file when they came, unless it now replaces them.
        since = state.active[state.active.index(earlier.batch) :]
        settled = [earlier.batch] if batch.replace and not earlier.replace else since
        others = [number for number in others if number not in settled]
    # Which audits are random or served has no bearing on whether a row is stored already.
    whole = config.model_copy(
        update={"serves": {}, "data": config.data.model_copy(update={"selection": None})}
    )
    return StoredAudits(snapshot, config=whole, batches=others)


def _without_ids(batch: Batch, stored: LazyFrame) -> Overlap:
    rows, config = batch.rows, batch.config
    columns = shared_columns(rows, stored)
    new_hashes, stored_hashes = prepare.row_hashes(rows, columns), prepare.row_hashes(stored, columns)
    if prepare.fingerprint(new_hashes) == prepare.fingerprint(stored_hashes):
        return Overlap(repeated=len(rows))
    if looks_re_exported(new_hashes, stored_hashes):
        changes: str | None = ""
    elif _only_weights_moved(rows, stored, config):
        changes = f" in all but '{config.data.weight}'"
    else:
        changes = _near_repeat(rows, stored, config, _LEAST_SHARE_WITHOUT_IDS)
    if changes is None:
        return Overlap()
    even = ", even with --replace" if batch.replace else ""
    raise DataError(
        f"It seems to repeat stored rows{changes}, and without ids they would count twice{even}. "
        "Set `data.id`, or withdraw the earlier batch first. If these are other people, whose rows are "
        f"alike by chance, withdraw the batches of {_years(rows)}, and send their rows and these as one file."
    )


def _only_weights_moved(rows: LazyFrame, stored: LazyFrame, config: Config) -> bool:
    """Return whether the rows differ only in weight. This works even for few or very similar rows."""
    columns = [name for name in shared_columns(rows, stored) if name != config.data.weight]
    if not config.data.weight or len(rows) != len(stored):
        return False
    return len({prepare.fingerprint(prepare.row_hashes(each, columns)) for each in (rows, stored)}) == 1


def _refuse_if_renumbered(rows: LazyFrame, stored: LazyFrame, config: Config) -> None:
    changes = _near_repeat(rows, stored, config, _LEAST_SHARE_WITH_IDS)
    if changes is not None:
        raise DataError(
            f"It seems to repeat stored rows{changes} under other ids, so they would count twice. Export it "
            "with the ids that it had, or withdraw the earlier batch first. If these are other people, whose "
            f"rows are alike by chance, send them in one file with the stored audits of {_years(rows)}."
        )


def _years(rows: LazyFrame) -> str:
    return ", ".join(str(int(year)) for year in sorted(rows[YEAR].unique()))


def _near_repeat(rows: LazyFrame, stored: LazyFrame, config: Config, least_share: float) -> str | None:
    """If the audits nearly repeat stored ones, return a phrase that names the differing columns."""
    columns = [name for name in shared_columns(rows, stored) if name not in config.data.id]
    found = find_near_repeat(
        _counting_audits(rows, config),
        _counting_audits(stored, config),
        [*columns, PERIOD],
        least_share=least_share,
    )
    if found is None:
        return None
    names = [f"'{config.data.period if name == PERIOD else name}'" for name in found.differing]
    return f" in all but {' and '.join(names)}" if names else ""


def _counting_audits(rows: LazyFrame, config: Config) -> LazyFrame:
    """Select the finished random audits. The others are held out, so a duplicate cannot make them count
    twice.
    """
    counts = ~prepare.is_pending(rows.load([config.data.outcome]), config)
    if config.data.selection and config.data.selection.column in rows:
        counts &= prepare.is_random(rows.load([config.data.selection.column]), config)
    return rows.take(counts)
