"""Lay out the published counts of the Dutch student-grant checks of 2014 for `fairgate audit`.

    python examples/duo.py counts_2014.csv duo.csv
    fairgate audit duo.csv --config examples/duo.yaml

A formula put each student in a risk category, of which 1 and 2 are high. Staff then chose whom to visit,
from any category. The counts are from Statistics Netherlands, which rounds them to tens.
"""

import sys

import pandas as pd

HIGH = ["1", "2"]


def as_stages(published: pd.DataFrame) -> pd.DataFrame:
    """Return the number of students of each origin who were or were not rated high, and chosen."""
    long = published.melt(["risk_category", "count_of"], var_name="origin")
    high, everyone = (
        long[long.risk_category.isin(categories)].pivot_table("value", "origin", "count_of", aggfunc="sum")
        for categories in (HIGH, ["all"])
    )
    # The published total was rounded once, so it is nearer than the sum of its rounded parts.
    totals = pd.concat({True: high, False: everyone - high}, names=["rated_high"])
    counts = {True: totals.selected, False: totals.students - totals.selected}
    return pd.concat(counts, names=["chosen_by_staff"]).astype(int).rename("students").reset_index()


if __name__ == "__main__":
    source, target = sys.argv[1:]
    as_stages(pd.read_csv(source)).to_csv(target, index=False)
