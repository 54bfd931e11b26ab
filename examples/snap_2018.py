"""Train on SNAP audits of fiscal 2017, and test on an extract of fiscal 2018.

    python examples/snap_2018.py WORKSPACE fy2018_34states.csv ne17.csv nm17.csv

The extract has only values that the audits corrected, and no findings to restore them from. So the results
are optimistic: an agency would not have these values when it picks cases.
"""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import fairgate

TOLERANCE_2017 = 38


def run(workspace: Path, file_2018: Path, files_2017: Sequence[Path]):
    """Store both years with errors within the tolerance counted as none, and retrain."""
    earlier = pd.concat(pd.read_csv(path, na_values=".", low_memory=False) for path in files_2017).copy()
    earlier = earlier.assign(fiscal_year=2017, over_tolerance=earlier.AMTERR > TOLERANCE_2017)
    years = [earlier, pd.read_csv(file_2018)]

    workspace.mkdir(parents=True, exist_ok=True)
    if not (workspace / "fairgate.yaml").exists():
        shutil.copy(Path(__file__).with_name("snap-2018.yaml"), workspace / "fairgate.yaml")
    programme = fairgate.open(workspace)
    programme.ingest([year.assign(STATUS=year.STATUS.where(year.over_tolerance == 1, 1)) for year in years])
    return programme.retrain()


if __name__ == "__main__":
    workspace, file_2018, *files_2017 = map(Path, sys.argv[1:])
    decision = run(workspace, file_2018, files_2017)
    for name, figures in decision.classes.items():
        print(f"{name}: {figures.recall:.1%} found with {figures.flagged:.0%} flagged, AUC {figures.auc:.2f}")
    print(f"Verdict: {decision.verdict}. These figures are optimistic. Report: {decision.report}")
