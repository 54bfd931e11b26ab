"""Find tables on disk or in S3, hash them, and make unpacked local copies within size limits.

A source is one file, or one folder of Parquet parts as Spark, Hive, Dask and pyarrow write them.
"""

import codecs
import gzip
import hashlib
import io
import logging
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote, unquote_to_bytes

import fsspec

from fairgate.core.errors import DataError, UsageError
from fairgate.core.records import digest

PARQUET = (".parquet", ".pq")

_PART_NAME = re.compile(r"part[-.]\d|[0-9a-f]{32}-\d")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ParquetPart:
    """One file in a folder of Parquet parts."""

    path: str
    within: PurePosixPath
    """The path from the table's own folder down, with that folder's name."""
    size: int

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns encoded in folder names, such as `sex=F`. Values stay text, so ids keep their zeros."""
        pairs = (folder.split("=", 1) for folder in self.within.parent.parts if "=" in folder)
        return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}


def is_folder_of_parts(system: Any, folder: str, formats: tuple[str, ...]) -> bool:
    """Return whether a folder's tables are all Parquet, and are named or laid out as parts of one table.

    `2023.parquet` and `2024.parquet` are two tables, and so are two folders of parts side by side.
    """
    files = _files(system, folder)
    tables = [each.within for each in files if _is_data(each) and each.path.lower().endswith(formats)]
    if not tables or not all(path.suffix.lower() in PARQUET for path in tables):
        return False
    if not all("=" in name for path in tables for name in path.parts[1:-1]):
        return False
    return (
        folder.rstrip("/").lower().endswith(PARQUET)
        or any(each.within.parts[1] in ("_SUCCESS", "_delta_log") for each in files)
        or all("=" in path.parent.name or _PART_NAME.match(path.name) for path in tables)
    )


def parts_of(system: Any, folder: str) -> list[ParquetPart]:
    """List a folder's parts in order. Raise if they would not add up to the table."""
    files = _files(system, folder)
    inside = {name for each in files for name in each.within.parts[1:]}
    if "_delta_log" in inside:
        raise DataError("It is a Delta table, whose folder also holds deleted rows. Export it as Parquet.")
    if "_temporary" in inside:
        raise DataError(
            "It has a _temporary folder, so it is still being written. Wait until it is complete."
        )
    # Some writers leave a file of no bytes for a task that had no rows.
    return [each for each in files if _is_data(each) and each.size and each.within.suffix.lower() in PARQUET]


def _files(system: Any, folder: str) -> list[ParquetPart]:
    root = system.info(folder)["name"].rstrip("/")
    found = system.find(folder, detail=True)
    return [
        ParquetPart(
            path, PurePosixPath(PurePosixPath(root).name, path.removeprefix(f"{root}/")), found[path]["size"]
        )
        for path in sorted(found)
        if path.startswith(f"{root}/") and not path.endswith("/")
    ]


def _is_data(file: ParquetPart) -> bool:
    return not any(name.startswith((".", "_")) and "=" not in name for name in file.within.parts[1:])


log = logging.getLogger(__name__)

TEXT = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL = (".sas7bdat", ".xpt", ".sav", ".zsav", ".dta")
FORMATS = (*TEXT, *WORKBOOKS, *PARQUET, *STATISTICAL)
PACKED = (".gz", ".zip")
_TABLES = (*FORMATS, *PACKED)

MAX_FILE_BYTES = 16 * 2**30
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_EXPANSION = 300
_ALWAYS_UNPACKED_BYTES = 256 * 2**20
_ESCAPED = "file://"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
"""Python decodes a byte of a file name that is not UTF-8 as one of these surrogates."""


def file_name(source: str) -> str:
    """Return a file's name, percent-encoding any byte that is not UTF-8."""
    return _STRAY_BYTE.sub(_escape, PurePosixPath(source.replace("\\", "/")).name)


def _as_source(path: str) -> str:
    """Convert a path that is not UTF-8 to a file:// URL, which JSON, databases and terminals can hold."""
    if not _STRAY_BYTE.search(path):
        return path
    return _ESCAPED + _STRAY_BYTE.sub(_escape, path.replace("%", "%25"))


def _escape(byte: re.Match[str]) -> str:
    return f"%{os.fsencode(byte[0])[0]:02X}"


