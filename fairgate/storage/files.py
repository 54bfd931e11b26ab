"""A store of files that are named by their hash, written atomically and verified when read."""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import IO, TypeVar, cast

from fairgate.core.errors import RecordError, UsageError
from fairgate.core.records import Record

ROW_FOLDERS = ("rows", "quarantine", "caseloads", "scores", "flags", "samples", "findings", "holds")
INDEX_FOLDER = "index"
_OWN_DESCRIPTORS = Path("/proc/self/fd")
_SCRATCH_IN_MEMORY = 64 * 2**20

RecordT = TypeVar("RecordT", bound=Record)


class StoredFile(Record):
    key: str
    """Relative to the store, so that a workspace can move."""
    sha256: str


class FileStore:
    def __init__(self, url: str) -> None:
        import fsspec

        self._system, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        self._local = "file" in self._system.protocol

    def create(self) -> None:
        """Make the folder, or the bucket, if it is missing."""
        if "s3" not in self._system.protocol:
            self._system.makedirs(self._root, exist_ok=True)
            return
        with suppress(FileExistsError):
            self._system.mkdir(self._root, region_name=_bucket_location(self._system.s3.meta.region_name))

    def put(self, folder: str, content: bytes, suffix: str, *, stem: str | None = None) -> StoredFile:
        """Store `content` under its hash, or under a `stem` that it shares with related files.

        Files of rows get a unique name each time, so that purging one copy does not affect a later one.
        """
        stored = _name_file(folder, hashlib.sha256(content).hexdigest(), suffix, stem)
        if self._local:
            write_atomically(Path(self._path(stored.key)), content)
        else:
            with self._in_bucket():
                self._system.pipe_file(self._path(stored.key), content)
        return stored

    def put_written(self, folder: str, write: Callable[[IO[bytes]], None], suffix: str) -> StoredFile:
        """Like `put`, for content too large for memory. `write` is given a scratch file to fill."""
        with scratch_file(Path(self._root) if self._local else None) as scratch:
            write(scratch)
            stored = _name_file(folder, _sha256(scratch), suffix)
            self._write(stored.key, scratch)
        return stored

    def put_copy(self, key: str, original: Path) -> None:
        """Copy a file in under this key, unless it is there already, and check the copy's hash."""
        with original.open("rb") as stream:
            stored = StoredFile(key=key, sha256=_sha256(stream))
            with suppress(RecordError), self.open(stored):
                return
            self._write(key, stream)
        self.open(stored).close()

    def _write(self, key: str, stream: IO[bytes]) -> None:
        if self._local:
            with atomic_file(Path(self._path(key))) as partial, partial.open("wb") as target:
                shutil.copyfileobj(stream, target)
        else:
            with self._in_bucket(), self._system.open(self._path(key), "wb") as target:
                shutil.copyfileobj(stream, target)

    def get(self, stored: StoredFile) -> bytes:
        with self._expecting(stored):
            content: bytes = self._system.cat_file(self._path(stored.key))
        self._check(stored, hashlib.sha256(content).hexdigest())
        return content

    def open(self, stored: StoredFile) -> IO[bytes]:
        """Like `get`, but return an open file for the caller to close. Remote files are downloaded."""
        path = self._path(stored.key)
        with ExitStack() as unless_sound, self._expecting(stored):
            stream: IO[bytes]
            if self._local:
                stream = unless_sound.enter_context(Path(path).open("rb"))
            else:
                stream = unless_sound.enter_context(tempfile.TemporaryFile())
                with self._system.open(path, "rb") as remote:
                    shutil.copyfileobj(remote, stream)
            self._check(stored, _sha256(stream))
            unless_sound.pop_all()
        return stream

    def put_record(self, folder: str, record: Record, *, stem: str | None = None) -> StoredFile:
        return self.put(folder, record.model_dump_json(indent=1).encode(), ".json", stem=stem)

    def get_record(self, stored: StoredFile, model: type[RecordT]) -> RecordT:
        return model.model_validate_json(self.get(stored))

    @contextmanager
    def open_unchecked(self, key: str) -> Iterator[IO[bytes]]:
        """Open a derived file without verifying it, since the ledger has no hash for it."""
        with self._system.open(self._path(key), "rb", block_size=2**16) as stream:
            yield stream

    def remove(self, key: str) -> None:
        self._system.rm_file(self._path(key))

    def keep_only(
        self, folder: str, keys: Collection[str], confirm: Callable[[], object] = lambda: None
    ) -> None:
        """Delete everything in a folder except these keys, including partly written files.

        `confirm` is called after the folder is listed and before anything is deleted. It may raise to stop.
        """
        others = [path for path in self._find(folder) if path.removeprefix(f"{self._root}/") not in keys]
        confirm()
        for path in others:
            with suppress(FileNotFoundError):
                self._system.rm_file(path)

    def locate(self, stored: StoredFile) -> str:
        """Return the path or URL to show a user."""
        path = self._path(stored.key)
        return path if self._local else str(self._system.unstrip_protocol(path))

    def names(self, folder: str) -> list[str]:
        if self._local:
            # `find` would also ask for each file's details.
            names = [name for _, _, found in os.walk(self._path(folder)) for name in found]
        else:
            names = [path.rpartition("/")[2] for path in self._find(folder)]
        return sorted(name for name in names if not name.startswith("."))

    def _find(self, folder: str) -> list[str]:
        with self._in_bucket():
            found = self._system.find(self._path(folder))
        # S3's console, and some tools, mark a folder with an empty object of its name.
        return [path for path in found if not path.endswith("/") and path != self._path(folder)]

    def _check(self, stored: StoredFile, sha256: str) -> None:
        if sha256 != stored.sha256:
            raise RecordError(
                f"{self.locate(stored)} was altered after it was stored. Restore it from a backup."
            )

    @contextmanager
    def _expecting(self, stored: StoredFile) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise RecordError(f"{self.locate(stored)} is missing. Restore it from a backup.") from None

    @contextmanager
    def _in_bucket(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise UsageError(
                f"The bucket of {self._root} does not exist. "
                "Correct FAIRGATE_FILES_URL, or run `fairgate migrate`."
            ) from None

    def _path(self, key: str) -> str:
        return f"{self._root}/{key}"


def _name_file(folder: str, sha256: str, suffix: str, stem: str | None = None) -> StoredFile:
    stem = f"{sha256}-{secrets.token_hex(4)}" if folder in ROW_FOLDERS else stem or sha256
    return StoredFile(key=f"{folder}/{stem}{suffix}", sha256=sha256)


def _sha256(stream: IO[bytes]) -> str:
    """Hash an open file, and leave it at its start."""
    stream.seek(0)
    digest = hashlib.file_digest(cast(BufferedIOBase, stream), "sha256")
    stream.seek(0)
    return digest.hexdigest()


def scratch_file(folder: Path | None) -> IO[bytes]:
    """Return a private, unnamed file, which disappears even if the process is killed.

    It stays in memory while it is small, and then moves to `folder`, or to TMPDIR if that is not writable.
    """
    usable = folder is not None and os.access(folder, os.W_OK)
    return tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY, dir=str(folder) if usable else None)


