"""Present a decision in MLflow: its parameters, metrics, datasets and Markdown description."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from urllib.parse import quote

from mlflow.entities import Dataset, DatasetInput, InputTag
from mlflow.utils.mlflow_tags import MLFLOW_DATASET_CONTEXT

from fairgate.gate.decision import Decision
from fairgate.gate.results import Assessment, Check, ClassResult
from fairgate.model.bundle import Bundle, Manifest
from fairgate.registry.model_files import input_columns
from fairgate.storage.events import DecisionMade

_DIGEST_LENGTH = 32
"""MLflow's digest field cannot hold a whole SHA-256, so the dataset's source holds it instead."""
_LENGTH = 5000
"""The longest description that MLflow stores."""
_COLUMNS_SHOWN = 40
PROGRAMME = (
    "Picks benefit cases for a person to review. Fairgate's ledger decides which version may flag, and the "
    "alias `champion` follows it. Any other version refuses to predict, wherever the alias is moved."
)


def parameters(decision: Decision, bundle: Bundle) -> dict[str, object]:
    hashes = {"seed", "data_hash", "policy_hash", "model_hash", "ledger_head"}
    origin: dict[str, object] = {"train_years": list(decision.train_years), "imbalance": decision.imbalance}
    if submitted := decision.submitted:
        origin = {"submitted": submitted.kind}
        origin |= submitted.model_dump(include={"threshold", "estimator"}, exclude_none=True)
    return {
        "verdict": decision.verdict,
        "test_year": decision.test_year,
        **origin,
        **decision.provenance.model_dump(include=hashes),
        **{f"capacity.{name}": quality.capacity for name, quality in decision.quality.classes.items()},
        **{f"rank_by.{name}": "money" for name in bundle.manifest.by_money},
        **bundle.model.parameters(),
    }


def metrics(decision: Decision) -> dict[str, float | None]:
    found = {"macro_f1": decision.quality.argmax_macro_f1, **_class_metrics(decision.classes, prefix="")}
    found |= {f"holdout_loss.window_{trial.window}": trial.holdout_loss for trial in decision.trials}
    if decision.baseline:
        found |= _class_metrics(decision.baseline.classes, prefix="baseline/")
    for check in worst_checks(decision):
        name = f"worst_ratio/{check.test}.{check.class_}.{check.attribute}"
        found |= {
            name: check.value,
            f"{name}.ci_low": check.low,
            f"{name}.ci_high": check.high,
            f"{name}.limit_low": check.limit_low,
            f"{name}.limit_high": check.limit_high,
        }
    return found


def worst_checks(assessment: Assessment) -> list[Check]:
    """Return the worst group's check for each block test, class and attribute.

    A small group or an intersection counts only if it fails, since its ratio is mostly noise.
    """
    families = defaultdict(list)
    for check in assessment.checks:
        if check.between_groups and check.role == "block" and (check.must_pass or check.status == "fail"):
            families[check.test, check.class_, check.attribute].append(check)
    return [max(checks, key=_badness) for checks in families.values()]


def datasets(made: DecisionMade, decision: Decision) -> list[DatasetInput]:
    """Return the name, hash and size of each input. No row is logged."""
    years = sorted([*made.train_years, made.test_year])
    rows = sum(each.rows for each in decision.provenance.years if each.year in years)
    span, use = f"{years[0]} to {years[-1]}", "training and test"
    if made.submitted:
        span, use = str(made.test_year), "test"
    found = [_dataset(f"audits {span}", made.data_hash, rows, use)]
    for batch in decision.provenance.batches:
        found.append(_dataset(PurePath(batch.file).name, batch.sha256, batch.rows, "audit file"))
    if made.caseload and decision.workload:
        name = PurePath(decision.workload.file).name
        rows = decision.workload.sampled or decision.workload.cases
        found.append(_dataset(name, made.caseload.sha256, rows, "caseload"))
    return found


def _class_metrics(classes: Mapping[str, ClassResult], *, prefix: str) -> dict[str, float | None]:
    return {
        f"{prefix}{measure}.{name}": getattr(result, measure)
        for name, result in classes.items()
        for measure in ("recall", "precision", "auc", "flagged", "money_found")
    }


def _badness(check: Check) -> tuple[bool, float]:
    """Return a sort key: whether the check failed, then its ratio as a multiple of the nearer limit."""
    failed = check.status == "fail"
    if check.value is None:
        return failed, math.inf if failed else 0
    above = check.value / check.limit_high if check.limit_high else 0
    below = 0.0
    if check.limit_low:
        below = check.limit_low / check.value if check.value else math.inf
    return failed, max(above, below)


def _dataset(name: str, sha256: str, rows: int, context: str) -> DatasetInput:
    dataset = Dataset(
        name=name,
        digest=sha256[:_DIGEST_LENGTH],
        source_type="code",
        source=json.dumps({"tags": {"sha256": sha256}}),
        profile=json.dumps({"num_rows": rows}),
    )
    return DatasetInput(dataset, [InputTag(MLFLOW_DATASET_CONTEXT, context)])


def describe_version(decision: Decision, manifest: Manifest, flow_run_url: str | None) -> str:
    origin = decision.origin
    # MLflow's tables show the first few words, and a run's page the first paragraph.
    opening = (
        f"Tested on {decision.cases:,} audits of {decision.test_year}, with the verdict "
        f"**{decision.verdict}**. {_text(origin[0].upper() + origin[1:])}."
    )
    if decision.about.simulated:
        opening += " **The data is simulated.**"
    if flow_run_url:
        opening += f" [Open its Prefect run]({quote(flow_run_url, safe=':/?=&%#')})."
    paragraphs = [
        opening,
        "The version's tag `fairgate.may_flag` says whether it is in service. The evidence is `report.html`, "
        "among the run's artifacts.",
    ]
    if decision.about.purpose:
        paragraphs.append(f"**Purpose:** {_text(decision.about.purpose)}")
    if decision.about.owner:
        paragraphs.append(f"**Owner:** {_text(decision.about.owner)}")
    paragraphs.append(_inputs(manifest))
    if checks := worst_checks(decision):
        paragraphs.append("**The worst group in each block test:**")
        paragraphs.append("\n".join(map(_check_line, checks)))
    whole = "\n\n".join(paragraphs)
    return whole if len(whole) <= _LENGTH else whole[: _LENGTH - 3].rpartition("\n")[0] + "\n\n…"


def _inputs(manifest: Manifest) -> str:
    columns = input_columns(manifest)
    shown = [
        f"{_text(each.name)} ({each.kind})"
        if each.required
        else f"{_text(each.name)} ({each.kind}, optional)"
        for each in columns[:_COLUMNS_SHOWN]
    ]
    if len(columns) > _COLUMNS_SHOWN:
        shown.append(f"and {len(columns) - _COLUMNS_SHOWN} more that the file MLmodel lists")
    return (
        f"**Inputs:** {', '.join(shown)}. The schema lists none, because MLflow would then drop a column "
        "whose name differs in letter case."
    )


def _check_line(check: Check) -> str:
    ratio = "no finite ratio" if check.value is None else f"ratio {check.value:.2f}"
    subject = f"{check.class_}, {check.test.replace('_', ' ')}, by {check.attribute}"
    groups = f"{check.group} against {check.reference}"
    return f"- {_text(subject)}: {_text(groups)}, {ratio} ({check.status})"


def _text(given: str) -> str:
    """Escape a user's text for Markdown."""
    return re.sub(r"[\\`*\[\]<>&|~\r\n]|(?<!\w)_", lambda match: f"&#{ord(match[0])};", given)
