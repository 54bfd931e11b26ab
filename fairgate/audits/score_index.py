"""Index which files of scores may hold a case or a person, so that `explain` need not open them all.

The files are grouped in ledger order, and each full group has one segment of the index. A segment is named
after the hashes of its files, so it cannot go stale: a purge changes the name, and erases the old segment
with the old files. The index only rules files out, and answers always come from the files themselves.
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
from fairgate.core.records import digest
from fairgate.intake.ids import id_hashes, without_zeros
from fairgate.intake.read import ID, PERSON
from fairgate.storage.files import INDEX_FOLDER, FileStore, StoredFile
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot, Transaction
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

GROUP = 32
_BUCKETS = 16
_LAYOUT = 1
"""A segment is a zip file, which provides checksums, with one member per bucket. A member holds 32-bit
hashes of ids, in which the last byte is replaced by the file's position in the group."""
_PLACE = np.uint32(0xFF)
_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _hashes(ids: pd.Series) -> NDArray[np.uint64]:
    """Hash the ids, ignoring leading zeros."""
    return id_hashes(without_zeros(ids.dropna()))


def _split(hashes: NDArray[np.uint64]) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Split each hash into its bucket and the part that is stored."""
    return (hashes % _BUCKETS).astype(np.uint8), (hashes >> 32).astype(np.uint32) & ~_PLACE


@cache
def _method() -> str:
    """Return a hash that changes if another version of Fairgate or pandas would build different segments."""
    return digest([_LAYOUT, _BUCKETS, _hashes(pd.Series(["007|01|0A", " Ä-0.10 "], dtype="str")).tolist()])


@dataclass(frozen=True)
class _Segment:
    store: FileStore
    files: tuple[StoredFile | None, ...]
    """The group's files after any purges."""

    @cached_property
    def name(self) -> str:
        return digest([_method(), [stored and stored.sha256 for stored in self.files]])

    @property
    def key(self) -> str:
        return f"{INDEX_FOLDER}/{self.name}.zip"

    def build(self) -> bytes:
        """Return the segment's content. The same files always give the same bytes."""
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
                member.create_system = 0  # Otherwise the bytes would depend on the operating system.
                archive.writestr(member, bucket.getvalue())
        return content.getvalue()

    def places(self, hashes: NDArray[np.uint64]) -> set[int] | None:
        """Return the positions of the files that may hold these ids, or None if the segment is absent or
        damaged.
        """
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
    """Store a segment if possible. Without it, `explain` opens the group's files."""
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
    """Add any missing segments. Failures are ignored, since the preceding run is already recorded."""
    with suppress(FairgateError, OSError):
        snapshot = workspace.snapshot()
        present = {f"{INDEX_FOLDER}/{name}" for name in snapshot.files.names(INDEX_FOLDER)}
        for segment in _segments(snapshot):
            if segment.key not in present:
                _write(snapshot, segment)


def index_keys(snapshot: Snapshot) -> set[str]:
    """Return the keys of the segments for the files that are stored now."""
    return {segment.key for segment in _segments(snapshot)}


def wrong_segments(snapshot: Snapshot) -> Iterator[str]:
    """Yield the key of each segment that differs from the one that its files would build."""
    for segment in _segments(snapshot):
        # An absent segment is no fault, and a fault in a file of scores is reported as that.
        with suppress(FileNotFoundError, FairgateError), snapshot.files.open_unchecked(segment.key) as stream:
            if stream.read() != segment.build():
                yield segment.key
