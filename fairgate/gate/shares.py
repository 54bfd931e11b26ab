"""How the repeated tests of a model share the 5% error rate. docs/service.md shows the same table.

Each judgement stores the share that it used, so changing this table changes nothing that is on record.
"""

from collections.abc import Collection
from typing import Literal

from fairgate.fairness.looks import Look

Budget = Literal["later audits", "corrected audits", "follow-up samples", "other models' samples", "findings"]
Stream = Literal[
    "first batch of a year",
    "further batches of a year",
    "years together",
    "monitored file",
    "monitored window",
    "candidate's test year",
    "corrected audits",
    "own sample",
    "another model's sample",
    "findings",
]

SHARES: dict[Stream, tuple[Budget, float]] = {
    "first batch of a year": ("later audits", 0.25),
    "further batches of a year": ("later audits", 0.25),
    "years together": ("later audits", 0.2),
    "monitored file": ("later audits", 0.1),
    "monitored window": ("later audits", 0.1),
    "candidate's test year": ("later audits", 0.1),
    "corrected audits": ("corrected audits", 1),
    "own sample": ("follow-up samples", 1),
    "another model's sample": ("other models' samples", 1),
    "findings": ("findings", 0.5),  # Once for all the flags that were sent, and once for those marked.
}
"""Each budget is 5%, and its streams divide it."""


def look_at(stream: Stream, number: int | None, *, results: int = 0) -> Look:
    """Return the share for test `number` of a stream: 1/2 of the stream's for the first, then 1/6, 1/12...

    A stream with a single test has no `number`. Give `results` where the test is repeated as they grow: it
    then uses a confidence sequence.
    """
    _, share = SHARES[stream]
    return Look(share=share * Look.number(number).share if number else share, results=results)


def look_at_years(
    years: Collection[int], audits: int, *, test_year: int, batches: Collection[Collection[int]]
) -> Look:
    """Return the share for the stored audits of one year after `test_year`, or of several together.

    `batches` has the years of every batch that was ever stored, withdrawn or not.
    """
    if len(years) > 1:
        return look_at("years together", None, results=audits)
    (year,) = years
    if sum(year in batch for batch in batches) == 1:
        return look_at("first batch of a year", year - test_year)
    return look_at("further batches of a year", year - test_year, results=audits)
