"""A folder of Parquet parts, as Spark, Hive, Dask and pyarrow write one, is a single table."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from fairgate.core.errors import DataError

PARQUET = (".parquet", ".pq")

_PART_NAME = re.compile(r"part[-.]\d|[0-9a-f]{32}-\d")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    path: str
    within: PurePosixPath
    """The path from the table's own folder down, with that folder's name."""
    size: int

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that its folders give, as `sex=F` does. Values stay text, so ids keep their zeros."""
        pairs = (folder.split("=", 1) for folder in self.within.parent.parts if "=" in folder)
        return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}


def is_folder_of_parts(system: Any, folder: str, formats: tuple[str, ...]) -> bool:
    """Whether a folder's tables are all Parquet, and are named or laid out as the parts of one table.

    `2023.parquet` beside `2024.parquet` are two tables, and so are two folders of parts side by side.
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


def parts_of(system: Any, folder: str) -> list[Part]:
    """List the parts in order. Raises if reading them all would not give the table."""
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


def _files(system: Any, folder: str) -> list[Part]:
    root = system.info(folder)["name"].rstrip("/")
    found = system.find(folder, detail=True)
    return [
        Part(
            path, PurePosixPath(PurePosixPath(root).name, path.removeprefix(f"{root}/")), found[path]["size"]
        )
        for path in sorted(found)
        if path.startswith(f"{root}/") and not path.endswith("/")
    ]


def _is_data(file: Part) -> bool:
    return not any(name.startswith((".", "_")) and "=" not in name for name in file.within.parts[1:])
