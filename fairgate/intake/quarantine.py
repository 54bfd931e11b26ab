"""Rows that were set aside, as a CSV file for the person who must correct them."""

import io
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairgate.config.codes import clean_code
from fairgate.intake.raw import BrokenRow
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault

TEXT = "@text"
_FORMULA = r"^(?!-?[\d.]+(?:e[+-]?\d+)?$)([=+\-@\t\r'])"


def spreadsheet_text(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula, or that starts with one."""
    texts = column.astype("str")
    risky = texts.str.contains(r"^[=+\-@\t\r']", na=False)
    return texts.mask(risky, texts[risky].astype(object).str.replace(_FORMULA, r"'\1", regex=True))


def quarantine_csv(frame: pd.DataFrame, faults: Sequence[Fault], broken: Sequence[BrokenRow]) -> bytes:
    """Write the faulty rows with their numbers, their reasons and their cells as they were given."""
    numbers = np.unique(np.concatenate([fault.rows for fault in faults]))
    rows = frame.set_index(ROW).reindex(numbers)
    rows = rows[
        [name for name in rows if not str(name).startswith("@") or name in (ID, YEAR, PERIOD)]
    ].astype(object)
    reasons = pd.Series("", index=rows.index, dtype=object)
    for fault in faults:
        reasons[fault.rows] += f"{fault.sentence}. "
        if fault.column and fault.values:
            rows.loc[fault.rows.tolist(), fault.column] = pd.Series(
                list(fault.values), index=fault.rows, dtype=object
            )
    rows[TEXT] = pd.Series({row: text for row, _, text in broken}, dtype=object)
    rows.insert(0, "reason", reasons.str.strip(), allow_duplicates=True)
    rows.insert(0, "row", rows.index, allow_duplicates=True)
    return write_quarantine(rows.apply(spreadsheet_text))


def write_quarantine(rows: pd.DataFrame) -> bytes:
    return rows.to_csv(index=False).encode("utf-8-sig")


def read_quarantine(content: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(content), dtype="str", keep_default_na=False)


def quarantine_keys(rows: pd.DataFrame, *, id_parts: int) -> pd.DataFrame:
    """ID, YEAR and PERIOD of a quarantine file's rows. A row has one line for each id that it may have."""
    keys = pd.DataFrame({YEAR: pd.to_numeric(rows[YEAR], errors="coerce")})
    if PERIOD in rows:
        keys[PERIOD] = pd.to_datetime(rows[PERIOD], errors="coerce")
    if ID not in rows:
        return keys
    keys[ID] = [
        [case.removeprefix("'"), *_runs_of_cells(text, id_parts)]
        for case, text in zip(rows[ID], rows[TEXT], strict=True)
    ]
    return keys.explode(ID)


def _runs_of_cells(text: str, length: int) -> list[str]:
    cells = [clean_code(cell) for cell in re.findall(r"[^,;\t|\"']+", text)]
    return ["|".join(cells[start : start + length]) for start in range(len(cells))]