def file_system(source: str) -> tuple[Any, str]:
    """Return the fsspec file system for a path or an S3 URL, and the path within it."""
    # Never quote something that is not a path: it may hold a database password, or the rows of a table.
    if "\n" in source or len(source) > 4096:
        raise UsageError("That text is not a path. Save it as a file, or read it into a DataFrame.")
    if source.startswith("sql:"):
        raise UsageError(
            "sql:NAME reads a query from a workspace's config, and cannot be used here. Give a file."
        )
    if re.match(r"s3://[^/@:]*(/|$)", source):
        return fsspec.filesystem("s3", use_listings_cache=False), source
    if source.startswith(f"{_ESCAPED}/"):
        source = os.fsdecode(unquote_to_bytes(os.fsencode(source.removeprefix(_ESCAPED))))
    if "://" in source:
        raise UsageError(
            "That address is not a path or s3://BUCKET/KEY. For a database, set FAIRGATE_SOURCE_URL, put a "
            "query under `queries` in the config, and give sql:NAME. Download anything else first."
        )
    return fsspec.filesystem("file"), str(Path(source).absolute())


def files_in(folder: str) -> list[str]:
    """List the tables directly in a folder, by name, skipping hidden files and Office's lock files."""
    system, path = file_system(folder)
    own, found = system.info(path)["name"].rstrip("/"), []
    for entry in sorted(system.ls(path, detail=True), key=lambda entry: entry["name"]):
        name = PurePosixPath(entry["name"]).name
        place = f"{path.rstrip('/')}/{name}"
        if entry["name"].rstrip("/") == own or name.startswith("."):
            continue
        if entry["type"] != "directory":
            found += [place] if _is_table(name, _TABLES) else []
        elif is_folder_of_parts(system, place, _TABLES):
            found.append(place)
        elif any(_is_table(file_name(each), _TABLES) for each in system.find(place)):
            log.warning("The folder %s was left out. To read its tables, give it by name.", file_name(name))
    return list(map(_as_source, found))


def list_sources(given: Iterable[str]) -> list[str]:
    """Expand the given files and folders to the absolute paths or URLs of their tables."""
    sources = []
    for source in given:
        system, path = file_system(source)
        if not system.exists(path):
            raise UsageError(f"{source} does not exist. Check the path.")
        is_one = not system.isdir(path) or is_folder_of_parts(system, path, _TABLES)
        found = [_as_source(path.rstrip("/"))] if is_one else files_in(path)
        if not found:
            raise UsageError(f"{source} holds no table. The formats are: {', '.join(FORMATS)}.")
        sources += found
    return sources


def one_source(given: str) -> str:
    """Return the single table that a path names, or that a folder holds."""
    sources = list_sources([given])
    if len(sources) > 1:
        raise UsageError(f"{given} holds {len(sources)} files, and this command takes one. Name it.")
    return sources[0]


def sha256_of(source: str) -> str:
    system, path = file_system(source)
    checked_size(source)
    if system.isdir(path):
        # Writers give their parts random names, so only the partitions and the bytes count.
        return digest([[part.partition, _sha256(system, part.path)] for part in parts_of(system, path)])
    return _sha256(system, path)


def _sha256(system: Any, path: str) -> str:
    with system.open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def revision_of(source: str) -> str:
    """Return a token that changes whenever the file is written to, without reading the file."""
    system, path = file_system(source)
    if system.isdir(path):
        return digest([[part.path, str(system.ukey(part.path))] for part in parts_of(system, path)])
    return str(system.ukey(path))


def copy_parts(source: str, folder: Path) -> Path:
    """Copy a folder of parts into a local `folder`, and return the path of the copy."""
    system, path = file_system(source)
    for part in parts_of(system, path):
        target = folder.joinpath(*map(file_name, part.within.parts))
        target.parent.mkdir(parents=True, exist_ok=True)
        system.get_file(part.path, str(target))
    return folder / file_name(source)


@contextmanager
def local_copy(source: str, *, encoding: str) -> Iterator[Path]:
    """Yield a local, unpacked path with the format's suffix. Text is converted to UTF-8."""
    system, path = file_system(source)
    name = file_name(source).lower()
    size = checked_size(source)
    limit = min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * size))
    with ExitStack() as stack:
        if system.isdir(path):
            is_here = not (path.startswith("s3://") or _STRAY_BYTE.search(path))
            yield Path(path) if is_here else copy_parts(source, _scratch(stack, "").parent)
            return
        try:
            stream = original = stack.enter_context(system.open(path, "rb"))
            if name.endswith(".gz"):
                name = name.removesuffix(".gz")
                stream = stack.enter_context(gzip.open(stream))
            elif name.endswith(".zip"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                member = _only_table(archive, limit)
                name = member.filename.lower()
                stream = stack.enter_context(archive.open(member))
            suffix = PurePosixPath(name).suffix
            if suffix not in FORMATS:
                raise DataError(f"Its name does not show its format. Name it {', '.join(FORMATS)}.")
            local = Path(path)
            # Arrow opens only paths that are UTF-8.
            if stream is not original or path.startswith("s3://") or _STRAY_BYTE.search(path):
                local = _copy(stream, _scratch(stack, suffix), limit)
            if suffix in TEXT and encoding != "utf-8" and not shows_utf8(local, encoding):
                with local.open("rb") as text:
                    local = _copy(text, _scratch(stack, suffix), limit, encoding=encoding)
            if suffix in WORKBOOKS and zipfile.is_zipfile(local):
                with zipfile.ZipFile(local) as workbook:
                    _check_unpacked(sum(part.file_size for part in workbook.infolist()), limit)
        except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, NotImplementedError):
            raise DataError(
                "It is cut off, damaged or not packed as its name says. Export it again."
            ) from None
        except UnicodeError:
            raise encoding_error(encoding) from None
        yield local


