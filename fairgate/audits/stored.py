"""The stored audits as they stand: each case once, in its latest form."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.core.hashes import digest
from fairgate.gate.decision import Year, YearRows, data_hash_of
from fairgate.intake.codes import matches
from fairgate.intake.prepare import (
    HASH,
    fingerprint,
    group_frame,
    id_array,
    is_pending,
    is_random,
    outcomes_of,
)
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, concat_frames
from fairgate.intake.recipe import Recipe, as_numbers
from fairgate.intake.requests import audit_request
from fairgate.storage.data_events import BatchStored
from fairgate.storage.rows import get_rows
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace


class MissingColumns(DataError):
    """A batch was stored before the config named a column."""


def keys_hash(config: Config) -> str:
    return digest([config.data.id, config.data.period, config.data.year_starts])


def id_space(config: Config, source: str | None) -> str:
    """A source that repeats another's audits numbers its cases in its own way."""
    return source if source and source in config.sources and config.sources[source].repeats else ""


class StoredAudits:
    def __init__(
        self,
        workspace: Workspace,
        state: State,
        *,
        config: Config | None = None,
        batches: Sequence[int] | None = None,
    ) -> None:
        self.config = config or workspace.config
        self._workspace, self._state = workspace, state
        numbers = state.active if batches is None else batches
        self.batches = [
            state.batches[number] for number in numbers if state.after_purges(state.batches[number].stored)
        ]
        self._indexes: dict[int, pd.DataFrame] = {}

    @property
    def years(self) -> list[int]:
        """Every year for which a batch was stored. It may have no usable audit."""
        return sorted({year for batch in self.batches for year in batch.years})

    def batches_of(self, years: Collection[int]) -> list[BatchStored]:
        return [batch for batch in self.batches if any(year in batch.years for year in years)]

    def year(self, year: int) -> Year:
        index = self._index(year)
        counted = index[~index.repeat]
        served = counted[counted.served & counted.random]
        months = set(served[PERIOD].dt.month.dropna().astype(int))
        return Year(
            rows=YearRows(
                year=year,
                rows=int(index.usable.sum()),
                served=int((index.usable & index.served).sum()),
                pending=int((counted.pending & counted.random).sum()),
                not_random=int((~counted.random).sum()),
                repeats=int(index.repeat.sum()),
            ),
            months=frozenset(range(1, 13) if served[PERIOD].isna().any() else months),
            pending_share=float(served.pending.mean()) if len(served) else 0,
            sources=frozenset(index.source.dropna()),
            fingerprint=fingerprint(index[HASH][index.usable].to_numpy(np.uint64)),
        )

    def data_hash(self, years: Iterable[int]) -> str:
        return data_hash_of(map(self.year, years))

    def current_rows(self, years: Collection[int], space: str, ids: pd.Series | None) -> pd.DataFrame | None:
        """Every stored column of the cases in an id space, pending or not; only those with these
        ids, if given.
        """
        index = pd.concat([self._index(year) for year in years])
        wanted = (index.space == space) & (True if ids is None else index[ID].isin(ids))
        parts = list(self._rows(index[wanted], None))
        if not parts:
            return None
        shared = [name for name in parts[0][1] if all(name in frame for _, frame in parts)]
        return concat_frames([frame[shared] for _, frame in parts])

    def frame(
        self, years: Collection[int], columns: Iterable[str], optional: Collection[str] = ()
    ) -> pd.DataFrame:
        """Finished random audits, in an order that does not depend on how they were split into files."""
        wanted = list(
            dict.fromkeys([ROW, YEAR, PERIOD, HASH, *([ID] if self.config.data.id else []), *columns])
        )
        index = pd.concat([self._index(year) for year in years])
        frames = []
        for batch, frame in self._rows(index[index.usable], wanted):
            self._require(batch, frame, [name for name in wanted if name not in optional])
            frames.append(frame.reindex(columns=wanted))
        if not frames:
            raise DataError(
                f"No finished random audit of {', '.join(map(str, years))} is stored. Ingest some."
            )
        return concat_frames(frames).sort_values([YEAR, HASH], ignore_index=True)

    def cases(self, years: Collection[int], recipe: Recipe) -> Cases:
        config, request = self.config, audit_request(self.config)
        only_features = set(config.features.columns) - set(recipe.features.columns) - {*config.serves}
        columns = [name for name in request.kinds if name not in only_features] + recipe.features.columns
        frame = self.frame(years, columns, recipe.features.optional)
        labels = outcomes_of(frame, config)
        if (labels < 0).any():
            raise DataError(
                f"{(labels < 0).sum():,} stored audits have an outcome that `classes` no longer lists. "
                "List it again."
            )
        return Cases(
            features=recipe.build(frame),
            groups=group_frame(frame, config.groups),
            labels=labels,
            weights=as_numbers(frame[config.data.weight]) if config.data.weight else np.ones(len(frame)),
            years=frame[YEAR].to_numpy(np.int64),
            periods=frame[PERIOD].to_numpy("datetime64[s]"),
            served=matches(frame, config.serves),
            ids=id_array(frame),
        )

    def _rows(
        self, index: pd.DataFrame, columns: Collection[str] | None
    ) -> Iterable[tuple[BatchStored, pd.DataFrame]]:
        for number, own in index.groupby("batch"):
            batch = self._state.batches[int(str(number))]
            yield batch, self._read(batch, columns).iloc[own.position.to_numpy(np.intp)]

    def _read(self, batch: BatchStored, columns: Collection[str] | None) -> pd.DataFrame:
        stored = self._state.after_purges(batch.stored)
        assert stored is not None
        return get_rows(self._workspace.files, stored, columns)

    def _require(self, batch: BatchStored, frame: pd.DataFrame, columns: Iterable[str]) -> None:
        if lacking := [name for name in columns if name not in frame]:
            raise MissingColumns(
                f"Batch {batch.batch} ({batch.file}) was stored before the config named "
                f"{', '.join(lacking[:8])}. Ingest that file again, or withdraw the batch."
            )

    def _index(self, year: int) -> pd.DataFrame:
        """Where each case of a year is stored, and whether it counts."""
        if year not in self._indexes:
            batches = self.batches_of([year])
            sources = dict.fromkeys(batch.source for batch in batches) or {None: None}
            parts = [
                self._index_of(source, [each for each in batches if each.source == source], year)
                for source in sources
            ]
            index = pd.concat(parts, ignore_index=True)
            if self.config.data.id:
                # Later batches win, except that a stale "pending" does not undo a finished audit.
                index = index.sort_values(["final", "turn"]).drop_duplicates(["space", ID], keep="last")
            index["repeat"] = index.repeats.isin(set(index.source.dropna()))
            index["usable"] = index.random & ~index.pending & ~index.repeat
            self._indexes[year] = index
        return self._indexes[year]

    def _index_of(self, source: str | None, batches: Sequence[BatchStored], year: int) -> pd.DataFrame:
        config = self.config
        repeats = config.sources[source].repeats if source and source in config.sources else None
        selection = [config.data.selection.column] if config.data.selection else []
        columns = [config.data.outcome, *selection, *config.serves, *(repeats.where if repeats else ())]
        wanted, frames = list(dict.fromkeys([ID, YEAR, PERIOD, HASH, *columns])), []
        for batch in batches:
            if batch.keys_hash != keys_hash(config):
                raise MissingColumns(
                    f"Batch {batch.batch} ({batch.file}) was stored with another `id`, `period` or "
                    "`year_starts`. Ingest that file again, or withdraw the batch."
                )
            frames.append(self._read(batch, wanted))
            self._require(batch, frames[-1], columns)
        sizes = [len(frame) for frame in frames]
        frame = concat_frames(frames or [pd.DataFrame(columns=wanted).astype({PERIOD: "datetime64[s]"})])
        pending = is_pending(frame, config)
        index = frame.reindex(columns=[ID, PERIOD, HASH]).assign(
            batch=np.repeat([batch.batch for batch in batches], sizes),
            turn=np.repeat([self.batches.index(batch) for batch in batches], sizes),
            position=np.concatenate([np.arange(size) for size in [0, *sizes]]),
            source=source,
            space=id_space(config, source),
            pending=pending,
            final=~pending | np.repeat([batch.replace for batch in batches], sizes).astype(bool),
            random=is_random(frame, config),
            served=matches(frame, config.serves),
            repeats=np.where(matches(frame, repeats.where), repeats.source, "") if repeats else "",
        )
        return index[frame[YEAR] == year]
