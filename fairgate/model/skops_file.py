"""Read a scikit-learn estimator from a skops file, and find out what it expects. Nothing is unpickled."""

import hashlib
import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from fairgate.core.errors import UsageError
from fairgate.core.records import digest

AS_SCORES = "Write its scores to a column of your files, and submit that with --score."
_TRAINING_ROWS = ("_fit_X", "support_vectors_", "X_train_", "X_fit_", "X_")
"""The attributes in which nearest neighbours, kernel methods and the like keep their training cases."""


def dump_estimator(estimator: object) -> bytes:
    from skops import io as skops  # It takes seconds to import.

    try:
        return bytes(skops.dumps(estimator))
    except Exception as error:
        raise UsageError(f"skops cannot save this estimator ({type(error).__name__}). {AS_SCORES}") from None


def load_estimator(content: bytes) -> Any:
    """Load an estimator whose every part is of a type that skops trusts by default."""
    from sklearn.exceptions import InconsistentVersionWarning
    from skops import io as skops

    try:
        untrusted = skops.get_untrusted_types(data=content)
    except Exception:
        raise UsageError(
            "That is not a skops file that this version of skops can read. Save the estimator with "
            "`skops.io.dump`. Fairgate never loads pickle or joblib files, since they can run any code."
        ) from None
    if untrusted:
        raise UsageError(
            f"The estimator holds types that skops does not trust: {', '.join(untrusted)}. {AS_SCORES}"
        )
    with warnings.catch_warnings():
        # The probe cases show whether another version of scikit-learn matters.
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        return skops.loads(content)


def content_hash(content: bytes) -> str:
    """Hash an estimator's parameters. Each save of it gives other bytes, as skops writes memory addresses."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:

        def without_addresses(node: dict[str, Any]) -> dict[str, Any]:
            if isinstance(node.get("file"), str):
                node["file"] = hashlib.sha256(archive.read(node["file"])).hexdigest()
            return {key: each for key, each in node.items() if key not in ("__id__", "_skops_version")}

        return digest(json.loads(archive.read("schema.json"), object_hook=without_addresses))


def check_estimator(estimator: Any) -> None:
    """Raise unless it is a classifier that was fitted on named columns, and holds no training cases."""
    if not hasattr(estimator, "classes_"):
        raise UsageError(f"That is not a fitted classifier. Fit it first. For any other model: {AS_SCORES}")
    if not hasattr(estimator, "feature_names_in_"):
        raise UsageError(
            "The estimator does not know its columns' names. Fit it on a DataFrame whose columns are named "
            "as in the audit files."
        )
    if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise UsageError(f"The estimator has neither `predict_proba` nor `decision_function`. {AS_SCORES}")
    for part in _parts(estimator):
        if any(name in vars(part) for name in _TRAINING_ROWS):
            raise UsageError(
                f"{type(part).__name__} keeps the cases that it was fitted on. They would be copied to "
                f"MLflow, and no purge could erase them. {AS_SCORES}"
            )


def step_names(estimator: Any) -> str:
    steps = [step for _, step in getattr(estimator, "steps", [])] or [estimator]
    return ", ".join(type(step).__name__ for step in steps)


def used_columns(estimator: Any) -> list[str]:
    """Return the columns that it was fitted on, less those that a leading ColumnTransformer drops."""
    first = getattr(estimator, "best_estimator_", estimator)
    while hasattr(first, "steps"):
        first = first.steps[0][1]
    names = [str(name) for name in estimator.feature_names_in_]
    if not hasattr(first, "transformers_"):
        return names
    used = {name for _, each, _ in first.transformers_ for name in getattr(each, "feature_names_in_", ())}
    return [name for name in names if name in used]


def known_categories(estimator: Any) -> dict[str, np.ndarray]:
    """Return the categories of each column that it encodes, with the types that they had in training."""
    found: dict[str, np.ndarray] = {}
    for part in _parts(estimator):
        # An imputer hands its columns on without their names, which only the pipeline then knows.
        steps = [step for _, step in getattr(part, "steps", []) if not hasattr(step, "statistics_")]
        categories = getattr(steps[0] if steps else part, "categories_", ())
        names = getattr(part, "feature_names_in_", ())
        if len(names) == len(categories):
            found |= dict(zip(map(str, names), categories, strict=True))
    return found


def _parts(node: Any) -> Iterator[Any]:
    """Yield an estimator and every estimator inside it."""
    if isinstance(node, list | tuple):
        for each in node:
            yield from _parts(each)
    elif type(node).__module__.startswith("sklearn.") and hasattr(node, "__dict__"):
        yield node
        yield from _parts(list(vars(node).values()))
