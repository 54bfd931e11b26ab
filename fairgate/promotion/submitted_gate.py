"""Set a submitted model's cut-offs and bundle it, ready for the same gate as a trained candidate."""

from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from fairgate.audits.caseload import CaseloadFile, capacities
from fairgate.audits.cases import Cases
from fairgate.audits.randomness import stored_picks
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config
from fairgate.config.classes import correct_class, error_classes
from fairgate.config.codes import column_key
from fairgate.core.clock import today
from fairgate.core.errors import DataError
from fairgate.core.records import digest
from fairgate.evaluation.baseline import cases_with_baseline
from fairgate.evaluation.predictions import Predictions, predict_with_caseload
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import METHOD
from fairgate.gate.wording import display_name
from fairgate.intake.prepare import fingerprint
from fairgate.intake.recipe import Recipe
from fairgate.intake.weights import case_weights
from fairgate.model.bundle import Bundle, Manifest
from fairgate.model.cutoffs import Cutoff, Cutoffs, just_below
from fairgate.model.encoding import Encoding
from fairgate.model.kinds import Model
from fairgate.model.results import FeatureChecks
from fairgate.model.submitted import Submitted
from fairgate.promotion.submission import Submission
from fairgate.storage.snapshot import Snapshot
from fairgate.training.fit import require_classes
from fairgate.training.leakage import find_leaks, find_proxies
from fairgate.training.plan import Plan, decisive_settings, year_notes

_IMPORTANCE_ROWS = 2_000
_OVER_CAPACITY = 1.1


def bundle_submission(
    snapshot: Snapshot, submission: Submission, caseload: CaseloadFile | None
) -> tuple[Plan, bytes]:
    """Return the plan of a submitted model's test, and the bundle that will be gated and served."""
    config, facts, year = submission.config, submission.facts, submission.test_year
    if causes := stored_picks(snapshot, [year]):
        raise DataError(" ".join(causes.values()))
    audits = StoredAudits(snapshot, config=config)
    recipe = Recipe.of(config.model_copy(update={"features": facts.features}), snapshot.workspace.root)
    cases = audits.cases([year], recipe)
    served = cases.only_served()
    require_classes(
        served, list(config.classes), f"the test year ({year})", "Choose another year with --year"
    )
    inputs = served.features[submission.inputs]
    encoding = Encoding.learn(inputs)
    model = submission.make_model(inputs, encoding)
    predictions = predict_with_caseload(model, recipe, cases, config, caseload.frame if caseload else None)
    if facts.rules or facts.threshold is not None:
        cutoffs = _fixed_cutoffs(facts, config)
        shares = _shares_flagged(predictions, cutoffs)
    else:
        shares = capacities(config, caseload)
        cutoffs = predictions.cutoffs(shares)
    manifest = Manifest(
        classes=tuple(config.classes),
        capacities=shares,
        data=config.data,
        serves=config.serves,
        recipe=recipe,
        encoding=encoding,
        cutoffs=cutoffs,
        importances=_importances(model, facts, inputs, config),
        submitted=facts,
    )
    baseline = _baseline(snapshot, config, year, recipe)
    plan = Plan(
        audits=audits,
        recipe=recipe,
        test_year=year,
        training_windows={},
        capacities=shares,
        inputs_hash="",
        baseline=baseline,
        notes=(facts.how_it_flags, *_class_notes(snapshot.config, config), *year_notes(audits, year, [year])),
        feature_checks=FeatureChecks(proxies=tuple(find_proxies(inputs, served.groups))),
        signature_reasons=tuple(_points_for_signer(submission, served, shares)),
    )
    plan = replace(plan, inputs_hash=_inputs_hash(plan, facts, predictions, caseload))
    return plan, Bundle(manifest, model).to_bytes()


def _fixed_cutoffs(facts: Submitted, config: Config) -> Cutoffs:
    """Flag the scores at or above the threshold, or the cases that meet a rule."""
    classes = list(config.classes)
    limit = 0 if facts.threshold is None else just_below(facts.threshold)
    return Cutoffs(
        cutoffs=tuple(
            Cutoff(label=classes.index(name), probability=limit, lot=0)
            for name in error_classes(config.classes)
        ),
        unflagged=classes.index(correct_class(config.classes)),
        seed=config.training.seed,
    )


