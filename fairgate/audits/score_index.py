"""Tell which files of scores may hold a case or a person, so that `explain` need not open them all.

The files are taken in groups, in the ledger's order, and each full group has one segment of the index. A
segment is named after the hashes of its files, so it cannot go out of date: after a purge the group has
another name, and the old segment is erased with the old files. An answer always comes from the files.
"""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.core.errors import FairgateError
from fairgate.core.hashes import digest
from fairgate.intake.ids import id_hashes, without_zeros
from fairgate.intake.read import ID, PERSON
from fairgate.storage.files import INDEX_FOLDER, FileStore, StoredFile
from fairgate.storage.rows import get_rows
from fairgate.storage.state import State
from fairgate.storage.workspace import Snapshot, Transaction, Workspace

GROUP = 32
_BUCKETS = 16
_LAYOUT = 1
"""A segment is a zip file, for its checksums, with a member for each bucket. That holds 32-bit hashes of
ids, whose last byte gives way to their file's place in the group."""
_PLACE = np.uint32(0xFF)
_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _hashes(ids: pd.Series) -> NDArray[np.uint64]:
    """Equal for ids that differ only in leading zeros."""
    return id_hashes(without_zeros(ids.dropna()))


def _split(hashes: NDArray[np.uint64]) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Each hash's bucket, and the part of it that is stored."""
    return (hashes % _BUCKETS).astype(np.uint8), (hashes >> 32).astype(np.uint32) & ~_PLACE


@cache
def _method() -> str:
    """Differs if another version of Fairgate or of pandas would make other segments."""
    return digest([_LAYOUT, _BUCKETS, _hashes(pd.Series(["007|01|0A", " Ä-0.10 "], dtype="str")).tolist()])


@dataclass(frozen=True)
class _Segment:
    store: FileStore
    files: tuple[StoredFile | None, ...]
    """As purges have left them."""

    @cached_property
    def name(self) -> str:
        return digest([_method(), [stored and stored.sha256 for stored in self.files]])

    @property
    def key(self) -> str:
        return f"{INDEX_FOLDER}/{self.name}.zip"

    def build(self) -> bytes:
        """The same files always give the same bytes."""
        buckets = [io.BytesIO() for _ in range(_BUCKETS)]
        for place, stored in enumerate(self.files):
            for _, ids in get_rows(self.store, stored, [ID, PERSON]).items() if stored else ():
                numbers, values = _split(_hashes(ids))
                for number, bucket in enumerate(buckets):
                    bucket.write((values[numbers == number] | place).astype("<u4").tobytes())
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for number, bucket in enumerate(buckets):
                member = zipfile.ZipInfo(f"{self.name}-{number}")
                member.create_system = 0  # Or it would say which system wrote it.
                archive.writestr(member, bucket.getvalue())
        return content.getvalue()

    def places(self, hashes: NDArray[np.uint64]) -> set[int] | None:
        """Where in the group these ids may be. None if the segment is absent or damaged."""
        found: set[int] = set()
        numbers, values = _split(hashes)
        try:
            with self.store.open_unchecked(self.key) as stream, zipfile.ZipFile(stream) as archive:
                for number in np.unique(numbers):
                    stored = np.frombuffer(archive.read(f"{self.name}-{number}"), "<u4")
                    wanted = np.isin(stored & ~_PLACE, values[numbers == number])
                    found.update((stored[wanted] & _PLACE).tolist())
        except _DAMAGE:
            return None
        return found


def _parts(state: State) -> list[StoredFile | None]:
    runs = (entry.event for entry in state.entries)
    return [state.after_purges(part) for run in runs if run.kind == "scores" for part in run.parts]


def _segments(snapshot: Snapshot) -> list[_Segment]:
    parts = _parts(snapshot.state)
    groups = (tuple(parts[end - GROUP : end]) for end in range(GROUP, len(parts) + 1, GROUP))
    return [_Segment(snapshot.files, group) for group in groups if any(group)]


def _write(snapshot: Snapshot, segment: _Segment) -> None:
    """Store a segment if that can be done. Without it, `explain` opens the group's files."""
    with suppress(FairgateError, OSError):
        content = segment.build()
        with snapshot.workspace.transaction() as ledger:
            # A purge since the snapshot may have erased one of these ids.
            if ledger.state.purged_at == snapshot.state.purged_at:
                ledger.files.put(INDEX_FOLDER, content, ".zip", stem=segment.name)


def files_without(snapshot: Snapshot, ids: pd.Series) -> set[StoredFile]:
    """Return the files of scores that hold none of these cases or people. Damaged segments are rebuilt."""
    hashes = _hashes(ids)
    ruled_out: set[StoredFile] = set()
    for segment in _segments(snapshot):
        places = segment.places(hashes)
        # Writing takes the ledger's lock, which a transaction holds already.
        if places is None and not isinstance(snapshot, Transaction):
            _write(snapshot, segment)
            places = segment.places(hashes)
        if places is not None:
            ruled_out.update(each for place, each in enumerate(segment.files) if each and place not in places)
    return ruled_out


def update_index(workspace: Workspace) -> None:
    """Add the segments that are due. It raises nothing, as the run before it is already on the record."""
    with suppress(FairgateError, OSError):
        snapshot = workspace.snapshot()
        present = {f"{INDEX_FOLDER}/{name}" for name in snapshot.files.names(INDEX_FOLDER)}
        for segment in _segments(snapshot):
            if segment.key not in present:
                _write(snapshot, segment)


def index_keys(snapshot: Snapshot) -> set[str]:
    """The segments that belong to the files that are kept now."""
    return {segment.key for segment in _segments(snapshot)}


def wrong_segments(snapshot: Snapshot) -> Iterator[str]:
    """The key of each segment in use that is not exactly what its files give."""
    for segment in _segments(snapshot):
        # An absent segment is no fault, and a fault in a file of scores is reported as that.
        with suppress(FileNotFoundError, FairgateError), snapshot.files.open_unchecked(segment.key) as stream:
            if stream.read() != segment.build():
                yield segment.key
