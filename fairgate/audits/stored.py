"""Read the stored audits, with each case once and in its latest form."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.audits.years import Year, data_hash_of
from fairgate.config import Config
from fairgate.config.groups import Attribute
from fairgate.core.errors import DataError
from fairgate.core.records import digest
from fairgate.fairness.groups import assign_groups
from fairgate.gate.decision import YearRows
from fairgate.intake.codes import matches
from fairgate.intake.columns import group_kinds
from fairgate.intake.ids import is_known
from fairgate.intake.lazy_frame import LazyFrame, Piece
from fairgate.intake.people import people_of
from fairgate.intake.prepare import (
    HASH,
    class_positions,
    fingerprint,
    group_frame,
    id_array,
    is_pending,
    is_random,
    outcomes_of,
)
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, concat_frames
from fairgate.intake.recipe import Recipe, as_numbers
from fairgate.storage.data_events import BatchStored
from fairgate.storage.snapshot import Snapshot

_BATCH, _POSITION = "@batch", "@position"


class MissingColumns(DataError):
    """A batch was stored without a column that the config now needs, or with different key columns."""

    def __init__(self, message: str, batch: int = 0, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.batch = batch
        self.columns = columns


def keys_hash(config: Config) -> str:
    """Hash the settings that give each row its id and year."""
    return digest([config.data.id, config.data.period, config.data.year_starts])


def id_space(config: Config, source: str | None) -> str:
    """Return a source's namespace of ids. A source that repeats another's audits has its own, and others
    share one.
    """
    return source if source and source in config.sources and config.sources[source].repeats else ""


def gate_columns(config: Config) -> list[str]:
    """Return the columns, other than features, that decide how an audit counts in the gate."""
    data = config.data
    columns = [data.outcome, *config.serves, *group_kinds(config.groups)]
    if data.weight:
        columns.append(data.weight)
    if data.amount and data.tolerance:
        columns.append(data.amount)
    return columns


def pieces_of(snapshot: Snapshot, batch: BatchStored) -> Sequence[Piece]:
    """Return a batch's rows that remain after purges, for a `LazyFrame` to read."""
    left = snapshot.state.after_purges(batch.stored)
    return snapshot.workspace.row_files.pieces(left) if left else []


