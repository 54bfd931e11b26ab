"""The rows of a file that have a fault, and how many a file may have. No value is quoted."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.data import Data
from fairgate.config.groups import Attribute
from fairgate.core.errors import DataError
from fairgate.fairness.groups import assign_groups
from fairgate.intake.read import ROW, YEAR, Fault, merge_faults
from fairgate.intake.results import BadRows

_LONG_RUN = 100
"""Shorter runs are spelt out, so that a search finds each row."""


def check_share_of_bad_rows(bad: int, rows: int, data: Data, faults: Sequence[Fault] = ()) -> None:
    """Refuse a file with more bad rows than `data.max_quarantine` allows, and name the first `faults`."""
    if bad > data.max_quarantine * rows or bad == rows:
        causes = "".join(f"{fault} " for fault in faults[:3])
        raise DataError(
            f"{bad:,} of its {rows:,} rows are bad, and `data.max_quarantine` allows "
            f"{data.max_quarantine * 100:g}%. {causes}Correct them and send it again."
        )


def list_bad_rows(faults: Sequence[Fault]) -> tuple[BadRows, ...]:
    return tuple(
        BadRows(fault=fault.sentence, count=len(fault.rows), rows=_listed(np.unique(fault.rows)))
        for fault in merge_faults(faults)
    )


def group_faults(frame: pd.DataFrame, groups: Mapping[str, Attribute]) -> list[Fault]:
    """Find the rows with a group code that the config does not cover."""
    faults = []
    for name, attribute in groups.items():
        uncovered = assign_groups(frame[attribute.column], attribute, years=frame[YEAR]).isna().to_numpy()
        if uncovered.any():
            reason = (
                f"has a value that groups.{name} does not cover: add it to a group there, or to `unknown`"
            )
            faults.append(Fault(attribute.column, reason, frame[ROW].to_numpy()[uncovered]))
    return faults


def _listed(rows: NDArray[np.int64]) -> str:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return ", ".join(
        f"{run[0]}-{run[-1]}" if len(run) > _LONG_RUN else ", ".join(map(str, run.tolist())) for run in runs
    )
