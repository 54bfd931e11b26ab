"""Compare a validated batch with the stored audits, and store what is new."""

import numpy as np

from fairgate.audits.batch import Batch
from fairgate.audits.erasures import Erasures
from fairgate.audits.stored import StoredAudits, id_space, keys_hash
from fairgate.core.errors import DataError
from fairgate.core.hashes import digest
from fairgate.intake import prepare
from fairgate.intake.overlap import Overlap, compare_by_id, looks_re_exported, shared_columns
from fairgate.intake.prepare import HASH
from fairgate.intake.quarantine import quarantine_csv
from fairgate.intake.read import ID, YEAR, merge_faults
from fairgate.intake.results import BatchResult
from fairgate.reports.pages import batch_report
from fairgate.storage.data_events import BatchStored
from fairgate.storage.events import Actor
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot, Transaction


def check_batch(batch: Batch) -> BatchResult:
    """What would become of a file, with nothing stored."""
    batch.read()
    batch.validate()
    if batch.result is None:
        with batch.refusing_bad_data():
            return _settle(batch, batch.snapshot)
    assert batch.result is not None
    return batch.result


def store_batch(batch: Batch, actor: Actor) -> BatchResult:
    """Store a validated batch, unless it was refused or holds nothing new."""
    if batch.result is None:
        with batch.refusing_bad_data():
            with batch.snapshot.workspace.transaction() as ledger:
                result = _settle(batch, ledger)
                if result.status == "accepted":
                    result = _store(batch, result, ledger, actor)
            return result
    assert batch.result is not None
    return batch.result


def _settle(batch: Batch, snapshot: Snapshot) -> BatchResult:
    """Set aside rows that conflict with stored ones, and say whether anything is left to store."""
    config = batch.config
    if snapshot.state.purged_at != batch.snapshot.state.purged_at:
        batch.leave_out(Erasures(snapshot))
        if batch.erased == batch.rows_read:
            return batch.duplicate(None)
        batch.check_share_of_bad_rows()
    earlier = batch.earlier(snapshot.state)
    batch.replace |= bool(earlier and earlier.replace)
    overlap = _overlap(batch, snapshot, earlier)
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
    blank = rows[config.features.columns].isna().mean().sort_values(ascending=False)
    years, counts = np.unique(rows[YEAR], return_counts=True)
    return batch.describe("accepted").model_copy(
        update={
            "rows": len(rows),
            "quarantined": len(batch.bad_rows),
            "repeated": int(overlap.repeated),
            "replaced": int(overlap.replaced),
            "pending": int(prepare.is_pending(rows, config).sum()),
            "not_random": int((~prepare.is_random(rows, config)).sum()),
            "years": dict(zip(years.tolist(), counts.tolist(), strict=True)),
            "blank_shares": blank[blank > 0].round(4).to_dict(),
        }
    )


def _overlap(batch: Batch, snapshot: Snapshot, earlier: BatchStored | None) -> Overlap:
    """How the batch's rows repeat, replace or contradict those of other batches."""
    config, state, rows = batch.config, snapshot.state, batch.rows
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
    stored = StoredAudits(snapshot, config=whole, batches=others).current_rows(
        rows[YEAR].unique().tolist(), id_space(config, batch.sender), rows.get(ID)
    )
    if stored is None:
        return Overlap()
    if config.data.id:
        return compare_by_id(rows, stored, config, replace=batch.replace)
    columns = shared_columns(rows, stored)
    new_hashes = prepare.row_hashes(rows, columns)
    stored_hashes = prepare.row_hashes(stored, columns)
    if prepare.fingerprint(new_hashes) == prepare.fingerprint(stored_hashes):
        return Overlap(repeated=len(rows))
    if looks_re_exported(new_hashes, stored_hashes):
        raise DataError(
            "It seems to repeat stored rows, and without ids they would count twice. "
            "Set `data.id`, or withdraw the earlier batch first."
        )
    return Overlap()


def _content_hash(batch: Batch) -> str:
    rows = batch.rows
    return digest([prepare.fingerprint(rows[HASH].to_numpy()), sorted(rows), keys_hash(batch.config)])


def _store(batch: Batch, result: BatchResult, ledger: Transaction, actor: Actor) -> BatchResult:
    files = ledger.files
    number = len(ledger.state.batches) + 1
    earlier = batch.earlier(ledger.state)
    quarantine = None
    if batch.faults:
        content = quarantine_csv(batch.table.frame, merge_faults(batch.faults), batch.table.broken)
        quarantine = files.put("quarantine", content, ".csv")
    result = result.model_copy(update={"batch": number})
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
        stored=put_rows(files, "rows", batch.rows),
        quarantine=quarantine,
        suite=files.put("suites", batch.suite.encode(), ".json"),
        report=files.put("reports", batch_report(batch.config, result).encode(), ".html"),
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
