"""Files that a reviewer uploads. Each is kept in a private folder only for as long as a task needs it."""

import hashlib
import re
import shutil
import tempfile
import weakref
from pathlib import Path

from fastapi import UploadFile

from fairgate.api.values import FORMATS, PACKED
from fairgate.core.errors import UsageError

MAX_BYTES = 200_000_000
SUFFIXES = (*FORMATS, *PACKED)
_LONGEST_NAME = 200


def limit() -> str:
    return f"{MAX_BYTES / 1e6:g} MB"


def too_large() -> str:
    return (
        f"That file is larger than the limit of {limit()}, so nothing was done. "
        "Pack it as a .zip file, or give it to the platform team."
    )


class Upload:
    """A copy under the file's own name, which settles its format and source. It goes when this does."""

    def __init__(self, file: UploadFile | None) -> None:
        if file is None or not file.filename:
            raise UsageError("Choose a file.")
        if (file.size or 0) > MAX_BYTES:
            raise UsageError(too_large())
        name = re.sub(r'[\x00-\x1f:*?"<>|]', "_", re.split(r"[/\\]", file.filename)[-1])
        if not name.lower().endswith(SUFFIXES):
            raise UsageError(f"That is not a table. A file's name must end in one of {', '.join(SUFFIXES)}.")
        if len(name.encode()) > _LONGEST_NAME:
            raise UsageError("That file's name is too long. Give it a shorter one.")
        folder = tempfile.mkdtemp(prefix="fairgate-upload-")
        self.remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, name)
        with self.path.open("w+b") as copy:
            shutil.copyfileobj(file.file, copy)
            copy.seek(0)
            self.sha256 = hashlib.file_digest(copy, "sha256").hexdigest()

    def __fspath__(self) -> str:
        return str(self.path)
