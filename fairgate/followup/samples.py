"""Count the results of follow-up samples, for the model that they were drawn for or for any other."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from fairgate.audits.stored import groups_or_unknown
from fairgate.config import Config
from fairgate.config.groups import UNKNOWN
from fairgate.core.errors import DataError
from fairgate.evaluation.predictions import StoredModel
from fairgate.fairness.rates import Pooling
from fairgate.followup.matching import CASE
from fairgate.followup.outcomes import findings_of, latest_results, with_outcomes
from fairgate.gate.evidence import Evidence
from fairgate.gate.follow_up import CASES, FLAG, OUTCOME, SQUARES, WEIGHT, CellCounts, with_samples
from fairgate.gate.periods import pooling_for
from fairgate.intake.codes import matches
from fairgate.intake.prepare import id_array
from fairgate.intake.read import ID, PERIOD, ROW, YEAR
from fairgate.intake.recipe import Recipe
from fairgate.promotion.signed_model import SignedModel
from fairgate.promotion.version import ModelVersion
from fairgate.storage.follow_up_events import FindingsStored, SampleDrawn
from fairgate.storage.snapshot import Snapshot


def is_same_model(one: ModelVersion, other: ModelVersion) -> bool:
    """Return whether two versions flag the same cases and are judged on the same groups."""
    return (
        one.recorded.model == other.recorded.model and one.signed_config.groups == other.signed_config.groups
    )


def versions_of_model(version: ModelVersion) -> list[ModelVersion]:
    """Return every version of the same model, oldest first."""
    versions = (ModelVersion(version.snapshot, number) for number in version.snapshot.state.decisions)
    return [each for each in versions if is_same_model(version, each)]


def samples_for(version: ModelVersion) -> list[SampleDrawn]:
    """Return the samples that were drawn for any version of this version's model."""
    samples = version.snapshot.state.samples.values()
    return [each for each in samples if is_same_model(version, ModelVersion(version.snapshot, each.version))]


def findings_for(snapshot: Snapshot, samples: Collection[SampleDrawn]) -> list[FindingsStored]:
    """Return the files of results of these samples, oldest first."""
    numbers = {each.sample for each in samples}
    return [each for each in snapshot.state.findings.values() if each.sample in numbers]


def drawn_cases(snapshot: Snapshot, sample: SampleDrawn) -> pd.DataFrame:
    """Return a sample's rows, except those that were purged."""
    rows = snapshot.rows(sample.drawn)
    rows = pd.DataFrame(columns=CASE) if rows is None else rows
    return rows.astype({ID: "str", YEAR: float, PERIOD: "datetime64[s]"})


def caseloads_of(snapshot: Snapshot, samples: Sequence[SampleDrawn]) -> list[CellCounts]:
    """Return the counts of the caseload that each sample was drawn from."""
    return [snapshot.files.get_record(each.caseload_counts, CellCounts) for each in samples]


def results_of_sample(
    snapshot: Snapshot, sample: SampleDrawn, findings: Collection[int], terms: Config
) -> pd.DataFrame:
    """Return the drawn cases that have a result in the files numbered `findings`, with its OUTCOME."""
    files = [each for each in findings_of(snapshot, sample.sample) if each.findings in findings]
    results = with_outcomes(latest_results(snapshot, files), terms)
    return drawn_cases(snapshot, sample).merge(results[[*CASE, OUTCOME]], on=CASE, validate="1:1")


def add_samples(
    version: ModelVersion,
    random: Evidence,
    samples: Sequence[SampleDrawn],
    *,
    findings: Collection[int],
    terms: Config,
    pooling: Pooling | None = None,
) -> Evidence:
    """Add a model's last sample, and any others of the same period, to its `random` audits.

    `terms` map outcomes to classes. A replay passes the `pooling` that was recorded.
    """
    snapshot = version.snapshot
    years = [drawn_cases(snapshot, each)[YEAR] for each in samples]
    if pooling != "outcomes":
        earlier = zip(samples[:-1], years, strict=False)
        samples = [*(each for each, own in earlier if _same_period(own, years[-1])), samples[-1]]
    return with_samples(
        random,
        followed=[_with_missing(snapshot, each, findings, terms) for each in samples],
        caseloads=caseloads_of(snapshot, samples),
        pooling=pooling or pooling_for(years[-1], [version.recorded.test_year]),
    )