class StoredAudits:
    """Reads stored audits. By default it reads the active batches with the current config."""

    def __init__(
        self, snapshot: Snapshot, *, config: Config | None = None, batches: Sequence[int] | None = None
    ) -> None:
        self.snapshot = snapshot
        self.config = config or snapshot.config
        state = snapshot.state
        chosen = [state.batches[number] for number in (state.active if batches is None else batches)]
        self.batches = [batch for batch in chosen if state.after_purges(batch.stored)]
        self._turns = {batch.batch: turn for turn, batch in enumerate(self.batches)}
        self._indexes: dict[int, pd.DataFrame] = {}

    @property
    def years(self) -> list[int]:
        """Every year for which a batch was stored. It may have no usable audit."""
        return sorted({year for batch in self.batches for year in batch.years})

    def batches_of(self, years: Collection[int]) -> list[BatchStored]:
        return [batch for batch in self.batches if any(year in batch.years for year in years)]

    def year(self, year: int) -> Year:
        """Count a year's audits."""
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
        """Hash these years' usable audits, regardless of how they were split into files."""
        return data_hash_of(map(self.year, years))

    def current_rows(self, years: Collection[int], space: str, ids: pd.Series | None) -> LazyFrame | None:
        """Return all stored columns of the cases in an id namespace, including pending ones. `ids` filters
        them.
        """
        index = pd.concat([self._index(year)[["batch", "position", "space", ID]] for year in years])
        wanted = index.space == space
        if ids is not None:
            wanted &= is_known(index[ID], ids)
        pieces: list[Piece] = []
        positions = []
        for number, own in index.position[wanted].groupby(index.batch[wanted].to_numpy()):
            positions.append(own.to_numpy(np.intp) + sum(piece.rows for piece in pieces))
            pieces += pieces_of(self.snapshot, self.snapshot.state.batches[int(str(number))])
        return LazyFrame.over(pieces).take(np.concatenate(positions)) if pieces else None

    def frame(
        self,
        years: Collection[int],
        columns: Collection[str],
        optional: Collection[str] = (),
        *,
        left_on_disk: Collection[str] | None = None,
    ) -> pd.DataFrame:
        """Return the finished random audits, in an order that does not depend on how they were split into
        files.

        Columns in `left_on_disk` are required but not read. Each row then gives its batch and position.
        """
        keys = [ROW, YEAR, PERIOD, HASH, ID] if self.config.data.id else [ROW, YEAR, PERIOD, HASH]
        keys += [PERSON] if self.config.person else []
        wanted = list(dict.fromkeys([*keys, *(name for name in columns if name not in (left_on_disk or ()))]))
        required = [name for name in columns if name not in optional]
        index = pd.concat([self._index(year) for year in years])
        frames = []
        # Sorting the index first means that a year held in one batch needs no second reordering.
        for batch, frame in self._rows(index[index.usable].sort_values(HASH, kind="stable"), wanted):
            if left_on_disk is None:
                _require(batch, frame, required)
                frames.append(frame.reindex(columns=wanted))
            else:
                _require(batch, pieces_of(self.snapshot, batch)[0].kinds, required)
                stored_at = {_BATCH: np.full(len(frame), batch.batch), _POSITION: frame.index.to_numpy()}
                frames.append(frame.reindex(columns=wanted).assign(**stored_at))
        if not frames:
            raise DataError(
                f"No finished random audit of {', '.join(map(str, years))} is stored. Ingest some."
            )
        return concat_frames(frames).sort_values([YEAR, HASH], ignore_index=True)

    def cases(self, years: Collection[int], recipe: Recipe, *, in_parts: bool = False) -> Cases:
        """Return these years' finished random audits, with the features that `recipe` builds.

        With `in_parts`, the features are left out, to be built later by `feature_parts`.
        """
        judged = gate_columns(self.config)
        columns = [*judged, *recipe.features.columns]
        # Audits that were stored before the config named an amount count all the same.
        amount = [name for name in [self.config.data.amount] if name and name not in columns]
        left = set(recipe.features.columns) - {*judged, self.config.data.amount} if in_parts else None
        frame = self.frame(
            years, [*columns, *amount], [*recipe.features.optional, *amount], left_on_disk=left
        )
        return self._as_cases(frame, None if in_parts else recipe)

    def feature_parts(self, cases: Cases, recipe: Recipe) -> Iterator[tuple[NDArray[np.intp], pd.DataFrame]]:
        """Build the features in parts. Yield each part with its positions in `cases`."""
        assert cases.stored_at is not None, "they were read with `in_parts`"
        batches, positions = cases.stored_at.T
        columns = list(dict.fromkeys([YEAR, PERIOD, *recipe.features.columns]))
        for number in np.unique(batches).tolist():
            own = np.flatnonzero(batches == number)
            rows = LazyFrame.over(pieces_of(self.snapshot, self.snapshot.state.batches[number]))
            for part in rows.take(positions[own]).parts(columns):
                yield own[part.index], recipe.build(part.reindex(columns=columns).reset_index(drop=True))

    def feature_notes(self, years: Collection[int], recipe: Recipe) -> list[str]:
        """Return the builder's notes on these years' features, for a reviewer."""
        features = recipe.features
        return (
            recipe.notes(self.frame(years, features.built.columns, features.optional))
            if features.built
            else []
        )

    def _as_cases(self, frame: pd.DataFrame, recipe: Recipe | None) -> Cases:
        config = self.config
        labels = outcomes_of(frame, config)
        if (labels < 0).any():
            raise DataError(
                f"{(labels < 0).sum():,} stored audits have an outcome that `classes` no longer lists. "
                "List it again."
            )
        return Cases(
            features=recipe.build(frame) if recipe else pd.DataFrame(index=frame.index),
            groups=self._groups(frame),
            labels=labels,
            weights=as_numbers(frame[config.data.weight]) if config.data.weight else np.ones(len(frame)),
            years=frame[YEAR].to_numpy(np.int64),
            periods=frame[PERIOD].to_numpy("datetime64[s]"),
            served=matches(frame, config.serves),
            ids=id_array(frame),
            amounts=np.abs(as_numbers(frame[config.data.amount])) if config.data.amount else None,
            stored_at=None if recipe else frame[[_BATCH, _POSITION]].to_numpy(np.intp),
            people=people_of(frame),
        )

    def _groups(self, frame: pd.DataFrame) -> pd.DataFrame:
        return group_frame(frame, self.config.groups)

    def _is_random(self, batch: BatchStored, frame: pd.DataFrame) -> NDArray[np.bool_]:
        if selection := self.config.data.selection:
            if selection.column not in frame and was_taken_as_random(self.snapshot, batch):
                return np.ones(len(frame), dtype=bool)
            _require(batch, frame, [selection.column])
        return is_random(frame, self.config)

    def _check_keys(self, batch: BatchStored) -> None:
        if batch.keys_hash != keys_hash(self.config):
            raise MissingColumns(
                f"Batch {batch.batch} ({batch.file}) was stored with another `id`, `period` or "
                "`year_starts`. Ingest that file again, or withdraw the batch.",
                batch.batch,
            )

    def _rows(
        self, index: pd.DataFrame, columns: Collection[str] | None
    ) -> Iterator[tuple[BatchStored, pd.DataFrame]]:
        for number, own in index.groupby("batch"):
            batch = self.snapshot.state.batches[int(str(number))]
            yield batch, self._read(batch, columns).iloc[own.position.to_numpy(np.intp)]

    def _read(self, batch: BatchStored, columns: Collection[str] | None) -> pd.DataFrame:
        rows = self.snapshot.rows(batch.stored, columns)
        assert rows is not None, "batches that were purged whole are not listed"
        return rows

    def _index(self, year: int) -> pd.DataFrame:
        """Return where each case of a year is stored, and whether it counts."""
        if year not in self._indexes:
            parts = [self._index_of(batch, year) for batch in self.batches_of([year])]
            index = pd.concat(parts, ignore_index=True) if parts else _EMPTY_INDEX.copy()
            if self.config.data.id:
                # Later batches win, except that a stale "pending" does not undo a finished audit.
                index = index.sort_values(["final", "turn"])
                index = index[index[ID].isna() | ~index.duplicated(["space", ID], keep="last")]
            repeat = index.repeats.isin(set(index.source.dropna()))
            self._indexes[year] = index.assign(repeat=repeat, usable=index.random & ~index.pending & ~repeat)
        return self._indexes[year]

    def _index_of(self, batch: BatchStored, year: int) -> pd.DataFrame:
        config = self.config
        self._check_keys(batch)
        source = config.sources.get(batch.source or "")
        repeats = source.repeats if source else None
        columns = [config.data.outcome, *config.serves, *(repeats.where if repeats else ())]
        selection = [config.data.selection.column] if config.data.selection else []
        frame = self._read(batch, [ID, YEAR, PERIOD, HASH, *columns, *selection])
        _require(batch, frame, columns)
        pending = is_pending(frame, config)
        index = frame.reindex(columns=[ID, PERIOD, HASH]).assign(
            batch=batch.batch,
            turn=self._turns[batch.batch],
            position=np.arange(len(frame)),
            source=batch.source,
            space=id_space(config, batch.source),
            pending=pending,
            final=~pending | batch.replace,
            random=self._is_random(batch, frame),
            served=matches(frame, config.serves),
            repeats=np.where(matches(frame, repeats.where), repeats.source, "") if repeats else "",
        )
        return index[frame[YEAR] == year]