def _is_table(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().endswith(suffixes) and not name.startswith((".", "~$"))


def checked_size(source: str) -> int:
    """Return a source's size in bytes. Raise if it is empty or over the limit."""
    system, path = file_system(source)
    size = sum(part.size for part in parts_of(system, path)) if system.isdir(path) else int(system.size(path))
    if size > MAX_FILE_BYTES:
        raise DataError(f"It is larger than the limit of {MAX_FILE_BYTES // 2**30} GB. Split it by year.")
    if size == 0:
        raise DataError("It is empty. Export it again.")
    return size


def _check_unpacked(size: int, limit: int) -> None:
    if size > limit:
        raise DataError(
            f"It unpacks to more than its limit of {limit // 2**20:,} MB ({MAX_EXPANSION} times its size, "
            f"and at most {MAX_UNPACKED_BYTES // 2**30} GB). Unpack it yourself, or split it by year."
        )


def _only_table(archive: zipfile.ZipFile, limit: int) -> zipfile.ZipInfo:
    members = [member for member in archive.infolist() if _is_table(file_name(member.filename), FORMATS)]
    # A read-me often travels with the table.
    members = [member for member in members if not member.filename.lower().endswith(".txt")] or members
    if len(members) != 1:
        raise DataError(f"It holds {len(members)} tables, not one. Unpack it and give the folder.")
    if members[0].flag_bits & 1:
        raise DataError("It needs a password. Unpack it and give the file.")
    _check_unpacked(members[0].file_size, limit)
    return members[0]


def _scratch(stack: ExitStack, suffix: str) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory()), f"table{suffix}")


def _copy(stream: IO[bytes], target: Path, limit: int, *, encoding: str | None = None) -> Path:
    reader: IO[Any] = io.TextIOWrapper(stream, encoding, newline="") if encoding else stream
    with target.open("wb") as out:
        while block := reader.read(2**22):
            out.write(block.encode() if encoding else block)
            _check_unpacked(out.tell(), limit)
    return target


@dataclass(frozen=True)
class PrivateCopy:
    path: str
    sha256: str


@contextmanager
def refuse_if_changed(source: str) -> Iterator[None]:
    """Raise if the file changes while the block runs."""
    revision = revision_of(source)
    yield
    if revision_of(source) != revision:
        raise DataError("It changed while it was being read. Wait until it is complete.")


@contextmanager
def private_copy(source: str) -> Iterator[PrivateCopy]:
    """Yield a temporary copy of a source with its hash, so that the hash matches the bytes that are read."""
    system, path = file_system(source)
    checked_size(source)
    with tempfile.TemporaryDirectory() as folder:
        copy = str(Path(folder, file_name(source)))
        with refuse_if_changed(source):
            if system.isdir(path):
                copy_parts(source, Path(folder))
            else:
                system.get_file(path, copy)
        yield PrivateCopy(copy, sha256_of(copy))


# Accented text in these encodings is almost never valid UTF-8, so text that is valid UTF-8 is taken as such.
_WESTERN = ("ascii", "cp1252", "iso8859-1", "iso8859-15")


def is_western(encoding: str) -> bool:
    try:
        return codecs.lookup(encoding).name in _WESTERN
    except LookupError:
        return False


def shows_utf8(path: Path, setting: str) -> bool:
    """Return whether a text file is UTF-8, although the setting names another encoding."""
    with path.open("rb") as stream:
        if stream.peek(3).startswith(codecs.BOM_UTF8):
            return True
        if not is_western(setting):
            return False
        try:
            for _ in codecs.iterdecode(iter(lambda: stream.read(2**22), b""), "utf-8"):
                pass
        except UnicodeError:
            return False
    return True


def decode_texts(texts: Sequence[bytes], encoding: str) -> list[str]:
    """Decode texts that share an encoding, such as those of one column."""
    if is_western(encoding):
        with suppress(UnicodeError):
            return [text.decode() for text in texts]
    try:
        return [text.decode(encoding) for text in texts]
    except UnicodeError:
        raise encoding_error(encoding) from None


def encoding_error(encoding: str) -> DataError:
    """Return the error for a file that is not text in this encoding."""
    return DataError(
        f"It is not {encoding} text. Save it as UTF-8, or name its encoding with the `encoding` setting "
        "(Windows mostly writes cp1252 or utf-16)."
    )
