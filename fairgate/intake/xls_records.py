"""The records of a sheet in an .xls file, as Microsoft's [MS-CFB] and [MS-XLS] lay them out."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_SIGNATURE = bytes.fromhex("d0cf11e0a1b11ae1")
_SMALL_STREAM_BYTES, _SMALL_SECTOR_BYTES, _ENTRY_BYTES = 4096, 64, 128
_SHEET, _BEGIN, _END = 0x0085, 0x0809, 0x000A


def sheet_records(path: Path, sheet: int) -> Iterator[tuple[int, bytes]]:
    """The kind and content of each record of a sheet, counted from 0. Other formats have none."""
    with path.open("rb") as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            return
    stream = _workbook_stream(path.read_bytes())
    starts = [int.from_bytes(record[:4], "little") for kind, record in _records(stream, 0) if kind == _SHEET]
    yield from _records(stream, starts[sheet])


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """The records from one that begins a part to the one that ends it. A chart is a part within a part."""
    depth = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        depth += (kind == _BEGIN) - (kind == _END)
        if depth <= 0:
            return
        if depth == 1:
            yield kind, stream[at + 4 : at + 4 + size]
        at += 4 + size


def _workbook_stream(file: bytes) -> bytes:
    """The file is a small file system, in which a table gives the sector that follows each sector."""
    size = 1 << file[30]
    body = file[size:]
    directory_at, small_table_at, more_at, more_count = struct.unpack_from("<i8xi4xii", file, 48)
    table_sectors = _numbers(file[76:512])
    for _ in range(min(more_count, len(body) // size)):
        *listed, more_at = _numbers(body[more_at * size : (more_at + 1) * size])
        table_sectors += listed
    table = _numbers(b"".join(body[at * size : (at + 1) * size] for at in table_sectors if at >= 0))
    directory = _chain(body, size, table, directory_at)
    entries = [directory[at : at + _ENTRY_BYTES] for at in range(0, len(directory), _ENTRY_BYTES)]
    by_name = {entry[:64].decode("utf-16-le", "replace").partition("\0")[0]: entry for entry in entries[::-1]}
    first, length = struct.unpack_from("<iI", by_name.get("Workbook") or by_name["Book"], 116)
    if length >= _SMALL_STREAM_BYTES:
        return _chain(body, size, table, first)[:length]
    small_streams = _chain(body, size, table, struct.unpack_from("<i", entries[0], 116)[0])
    small_table = _numbers(_chain(body, size, table, small_table_at))
    return _chain(small_streams, _SMALL_SECTOR_BYTES, small_table, first)[:length]


def _chain(body: bytes, size: int, table: list[int], at: int) -> bytes:
    sectors: list[bytes] = []
    # A damaged table can lead in a circle.
    while at >= 0 and len(sectors) < len(table):
        sectors.append(body[at * size : (at + 1) * size])
        at = table[at]
    return b"".join(sectors)


def _numbers(content: bytes) -> list[int]:
    return list(np.frombuffer(content, "<i4", len(content) // 4).tolist())
