"""Run a submitted scikit-learn classifier behind the `Model` interface."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from fairgate.config.codes import CodeLookup
from fairgate.core.errors import DataError, UsageError
from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats
from fairgate.intake.codes import as_codes
from fairgate.intake.recipe import as_numbers
from fairgate.model import skops_file
from fairgate.model.cutoffs import NEVER, Scores
from fairgate.model.encoding import Encoding

TRUE_AND_FALSE = np.array([False, True])
_PROBES = 32
_DECIMALS = 10
"""Scores are rounded, so that a tie breaks the same way whether a case is scored alone or in a file."""
_PROBE_TOLERANCE = 1e-9
_MODEL_FILE, _SETUP_FILE = "model.skops", "estimator.json"


class EstimatorSetup(Record):
    """How an estimator's inputs and outputs line up with a programme's columns and classes."""

    inputs: dict[str, str]
    """The feature for each column that it uses."""
    labels: tuple[int, ...]
    """For each of its `classes_`, a position among the programme's."""
    class_count: int
    common_values: dict[str, list[float] | list[str]]
    """By feature, its typical value and then other common ones. No value identifies a claimant."""


def common_values(features: pd.DataFrame, encoding: Encoding) -> dict[str, list[float] | list[str]]:
    """Return each number's median and deciles to two digits, and each category's levels by frequency."""
    values: dict[str, list[float] | list[str]] = {}
    for name in encoding.numbers:
        quantiles = features[name].quantile([0.5, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9]).dropna()
        values[name] = [float(f"{each:.2g}") for each in quantiles]
    for name, levels in encoding.levels.items():
        values[name] = [str(code) for code in features[name].value_counts().index if code in levels]
    return values