def _shares_flagged(predictions: Predictions, cutoffs: Cutoffs) -> dict[str, float]:
    """Measure the share flagged for each class: on the caseload, or else on the served audits."""
    flagged, config = predictions.cut(cutoffs).only_served(), predictions.config
    flags, weights = flagged.flags, flagged.cases.weights
    if flagged.caseload is not None and flagged.caseload_flags is not None:
        flags, weights = flagged.caseload_flags, case_weights(flagged.caseload)
    shares = {
        name: float(np.average(flags == list(config.classes).index(name), weights=weights))
        for name in error_classes(config.classes)
    }
    if unflagged := [display_name(name) for name, share in shares.items() if not share]:
        among = "the caseload" if flagged.caseload is not None else "the test year"
        raise DataError(
            f"The model flags no case of {among} for {' or '.join(unflagged)}, so there is nothing to test. "
            "Check its threshold or rules against the values in the files."
        )
    return shares


def _importances(model: Model, facts: Submitted, inputs: pd.DataFrame, config: Config) -> dict[str, float]:
    """Return each input's percentage of an estimator's effects. A rule list depends on all its columns."""
    sizes = pd.Series(1.0, inputs.columns)
    if facts.estimator:
        rows = inputs.head(_IMPORTANCE_ROWS)  # Stored audits are in the order of their hashes.
        labels = [list(config.classes).index(name) for name in error_classes(config.classes)]
        effects = pd.concat([model.effects(rows, np.full(len(rows), label)) for label in labels])
        sizes = effects.abs().mean()
    shares = (100 * sizes / (sizes.sum() or 1)).round(4).sort_values(ascending=False, kind="stable")
    return {str(name): float(share) for name, share in shares.items()}


def _baseline(snapshot: Snapshot, narrowed: Config, year: int, own: Recipe) -> np.ndarray | None:
    """Return the flags of today's practice, for the classes that the model looks for."""
    config = snapshot.config
    if not config.has_baseline:
        return None
    recipe = Recipe.of(config, snapshot.workspace.root) if config.features.names else own
    flags = cases_with_baseline(StoredAudits(snapshot), [year], recipe).baseline
    assert flags is not None
    kept = [name if name in narrowed.classes else correct_class(config.classes) for name in config.classes]
    return np.array([list(narrowed.classes).index(name) for name in kept]).take(flags)


def _class_notes(config: Config, narrowed: Config) -> list[str]:
    others = " or ".join(display_name(name) for name in config.classes if name not in narrowed.classes)
    return (
        [f"It does not look for {others}. In its tests, those cases count as without error."]
        if others
        else []
    )


def _points_for_signer(submission: Submission, served: Cases, shares: dict[str, float]) -> list[str]:
    config, facts, year = submission.config, submission.facts, submission.test_year
    points = [
        f"This model was made outside Fairgate. The signer confirms that it was not fitted or tuned on the "
        f"audits of {year}, which would make its figures look better than they are."
    ]
    columns = set(map(column_key, facts.features.columns))
    for name, attribute in config.groups.items():
        if column_key(attribute.column) in columns:
            points.append(
                f"It uses '{attribute.column}', the column of the protected attribute {display_name(name)}, "
                "so it can treat two people differently for that alone."
            )
    inputs = served.features[submission.inputs]
    for leak in find_leaks(inputs, served.labels, list(config.classes), year):
        points.append(
            f"An input all but gives the outcome away, as if the audit wrote it: {leak.description}."
        )
    if facts.column and (blank := inputs[facts.column].isna().mean()):
        points.append(f"{max(blank, 0.001):.1%} of the audits have no score. Such a case is never flagged.")
    for name, share in shares.items():
        if (capacity := config.classes[name].capacity) and share > _OVER_CAPACITY * capacity:
            points.append(
                f"It flags {share:.1%} of cases for {display_name(name)}, "
                f"against a capacity of {capacity:.1%}."
            )
    return points


def _inputs_hash(
    plan: Plan, facts: Submitted, predictions: Predictions, caseload: CaseloadFile | None
) -> str:
    """Equal for two submissions that must give the same decision."""
    config = plan.audits.snapshot.config
    # Columns under `data.keep` are not in the audits' own hash.
    values = predictions.cases.features.assign(**{"@label": predictions.cases.labels})
    if plan.baseline is not None:
        values["@baseline"] = plan.baseline
    return digest(
        [
            decisive_settings(config),
            [facts.fingerprint, plan.recipe.model_dump(mode="json")],
            [plan.test_year, plan.audits.data_hash([plan.test_year]), caseload.sha256 if caseload else None],
            fingerprint(np.asarray(pd.util.hash_pandas_object(values, index=False), np.uint64)),
            [len(Policy.of(config).waivers_on(today())), METHOD, version("fairgate")],
            [version("scikit-learn"), version("skops")] if facts.estimator else None,
        ]
    )
