"""Compare a validated batch with the stored audits, and store what is new."""

import numpy as np
import pandas as pd

from fairgate.audits.batch import Batch
from fairgate.audits.erasures import Erasures
from fairgate.audits.repeats import adopt_stored_spellings, find_overlap
from fairgate.audits.stored import keys_hash
from fairgate.core.records import digest
from fairgate.intake import prepare
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.prepare import HASH
from fairgate.intake.quarantine import LINE, quarantine_csv
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Fault, merge_faults
from fairgate.intake.results import BatchResult
from fairgate.reports.pages import batch_report
from fairgate.storage.events import Actor, BatchStored
from fairgate.storage.rows import put_parts
from fairgate.storage.workspace import Snapshot, Transaction


def check_batch(batch: Batch) -> BatchResult:
    """Return what ingesting a file would do, without storing anything."""
    batch.read()
    batch.validate()
    if batch.result is None:
        with batch.refusing_bad_data():
            batch.result = _reconcile(batch, batch.snapshot)
    batch.close()
    assert batch.result is not None
    return batch.result


def store_batch(batch: Batch, actor: Actor) -> BatchResult:
    """Store a validated batch, unless it was refused or holds nothing new."""
    if batch.result is None:
        with batch.refusing_bad_data():
            with batch.snapshot.workspace.transaction() as ledger:
                result = _reconcile(batch, ledger)
                if result.status == "accepted":
                    result = _store(batch, result, ledger, actor)
            batch.result = result
    batch.close()
    assert batch.result is not None
    return batch.result


def _reconcile(batch: Batch, snapshot: Snapshot) -> BatchResult:
    """Set aside rows that conflict with stored ones, and decide whether anything is left to store."""
    config = batch.config
    if snapshot.state.purged_at != batch.snapshot.state.purged_at:
        batch.leave_out(Erasures(snapshot))
        if batch.erased == batch.rows_read:
            return batch.duplicate(None)
        batch.check_share_of_bad_rows()
    earlier = batch.earlier(snapshot.state)
    batch.replace |= bool(earlier and earlier.replace)
    adopt_stored_spellings(batch, snapshot)
    overlap = find_overlap(batch, snapshot, earlier)
    batch.faults += overlap.conflicts
    batch.check_share_of_bad_rows()
    rows = batch.rows = batch.valid(batch.rows)
    is_whole = earlier is not None and earlier.stored.key not in snapshot.state.purged
    if (
        earlier
        and is_whole
        and earlier.content_hash == _content_hash(batch)
        and earlier.source == batch.sender
    ):
        return batch.duplicate(earlier)
    # With ids, a repeat that brings a column which the stored rows lack is worth storing.
    adds_columns = config.data.id and not set(batch.stored_columns) <= set(overlap.columns)
    if not earlier and overlap.repeated == batch.rows_read - batch.erased and not adds_columns:
        batch.notes.append("Every row in it is stored already.")
        return batch.duplicate(None)
    blank = _blank_shares(rows, config.features.columns).sort_values(ascending=False)
    years, counts = np.unique(rows[YEAR], return_counts=True)
    return batch.describe("accepted").model_copy(
        update={
            "rows": len(rows),
            "quarantined": len(batch.bad_rows),
            "conflicts": sum(len(fault.rows) for fault in overlap.conflicts),
            "repeated": int(overlap.repeated),
            "replaced": int(overlap.replaced),
            "pending": int(prepare.is_pending(rows.held, config).sum()),
            "not_random": int((~prepare.is_random(rows.held, config)).sum()),
            "years": dict(zip(years.tolist(), counts.tolist(), strict=True)),
            "blank_shares": blank[blank > 0].round(4).to_dict(),
        }
    )


def _blank_shares(rows: LazyFrame, names: list[str]) -> pd.Series:
    blanks = {column.name: np.count_nonzero(pd.isna(column.array)) for column in rows.each_column(names)}
    return pd.Series(blanks) / len(rows)


def _content_hash(batch: Batch) -> str:
    rows = batch.rows
    return digest([prepare.fingerprint(rows[HASH].to_numpy()), sorted(rows), keys_hash(batch.config)])


def _store(batch: Batch, result: BatchResult, ledger: Transaction, actor: Actor) -> BatchResult:
    files = ledger.files
    number = len(ledger.state.batches) + 1
    earlier = batch.earlier(ledger.state)
    quarantine = None
    if batch.faults:
        quarantine = files.put("quarantine", quarantine_of(batch, number), ".csv")
    result = result.model_copy(update={"batch": number})
    report = batch_report(batch.config, result, quarantine.key if quarantine else None)
    event = BatchStored(
        batch=number,
        file=batch.name,
        file_hash=batch.file_hash,
        source=batch.sender,
        settings_hash=batch.settings_hash,
        keys_hash=keys_hash(batch.config),
        content_hash=_content_hash(batch),
        rows=result.rows,
        quarantined=result.quarantined,
        years=result.years,
        replace=batch.replace,
        stored=put_parts(files, "rows", batch.rows.parts()),
        quarantine=quarantine,
        suite=files.put("suites", batch.suite.encode(), ".json"),
        report=files.put("reports", report.encode(), ".html"),
        decimal=batch.table.decimal,
        date_order=batch.table.date_order,
        rereads=earlier.batch if earlier else None,
        checked_for_picks=True,
        selection_column=batch.config.data.selection.column if batch.config.data.selection else None,
    )
    ledger.append(event, actor)
    return result.model_copy(
        update={
            "report": files.locate(event.report),
            "quarantine_file": files.locate(quarantine) if quarantine else None,
        }
    )


_NOT_KEPT = (
    "has no date, and may be past the age limit, so its cells are not kept: take them from your export"
)


def quarantine_of(batch: Batch, number: int) -> bytes:
    """Return a batch's quarantine file: its bad rows as sent, with reasons and the keys for a purge."""
    cells, frame, faults = batch.bad_cells(), batch.table.frame, merge_faults(batch.faults)
    keys = frame.loc[
        frame[ROW].isin(cells.index), [name for name in (ROW, ID, PERSON, YEAR, PERIOD) if name in frame]
    ]
    keys = pd.concat([keys.set_index(ROW), batch.broken_keys()]).reindex(cells.index)
    undated = keys[YEAR].isna().to_numpy()
    if batch.reaches_past_age_limit and undated.any():
        # A purge by age erases such a row, so the same export must not bring it back.
        cells.loc[undated] = None
        keys.loc[undated, [name for name in (ID, PERSON, LINE) if name in keys]] = None
        faults.append(Fault(None, _NOT_KEPT, cells.index.to_numpy(np.int64)[undated]))
    aliases = [alias for each in batch.reading.aliases.values() for alias in each]
    return quarantine_csv(cells, keys, faults, batch=number, names_in_use=[*batch.request.names, *aliases])
