"""What `data.selection` means for audits that were stored before it was set."""

from collections.abc import Collection, Iterable

import pandas as pd

from fairgate.config import Config
from fairgate.storage.events import BatchStored
from fairgate.storage.old_formats import selection_columns_in_use
from fairgate.storage.workspace import Snapshot


def is_marked(rows: pd.DataFrame, config: Config, source: str | None) -> bool:
    """Whether the rows themselves say how they were chosen. A constant in the config does not."""
    selection = config.data.selection
    if selection is None:
        return False
    return selection.column in rows and selection.column not in config.reading(source).constants


def was_taken_as_random(snapshot: Snapshot, batch: BatchStored) -> bool:
    """Whether the batch was stored with no `selection`, so that all of it counted as random."""
    if batch.checked_for_picks:
        return batch.selection_column is None
    columns = selection_columns_in_use(snapshot.state, snapshot.files)
    return not _has_any(snapshot, batch, columns)


def stored_before_selection(snapshot: Snapshot, batches: Iterable[BatchStored]) -> list[int]:
    """The numbers of those batches that lack the column of today's `selection`, and count as random."""
    selection = snapshot.config.data.selection
    if selection is None:
        return []
    return [batch.batch for batch in batches if not _has_any(snapshot, batch, [selection.column])]


def _has_any(snapshot: Snapshot, batch: BatchStored, columns: Collection[str]) -> bool:
    rows = snapshot.rows(batch.stored, columns)
    return rows is not None and len(rows.columns) > 0