def _same_period(one: pd.Series, other: pd.Series) -> bool:
    return pooling_for(one, set(other.dropna())) == pooling_for(other, set(one.dropna())) == "all"


def _with_missing(
    snapshot: Snapshot, sample: SampleDrawn, findings: Collection[int], terms: Config
) -> pd.DataFrame:
    """Return a sample's results, with a count of the missing ones. An erased case counts as missing."""
    counts = snapshot.files.get_record(sample.drawn_counts, CellCounts)
    returned = results_of_sample(snapshot, sample, findings, terms)
    return counts.with_results(returned) if len(returned) else counts.to_frame().assign(**{OUTCOME: None})


def features_of(recipe: Recipe, rows: pd.DataFrame) -> pd.DataFrame | None:
    """Build a model's features from rows stored for another model, or return None if that is impossible."""
    try:
        return recipe.build(rows) if set(recipe.features.columns) <= set(rows) else None
    except DataError:
        return None


def flag_names(model: StoredModel, rows: pd.DataFrame, features: pd.DataFrame) -> pd.Series:
    """Flag unaudited cases as the model would in service, and return each one's class name."""
    positions = model.cutoffs.flags(model.scores(features).ranking, id_array(rows))
    return pd.Series(np.array(list(model.config.classes)).take(positions), rows.index, name=FLAG)


def recount_sample(model: SignedModel, random: Evidence, sample: SampleDrawn) -> Evidence | None:
    """Count a sample by the flags and groups of a model that it was not drawn for.

    Each case keeps its inclusion probability, so the estimates hold for any model. Returns None if the
    stored rows lack a column that the model needs.
    """
    snapshot, terms = model.snapshot, model.terms
    rows, drawn = snapshot.rows(sample.caseload), drawn_cases(snapshot, sample)
    if rows is None or drawn.empty:
        return None
    rows = rows[matches(rows, {name: codes for name, codes in terms.serves.items() if name in rows})]
    rows = rows.reset_index(drop=True)
    groups, attributes = groups_or_unknown(rows, terms.groups), list(terms.groups)
    features = features_of(model.bundle.manifest.recipe, rows)
    if rows.empty or features is None or list(groups) != attributes:
        return None
    flags = flag_names(StoredModel(model.bundle, terms), rows, features)
    cases = pd.concat([rows[[ROW, CASES]], groups, flags], axis=1)
    results = results_of_sample(snapshot, sample, snapshot.state.findings, terms)[[ROW, OUTCOME]]
    followed = cases.merge(drawn[[ROW, WEIGHT]], on=ROW).merge(results, on=ROW, how="left")
    # Nothing is known of an erased case but its cell in the design. It counts as one without a result.
    design = snapshot.files.get_record(sample.drawn_counts, CellCounts)
    erased = design.with_results(drawn.assign(**{OUTCOME: None}))[len(drawn) :]
    erased = erased.assign(**{name: UNKNOWN for name in attributes if name not in erased})
    erased[FLAG] = erased[FLAG].where(erased[FLAG].isin(random.classes), random.correct)
    (own,) = caseloads_of(snapshot, [sample])
    return with_samples(
        random,
        followed=[followed.assign(**{CASES: 1}), erased],
        caseloads=[
            CellCounts.of(cases.assign(**{SQUARES: cases[CASES] ** 2}), attributes, repeats=own.repeats)
        ],
        pooling=pooling_for(drawn[YEAR], [model.test_year]),
    )
