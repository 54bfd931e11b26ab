"""Make a batch's quarantine file."""

import numpy as np
import pandas as pd

from fairgate.audits.batch import Batch
from fairgate.intake.quarantine import quarantine_csv
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Fault, merge_faults
from fairgate.intake.sent_rows import LINE

_NOT_KEPT = (
    "has no date, and may be past the age limit, so its cells are not kept: take them from your export"
)


def quarantine_of(batch: Batch, number: int) -> bytes:
    """The bad rows as they were sent, with their reasons and what a purge needs to find them."""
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
