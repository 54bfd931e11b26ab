"""Flags, probabilities and reasons for unaudited cases. The score flow and MLflow's model share this."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from fairgate.config.data import Filter
from fairgate.intake.codes import matches
from fairgate.intake.prepare import id_array, with_ids
from fairgate.intake.read import ROW, Table, read_frame
from fairgate.intake.requests import case_request
from fairgate.model.bundle import Bundle

REASONS = 3
NOT_SERVED = "Not scored: the model does not serve this case."
_SHAP_ROWS = 10_000


def score_frame(bundle: Bundle, cases: pd.DataFrame) -> pd.DataFrame:
    """For a caller's DataFrame. Ids are optional: without them a tie at the cut-off is not flagged."""
    manifest = bundle.manifest
    request = case_request(manifest.data, manifest.serves, manifest.recipe.features, lenient=manifest.data.id)
    table = read_frame(cases, request, manifest.data)
    table = replace(table, frame=with_ids(table.frame, manifest.data.id))
    return score_table(bundle, table, manifest.serves, reasons=False).set_axis(cases.index)


def score_table(bundle: Bundle, table: Table, serves: Filter, *, reasons: bool) -> pd.DataFrame:
    """One row for each in the table's frame. One that cannot be scored has a `problem` and nothing else."""
    frame, manifest = table.frame, bundle.manifest
    problems = _problems(table, serves)
    sound = np.flatnonzero(problems.isna())
    chances = np.full((len(frame), len(manifest.classes)), np.nan)
    flags = np.full(len(frame), manifest.cutoffs.unflagged)
    words = np.full((len(frame), REASONS * reasons), None, dtype=object)
    if len(sound):
        cases = frame if len(sound) == len(frame) else frame.iloc[sound]
        features = manifest.recipe.build(cases)
        chances[sound] = bundle.probabilities(features)
        flags[sound] = bundle.flags(chances[sound], id_array(cases))
        flagged = (
            np.flatnonzero(flags[sound] != manifest.cutoffs.unflagged) if reasons else np.empty(0, np.intp)
        )
        for start in range(0, len(flagged), _SHAP_ROWS):
            part = flagged[start : start + _SHAP_ROWS]
            words[sound[part]] = _reasons(bundle, features.iloc[part], flags[sound[part]])
    names = pd.array(
        [None if at == manifest.cutoffs.unflagged else name for at, name in enumerate(manifest.classes)],
        "str",
    )
    columns: dict[str, object] = {"flag": names.take(flags)}
    columns |= {f"p_{name}": chances[:, at] for at, name in enumerate(manifest.classes)}
    columns |= {f"reason_{at + 1}": pd.array(column, "str") for at, column in enumerate(words.T)}
    return pd.DataFrame(columns | {"problem": problems})


def _problems(table: Table, serves: Filter) -> ExtensionArray:
    """Why each row cannot be scored, or a blank."""
    sentences = [None, NOT_SERVED, *(f"Not scored: {fault.sentence}." for fault in table.faults)]
    served = matches(table.frame, {name: codes for name, codes in serves.items() if name not in table.absent})
    places = np.where(served, 0, 1)
    for place, fault in enumerate(table.faults, start=2):
        places[np.isin(table.frame[ROW], fault.rows)] = place
    return pd.array(sentences, "str").take(places)


def _reasons(bundle: Bundle, features: pd.DataFrame, labels: NDArray[np.intp]) -> NDArray[np.object_]:
    """The features that most raised each case's score. One that lowered it is never given as a reason."""
    pushes = bundle.pushes(features, labels)
    values, names = pushes.to_numpy(), list(pushes.columns)
    leading = np.argsort(-values, axis=1, kind="stable")[:, :REASONS]
    words = np.full((len(values), REASONS), None, dtype=object)
    for at in np.unique(leading):
        rows, ranks = np.nonzero((leading == at) & (values[:, [at]] > 0))
        given = features[names[at]].iloc[rows]
        words[rows, ranks] = [
            _in_words(names[at], value, bundle.manifest.recipe.features.dates) for value in given
        ]
    return words


def _in_words(name: str, value: object, dates: Collection[str]) -> str:
    spoken = name.replace("_", " ")
    if not isinstance(value, float):
        return f"{spoken} is {value}"
    if np.isnan(value):
        return f"{spoken} is blank"
    if name in dates:
        return f"{spoken} is {abs(value):,.0f} days {'before' if value >= 0 else 'after'} the period"
    return (
        f"{spoken} is {value:,.0f}"
        if value.is_integer() or abs(value) >= 1000
        else f"{spoken} is {value:.4g}"
    )
