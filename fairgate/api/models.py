"""Submit a model, and try one on a file of cases. See `Programme` for each."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel

from fairgate.api.decision import DecisionResult
from fairgate.api.session import Session
from fairgate.core.errors import NO_AUDITS, DataError, UsageError, redact_errors
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.trial_results import Trial
from fairgate.storage.inputs import PathLike, Table

Rules: TypeAlias = PathLike | Iterable[Mapping[str, Any] | BaseModel]
"""A YAML file, or the rules themselves: dictionaries, or the `screen` of an exploration."""


def submit(
    session: Session,
    *,
    score: str | None,
    rules: Rules | None,
    model: object,
    class_: str | None,
    threshold: float | None,
    year: int | None,
    caseload: "Table | None",
) -> DecisionResult:
    from fairgate.promotion.submission import SubmitOptions

    workspace = session.workspace()
    workspace.config  # noqa: B018 - a wrong config is the first thing to mend
    with session.inputs() as given:
        rules_file = None if rules is None else _rules_file(rules, given.folder)
        model_file = None if model is None else _model_file(model, given.folder)
        # Refuse before Prefect has to start.
        SubmitOptions(score, rules_file, model_file, class_, threshold).check()
        if not workspace.state().active:
            raise DataError(NO_AUDITS)
        source = given.optional(caseload)
        with session.running_a_flow("submit", workspace):
            from fairgate.flows.submit import submit as flow

            version = flow(str(session.root), score, rules_file, model_file, class_, threshold, year, source)
    return DecisionResult.of(ModelVersion(workspace.snapshot(), version))


def trial(session: Session, cases: Table, version: int | None) -> Trial:
    from fairgate.scoring.trial import run_trial

    with session.inputs() as given, redact_errors():
        return run_trial(session.snapshot(), given.one(cases), version)


def _rules_file(rules: Rules, folder: Path) -> str:
    if isinstance(rules, str | os.PathLike):
        return str(Path(rules).absolute())

    def plain(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", exclude_defaults=True)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise UsageError(
            f"A rule cannot hold a {type(value).__name__}. Use dictionaries, lists, text and numbers."
        )

    path = folder / "rules.yaml"
    listed = rules if isinstance(rules, Mapping) else list(rules)
    path.write_text(json.dumps(listed, default=plain, ensure_ascii=False), encoding="utf-8")  # JSON is YAML.
    return str(path)


def _model_file(model: object, folder: Path) -> str:
    if isinstance(model, str | os.PathLike):
        return str(Path(model).absolute())
    from fairgate.model.skops_file import dump_estimator

    path = folder / "model.skops"
    path.write_bytes(dump_estimator(model))
    return str(path)
