"""Make sure that the bytes which were hashed are the bytes which were read."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fairgate.core.errors import DataError
from fairgate.intake.sources import checked_size, copy_parts, file_name, file_system, revision_of, sha256_of

_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class PrivateCopy:
    path: str
    sha256: str


@contextmanager
def unchanged(source: str) -> Iterator[None]:
    """Refuse a file that is written to while the block reads it."""
    revision = revision_of(source)
    yield
    if revision_of(source) != revision:
        raise DataError("It changed while it was being read. Wait until it is complete.")


@contextmanager
def private_copy(source: str) -> Iterator[PrivateCopy]:
    """Read a file once, into a temporary copy of the same name that nobody else can change."""
    system, path = file_system(source)
    checked_size(source)
    digest = hashlib.sha256()
    with tempfile.TemporaryDirectory() as folder:
        if system.isdir(path):
            with unchanged(source):
                parts = str(copy_parts(source, Path(folder)))
            yield PrivateCopy(parts, sha256_of(parts))
            return
        copy = Path(folder, file_name(source))
        with unchanged(source), system.open(path, "rb") as original, copy.open("wb") as target:
            while block := original.read(_BLOCK_BYTES):
                digest.update(block)
                target.write(block)
        yield PrivateCopy(str(copy), digest.hexdigest())