@dataclass(frozen=True, repr=False)
class Estimator:
    """A submitted classifier. Its scores may be uncalibrated, so they are never shown as probabilities."""

    content: bytes
    setup: EstimatorSetup
    recorded_probe: Sequence[Sequence[float]] = ()
    """What `probe` gave when it was gated."""

    @classmethod
    def read(cls, read: Callable[[str], bytes], recorded_probe: Sequence[Sequence[float]]) -> "Estimator":
        return cls(read(_MODEL_FILE), EstimatorSetup.model_validate_json(read(_SETUP_FILE)), recorded_probe)

    def scores(self, features: pd.DataFrame) -> Scores:
        self._require_same_probe()
        return Scores.without_probabilities(self._ranking(features))

    def effects(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        """Return how far the score would fall if one feature had its typical value, for each feature."""
        self._require_same_probe()

        def own_scores(cases: pd.DataFrame) -> Floats:
            scores = self._ranking(cases)[np.arange(len(cases)), labels]
            # Near 0 and 1 a probability hardly moves, however much a feature counts.
            return logit(scores.clip(1e-10, 1 - 1e-10)) if self._has_predict_proba else scores

        actual = own_scores(features)
        return pd.DataFrame(
            {
                name: actual - own_scores(features.assign(**{name: values[0] if values else np.nan}))
                for name, values in self.setup.common_values.items()
            }
        )

    def probe(self) -> Floats:
        cases = {}
        for at, (name, values) in enumerate(self.setup.common_values.items()):
            # Each feature steps through its values at its own pace, so that the combinations differ.
            picks = np.arange(_PROBES) * (2 * at + 1) // 2
            cases[name] = np.array(values or [np.nan]).take(picks, mode="wrap")
        return self._outputs(pd.DataFrame(cases)).round(_DECIMALS)

    def files(self) -> dict[str, bytes]:
        return {_MODEL_FILE: self.content, _SETUP_FILE: self.setup.model_dump_json(indent=1).encode()}

    def parameters(self) -> dict[str, object]:
        return {"inputs": len(self.setup.inputs)}

    @cached_property
    def _estimator(self) -> Any:
        return skops_file.load_estimator(self.content)

    @cached_property
    def _categories(self) -> Mapping[str, np.ndarray]:
        return skops_file.known_categories(self._estimator)

    @property
    def _has_predict_proba(self) -> bool:
        return hasattr(self._estimator, "predict_proba")

    @cached_property
    def _has_same_probe(self) -> bool:
        try:
            return bool(np.allclose(self.probe(), self.recorded_probe, rtol=0, atol=_PROBE_TOLERANCE))
        except Exception:
            return False  # Another library version can fail to load or run it in any number of ways.

    def _require_same_probe(self) -> None:
        # Checked on use and not on loading, so that such a model can still be looked at and replaced.
        if len(self.recorded_probe) and not self._has_same_probe:
            raise UsageError(
                "The submitted estimator no longer gives its recorded scores on its probe cases, so it may "
                "not flag anyone. Install the versions of scikit-learn and skops that its report names, or "
                "submit it again."
            )

    def _ranking(self, features: pd.DataFrame) -> Floats:
        ranking = np.full((len(features), self.setup.class_count), NEVER)
        if len(features):
            outputs, labels = self._outputs(features), np.array(self.setup.labels)
            # Several of its classes may be one of the programme's.
            combine = np.sum if self._has_predict_proba else np.max
            for label in np.unique(labels):
                ranking[:, label] = combine(outputs[:, labels == label], axis=1).round(_DECIMALS)
        return ranking

    def _outputs(self, features: pd.DataFrame) -> Floats:
        """Return the estimator's raw scores, with a column for each of its own `classes_`."""
        estimator = self._estimator
        inputs = {name: self._as_fitted(name, features[own]) for name, own in self.setup.inputs.items()}
        # Columns that it drops must be there too, as it may pick the others by position.
        frame = pd.DataFrame(inputs).reindex(columns=estimator.feature_names_in_)
        predict = estimator.predict_proba if self._has_predict_proba else estimator.decision_function
        try:
            outputs = np.asarray(predict(frame), dtype=float)
        except (TypeError, ValueError):
            raise DataError(self._describe_failure(frame)) from None
        return np.column_stack([-outputs, outputs]) if outputs.ndim == 1 else outputs

    def _as_fitted(self, name: str, column: pd.Series) -> pd.Series:
        """Give a column the type that it had in training. To an encoder, the code "3" is not the number 3."""
        categories = self._categories.get(name)
        if categories is None and column.dtype.kind == "f":
            return pd.Series(column.to_numpy())
        if categories is None:
            categories = TRUE_AND_FALSE  # Nothing else is read as codes without an encoder.
        lookup = CodeLookup({str(each): each for each in categories.tolist() if not pd.isna(each)})
        codes = as_codes(column).cat
        values = [code if (known := lookup.get(code)) is None else known for code in codes.categories]
        blank = None if any(each is None for each in categories) else np.nan
        if categories.dtype.kind in "biuf":
            texts = pd.Series(
                [str(int(each) if isinstance(each, bool) else each) for each in values], name=name
            )
            return pd.Series(np.append(as_numbers(texts.astype("str")), np.nan).take(codes.codes.to_numpy()))
        return pd.Series(np.array([*values, blank], dtype=object).take(codes.codes.to_numpy()), dtype=object)

    def _describe_failure(self, frame: pd.DataFrame) -> str:
        """Name the likely columns. scikit-learn's own message could quote a claimant's value."""
        causes = []
        for name in self.setup.inputs:
            if blanks := frame[name].isna().sum():
                causes.append(f"'{name}' is blank in {blanks:,} of them")
            if name in self._categories and not frame[name].dropna().isin(self._categories[name]).all():
                causes.append(f"'{name}' has a code that it was not fitted on")
        return (
            f"The submitted estimator cannot score these cases{': ' if causes else ''}{'; '.join(causes)}. "
            "Correct the file, or submit an estimator that accepts such values."
        )