_EMPTY_INDEX = pd.DataFrame(
    {name: pd.Series(dtype=object) for name in (ID, "source", "space", "repeats")}
    | {name: pd.Series(dtype=int) for name in (HASH, "batch", "turn", "position")}
    | {name: pd.Series(dtype=bool) for name in ("pending", "final", "random", "served")}
    | {PERIOD: pd.Series(dtype="datetime64[s]")}
)


def _require(batch: BatchStored, present: Container[str], columns: Iterable[str]) -> None:
    if lacking := list(dict.fromkeys(name for name in columns if name not in present)):
        raise MissingColumns(
            f"Batch {batch.batch} ({batch.file}) was stored before the config named "
            f"{', '.join(lacking[:8])}. Ingest that file again, or withdraw the batch.",
            batch.batch,
            lacking,
        )


@dataclass(frozen=True, repr=False)
class ReadableAudits:
    """The audits that a version's config could read, and what it could not."""

    cases: Cases | None
    """None where no finished random audit could be read."""
    batches: Sequence[BatchStored]
    left_out: Sequence[str]
    """A sentence, with its remedy, for whatever could not be read."""


class AuditsUnderTerms(StoredAudits):
    """Reads stored audits with the config that was signed for a version (its `terms`).

    Whatever that config cannot read is left out and reported, so that one odd batch or code does not stop the
    version from being tested on the rest. `signed_selection` is false if `selection` was added after signing.
    """

    def __init__(
        self, snapshot: Snapshot, terms: Config, *, signed_selection: bool, without: Collection[int] = ()
    ) -> None:
        batches = [number for number in snapshot.state.active if number not in without]
        super().__init__(snapshot, config=terms, batches=batches)
        self._signed_selection = signed_selection
        self._without = without
        self._left_out: list[str] = []

    def readable(self, years: Collection[int], recipe: Recipe, *, in_parts: bool = False) -> ReadableAudits:
        """Read as much of these years as the terms allow. `in_parts` is as for `cases`."""
        try:
            usable = [year for year in years if self._has_audits(year)]
            cases = self.cases(usable, recipe, in_parts=in_parts) if usable else None
        except MissingColumns as error:
            return self._readable_without(error, years, recipe, in_parts=in_parts)
        left_out, self._left_out = self._left_out, []
        return ReadableAudits(cases, self.batches_of(years), left_out)

    def _readable_without(
        self, error: MissingColumns, years: Collection[int], recipe: Recipe, *, in_parts: bool
    ) -> ReadableAudits:
        batch = self.snapshot.state.batches[error.batch]
        others = AuditsUnderTerms(
            self.snapshot,
            self.config,
            signed_selection=self._signed_selection,
            without=[*self._without, batch.batch],
        )
        rest = others.readable(years, recipe, in_parts=in_parts)
        cause = (
            f"Batch {batch.batch} ({batch.file}) was stored without {', '.join(error.columns[:8])}. Ingest "
            "that file again with those columns (a renamed one goes under `data.aliases`), or withdraw it."
        )
        return ReadableAudits(rest.cases, rest.batches, [cause, *rest.left_out])

    def _has_audits(self, year: int) -> bool:
        counts = self.year(year).rows
        if counts.not_random and not (counts.rows or counts.pending or self._signed_selection):
            self._left_out.append(
                f"`data.selection` was not signed for it, and leaves no random audit of {year}. "
                "Correct `random` there, or ingest that year's random audits."
            )
        return counts.rows > 0

    def _as_cases(self, frame: pd.DataFrame, recipe: Recipe | None) -> Cases:
        data = self.config.data
        known = class_positions(frame[data.outcome], self.config.classes) >= 0
        if not known.all():
            self._left_out.append(
                f"{(~known).sum():,} audits have an outcome that none of its classes covers. List that "
                "outcome beside the others of a class that it has, or retrain."
            )
        weighted = as_numbers(frame[data.weight]) > 0 if data.weight else np.ones(len(frame), dtype=bool)
        if not weighted.all():
            self._left_out.append(
                f"{(~weighted).sum():,} audits have no '{data.weight}' above zero, which it was signed to "
                "weigh them by. Correct them, and ingest them with --replace."
            )
        return super()._as_cases(frame[known & weighted].reset_index(drop=True), recipe)

    def _groups(self, frame: pd.DataFrame) -> pd.DataFrame:
        return groups_or_unknown(frame, self.config.groups)

    def _is_random(self, batch: BatchStored, frame: pd.DataFrame) -> NDArray[np.bool_]:
        selection = self.config.data.selection
        if selection and selection.column not in frame and not self._signed_selection:
            return np.ones(len(frame), dtype=bool)  # It was ingested as random audits.
        return super()._is_random(batch, frame)

    def _check_keys(self, batch: BatchStored) -> None:
        """Accept any key columns, since each stored row already has its id and year."""


