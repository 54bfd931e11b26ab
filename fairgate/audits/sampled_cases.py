"""Keep the cases of a follow-up sample out of the random audits. Their flags chose most of them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.fairness.picks import FlaggedSample
from fairgate.intake.header import Request
from fairgate.intake.ids import without_zeros
from fairgate.intake.prepare import with_ids
from fairgate.intake.read import ID, YEAR, read_table
from fairgate.intake.weights import weights_or_ones
from fairgate.storage.snapshot import Snapshot


def are_among(cases: pd.DataFrame, others: pd.DataFrame) -> NDArray[np.bool_]:
    """Whether each case has the id and year of one of the others. Without a year, its id alone decides."""
    return _are_among(without_zeros(cases[ID]), cases[YEAR].astype(float), others)


def _are_among(ids: pd.Series, years: pd.Series, others: pd.DataFrame) -> NDArray[np.bool_]:
    """The same, for ids that have lost their zeros already."""
    found = np.zeros(len(ids), dtype=bool)
    for year, own in without_zeros(others[ID]).groupby(others[YEAR], dropna=False):
        same_year = years.isna() | (years == year) | pd.isna(np.asarray(year))
        found |= (same_year & ids.isin(own)).to_numpy()
    return found


def sample_among(snapshot: Snapshot, audits: pd.DataFrame, config: Config) -> str | None:
    """Why these audits are not random, if far more of them are in a follow-up sample than chance allows."""
    if ID not in audits or not snapshot.state.samples:
        return None
    ids, years = without_zeros(audits[ID]), audits[YEAR].astype(float)
    weights = weights_or_ones(audits, config.data.weight)
    for sample in snapshot.state.samples.values():
        drawn = snapshot.rows(sample.drawn, [ID, YEAR])
        if drawn is None:
            continue
        could_be_drawn = (years.isna() | years.isin(drawn[YEAR]) | drawn[YEAR].hasnans).to_numpy()
        was_drawn = _are_among(ids, years, drawn)
        chance = sample.cases / sample.caseload_cases
        draws = FlaggedSample(
            was_drawn[could_be_drawn], np.full(could_be_drawn.sum(), chance), weights[could_be_drawn]
        )
        if draws.exceeds_high_risk_rate():
            return (
                f"These are not random audits. {was_drawn.sum():,} of them were drawn for follow-up sample "
                f"{sample.sample}, where chance would give about {chance * len(draws):,.0f}. Give that "
                f"sample's results to `fairgate findings FILE --sample {sample.sample}`."
            )
    return None


def sample_in_file(snapshot: Snapshot, source: str, sender: str | None) -> str | None:
    """The same for a file that cannot be read as audits. A sample's sheet has no features."""
    config = snapshot.config
    data = config.data
    if not (data.id and snapshot.state.samples):
        return None
    request = Request(dict.fromkeys(data.id, "id"), frozenset([data.period]), data.period, data.year_starts)
    try:
        table = read_table(source, request, config.reading(sender))
    except DataError:
        return None
    return sample_among(snapshot, with_ids(table.frame, data.id), config)
