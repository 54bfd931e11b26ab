"""Search files for a planted value, inside Parquet and archives too."""

import zipfile

import pandas as pd

MARKER = "ZXQ-MARKER-7731"


def files_holding(root, marker=MARKER):
    def contents(path):
        yield path.read_bytes()
        if path.suffix == ".parquet":
            frame = pd.read_parquet(path)
            levels = [list(column.cat.categories) for _, column in frame.select_dtypes("category").items()]
            yield (frame.to_csv() + str(levels)).encode()
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())

    files = (path for path in root.rglob("*") if path.is_file())
    return sorted(
        path for path in files if any(marker.lower().encode() in each.lower() for each in contents(path))
    )