def groups_or_unknown(frame: pd.DataFrame, groups: Mapping[str, Attribute]) -> pd.DataFrame:
    """Return the groups of the attributes that the frame has. A code that no group covers is `unknown`."""
    years = frame[YEAR].fillna(np.inf)
    columns = {}
    for name, attribute in groups.items():
        if attribute.column not in frame:
            continue
        codes = frame[attribute.column]
        covered = codes.where(assign_groups(codes, attribute, years=years).notna())
        columns[name] = group_frame(
            pd.DataFrame({attribute.column: covered, YEAR: years}), {name: attribute}
        )[name]
    return pd.DataFrame(columns)


def is_marked(rows: pd.DataFrame, config: Config, source: str | None) -> bool:
    """Return whether the rows have their own selection column. A constant in the config does not count."""
    selection = config.data.selection
    if selection is None:
        return False
    return selection.column in rows and selection.column not in config.reading(source).constants


def was_taken_as_random(snapshot: Snapshot, batch: BatchStored) -> bool:
    """Return whether the batch was stored without `data.selection`, so that every row counted as random."""
    if batch.checked_for_picks:
        return batch.selection_column is None
    # Format 1 did not record it, but kept the config of each decision.
    configs = (snapshot.files.get_record(each.config, Config) for each in snapshot.state.decisions.values())
    columns = {config.data.selection.column for config in configs if config.data.selection}
    return not _has_any(snapshot, batch, columns)


def stored_before_selection(snapshot: Snapshot, batches: Iterable[BatchStored]) -> list[int]:
    """Return the numbers of the batches that lack the current selection column, and so count as random."""
    selection = snapshot.config.data.selection
    if selection is None:
        return []
    return [batch.batch for batch in batches if not _has_any(snapshot, batch, [selection.column])]


def _has_any(snapshot: Snapshot, batch: BatchStored, columns: Collection[str]) -> bool:
    rows = snapshot.rows(batch.stored, columns)
    return rows is not None and len(rows.columns) > 0