def _bucket_location(client_region: str | None) -> str | None:
    """Return the region to give when creating a bucket. S3 refuses to be given its default region."""
    # Other AWS tools read AWS_REGION, and botocore does not.
    regions = (client_region, os.environ.get("AWS_REGION"))
    return next((each for each in regions if each and each not in ("us-east-1", "aws-global")), None)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, and then move the result to `path` atomically. Only its owner can read it.

    Where the system allows, the file has no name until it is complete, so a killed process leaves nothing.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{secrets.token_hex(8)}.partial")
    descriptor = _open_unnamed(path.parent)
    if descriptor is None:
        descriptor = os.open(hidden, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
        partial = hidden
    else:
        partial = _OWN_DESCRIPTORS / str(descriptor)
    try:
        yield partial
        os.fsync(descriptor)
        if partial != hidden:
            # Python follows the link in /proc only if it is given a descriptor, which it then ignores.
            os.link(partial, hidden, src_dir_fd=descriptor)
        hidden.replace(path)
    finally:
        os.close(descriptor)
        hidden.unlink(missing_ok=True)


def _open_unnamed(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and _OWN_DESCRIPTORS.is_dir():
        with suppress(OSError):  # Some file systems, such as NFS, have no nameless files.
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return None


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_file(path) as partial:
        partial.write_bytes(content)
