"""Flags and scores for unaudited cases. The score flow and MLflow's model share this."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from fairgate.config.data import Filter
from fairgate.fairness.intervals import Floats
from fairgate.intake.codes import matches
from fairgate.intake.columns import case_request
from fairgate.intake.prepare import id_array, with_ids
from fairgate.intake.read import ROW, ParsedTable, read_frame
from fairgate.model.bundle import Bundle, Manifest
from fairgate.model.cutoffs import NEVER
from fairgate.model.ranking import Scores
from fairgate.model.submitted import OUTSIDE_SCORE, RULE_NUMBER

NOT_SERVED = "Not scored: the model does not serve this case."


def score_frame(bundle: Bundle, cases: pd.DataFrame) -> pd.DataFrame:
    """Score a caller's DataFrame. Ids are optional: without them a tie at the cut-off is not flagged."""
    manifest = bundle.manifest
    request = case_request(manifest.data, manifest.serves, manifest.recipe.features, lenient=manifest.data.id)
    table = read_frame(cases, request, manifest.data)
    table = replace(table, frame=with_ids(table.frame, manifest.data.id))
    return score_table(bundle, table, manifest.serves).set_axis(cases.index)


def score_table(bundle: Bundle, table: ParsedTable, serves: Filter) -> pd.DataFrame:
    """Score each row of a table. A row that cannot be scored has a `problem` and nothing else."""
    frame = table.frame
    manifest = bundle.manifest
    unflagged = manifest.cutoffs.unflagged
    problems = row_problems(table, serves)
    valid = np.flatnonzero(problems.isna())
    probabilities = np.full((len(frame), len(manifest.classes)), np.nan)
    ranking = probabilities.copy()
    flags = np.full(len(frame), unflagged)
    if len(valid):
        cases = frame if len(valid) == len(frame) else frame.iloc[valid]
        scores = bundle.scores(manifest.recipe.build(cases))
        probabilities[valid], ranking[valid] = scores.probabilities, scores.ranking
        flags[valid] = bundle.flags(scores, id_array(cases))
    flag_names = [None if at == unflagged else name for at, name in enumerate(manifest.classes)]
    columns: dict[str, object] = {"flag": pd.array(flag_names, "str").take(flags)}
    columns |= score_columns(manifest, Scores(probabilities, ranking))
    return pd.DataFrame(columns | {"problem": problems})


def score_columns(manifest: Manifest, scores: Scores) -> dict[str, object]:
    """Name a model's scores for what they are: probabilities, outside scores, or the rule that was met."""
    submitted, classes = manifest.submitted, manifest.classes

    def ranking(name: str) -> Floats:
        own = scores.ranking[:, classes.index(name)]
        return np.where(own == NEVER, np.nan, own)

    if submitted is None:
        probabilities = {f"p_{name}": scores.probabilities[:, at] for at, name in enumerate(classes)}
        return {**probabilities, **{f"expected_{name}": ranking(name) for name in manifest.by_money}}
    if submitted.rules:
        rank = scores.ranking.max(axis=1)
        return {RULE_NUMBER: pd.array(np.where(rank > 0, len(submitted.rules) + 1 - rank, np.nan), "Int64")}
    return {f"score_{name}": ranking(name) for name in manifest.capacities}


def flag_scores(manifest: Manifest, flagged: pd.DataFrame) -> dict[str, pd.Series]:
    """Return what a worklist orders these rows of `score_table` by, as `probability`.

    A submitted model gives no probability, so it adds the column that the worklist shows in its place.
    """
    if RULE_NUMBER in flagged:
        return {"probability": -flagged[RULE_NUMBER].astype(float), RULE_NUMBER: flagged[RULE_NUMBER]}
    prefix = "p" if manifest.gives_probabilities else "score"
    own = pd.Series(np.nan, flagged.index)
    for name in manifest.capacities:
        own = own.mask(flagged["flag"] == name, flagged[f"{prefix}_{name}"])
    return {"probability": own} if manifest.gives_probabilities else {"probability": own, OUTSIDE_SCORE: own}


def row_problems(table: ParsedTable, serves: Filter) -> ExtensionArray:
    """Why each row cannot be scored, or a blank."""
    sentences = [None, NOT_SERVED, *(f"Not scored: {fault.sentence}." for fault in table.faults)]
    served = matches(table.frame, {name: codes for name, codes in serves.items() if name not in table.absent})
    places = np.where(served, 0, 1)
    for place, fault in enumerate(table.faults, start=2):
        places[np.isin(table.frame[ROW], fault.rows)] = place
    return pd.array(sentences, "str").take(places)
