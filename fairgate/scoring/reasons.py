"""Explain in words why a case was flagged."""

import math
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.config.codes import column_key, unpadded_key
from fairgate.config.features import Features
from fairgate.config.service import Label
from fairgate.config.training import ScreenRule
from fairgate.config.workspace import About
from fairgate.core.records import Record
from fairgate.gate.wording import display_name
from fairgate.model.bundle import Bundle
from fairgate.model.kinds import first_rule_met
from fairgate.model.submitted import describe_rule, plain_number
from fairgate.scoring.flags import REASON_COLUMNS
from fairgate.scoring.reference import Reference, TypicalRange

NO_FEATURE = -1
_SHAP_ROWS = 10_000


class Wording(Record):
    """The labels, units and typical values with which a run describes its features.

    It is stored with the run, so that a later notice says what was true at the time.
    """

    about: About = About()
    labels: dict[str, Label] = {}
    usual: dict[str, TypicalRange] = {}
    dates: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: Config, features: Features, reference: Reference | None) -> "Wording":
        labels = {column_key(name): label for name, label in config.labels.items()}
        return cls(
            about=config.about,
            labels={name: labels[column_key(name)] for name in features.names if column_key(name) in labels},
            usual=reference.usual if reference else {},
            dates=features.dates,
        )

    def brief_reason(self, name: str, value: object) -> str:
        """Return a reason for `--out`, which ignores labels: "job contacts is 0"."""
        return f"{display_name(name)} is {self._bare_value(name, value)}"

    def reason(self, name: str, value: object) -> str:
        """Return a reason for people: "base-period wage of $36,147 is higher than in 9 of 10 cases"."""
        label, shown = self.label(name), self.value(name, value)
        if comparison := self._comparison(name, value):
            return f"{label} of {shown} is {comparison}"
        typical = self.against_usual(name, value)
        return f"{label} is {shown} ({typical})" if typical else f"{label} is {shown}"

    def rule(self, rule: ScreenRule) -> str:
        """Put a rule's conditions into words, with its limits in full."""
        return describe_rule(rule, self.label, self.exact)

    def exact(self, name: str, value: object) -> str:
        """Format a value as `value` does, but without rounding."""
        shown = self.value(name, value)
        if isinstance(value, float) and name not in self.dates:
            return shown.replace(self._bare_value(name, abs(value)), plain_number(abs(value)), 1)
        return shown

    def label(self, name: str) -> str:
        return self.labels.get(name, Label()).label or display_name(name)

    def value(self, name: str, value: object) -> str:
        """Format a value with its unit, or return the meaning of its code."""
        bare, label = self._bare_value(name, value), self.labels.get(name)
        if label is None or _is_blank(value) or name in self.dates:
            return bare
        for code, meaning in label.codes.items():
            if unpadded_key(code) == unpadded_key(str(value)):
                return meaning
        if not (label.unit and isinstance(value, float)):
            return bare
        if len(label.unit) == 1 and unicodedata.category(label.unit) == "Sc":
            return f"-{label.unit}{bare[1:]}" if value < 0 else f"{label.unit}{bare}"
        return f"{bare}%" if label.unit == "%" else f"{bare} {label.unit}"

    def against_usual(self, name: str, value: object) -> str | None:
        """Compare a number with the reference's. Return None for a code, a blank or an unknown range."""
        if name not in self.usual or _is_blank(value):
            return None
        median = self.value(name, self.usual[name].median)
        return self._comparison(name, value) or f"about {median} is typical"

    def _comparison(self, name: str, value: object) -> str | None:
        usual = self.usual.get(name)
        if usual is None or not isinstance(value, float):
            return None
        # A date is counted in days before the period, so a higher number is an earlier date.
        higher, lower = ("earlier", "later") if name in self.dates else ("higher", "lower")
        if tenths := [n for n, ceiling in usual.ceilings.items() if value > ceiling]:
            return f"{higher} than in {max(tenths)} of 10 cases"
        if tenths := [n for n, floor in usual.floors.items() if value < floor]:
            return f"{lower} than in {max(tenths)} of 10 cases"
        return None

    def _bare_value(self, name: str, value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        if math.isnan(value):
            return "blank"
        if name in self.dates:
            return f"{abs(value):,.0f} days {'before' if value >= 0 else 'after'} the period"
        return f"{value:,.0f}" if value.is_integer() or abs(value) >= 1000 else f"{value:.4g}"


def _is_blank(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


class Reasons:
    """The reasons for some flags: the rule that was met, the outside score, or the leading features."""

    def __init__(self, bundle: Bundle, features: pd.DataFrame, flags: pd.Series, wording: Wording) -> None:
        features = features[bundle.manifest.encoding.names]
        self._submitted, self._features, self._wording = bundle.manifest.submitted, features, wording
        labels = pd.Index(bundle.manifest.classes).get_indexer(pd.Index(flags))
        self._leading = _leading_features(bundle, features, labels)

    def columns(self, *, brief: bool) -> pd.DataFrame:
        """Return REASON_COLUMNS. Brief reasons ignore the config's labels, as `--out` does."""
        submitted, features, wording = self._submitted, self._features, self._wording
        if submitted and submitted.rules:
            own = Wording(dates=wording.dates) if brief else wording
            texts = [f"meets rule {at + 1}: {own.rule(rule)}" for at, rule in enumerate(submitted.rules)]
            met = np.array(texts, object).take(first_rule_met(submitted.rules, features))
            return pd.DataFrame({REASON_COLUMNS[0]: met}, features.index, list(REASON_COLUMNS)).astype("str")
        if submitted and submitted.column:
            return _reason_columns(features, self._leading, _outside_score_reason)
        return _reason_columns(features, self._leading, wording.brief_reason if brief else wording.reason)


def _outside_score_reason(_name: str, value: object) -> str:
    assert isinstance(value, float)
    return f"an outside score of {plain_number(value)} picked it; the agency cannot see inside that score"


def _leading_features(bundle: Bundle, features: pd.DataFrame, labels: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the positions of the features that most raised each score, padded with NO_FEATURE."""
    leading = np.full((len(features), len(REASON_COLUMNS)), NO_FEATURE)
    for start in range(0, len(features), _SHAP_ROWS):
        part = slice(start, start + _SHAP_ROWS)
        effects = bundle.effects(features.iloc[part], labels[part]).to_numpy()
        order = np.argsort(-effects, axis=1, kind="stable")[:, : len(REASON_COLUMNS)]
        raised = np.take_along_axis(effects, order, axis=1) > 0
        leading[part, : order.shape[1]] = np.where(raised, order, NO_FEATURE)
    return leading


def _reason_columns(
    features: pd.DataFrame, leading: NDArray[np.intp], in_words: Callable[[str, object], str]
) -> pd.DataFrame:
    """Put each case's leading features into words. `features` has its columns in the model's order."""
    texts = np.full(leading.shape, None, dtype=object)
    for position in np.unique(leading[leading != NO_FEATURE]):
        name = str(features.columns[position])
        rows, ranks = np.nonzero(leading == position)
        places, distinct = pd.factorize(features[name].iloc[rows], use_na_sentinel=False)
        texts[rows, ranks] = np.array([in_words(name, value) for value in distinct], object)[places]
    return pd.DataFrame(texts, index=features.index, columns=REASON_COLUMNS, dtype="str")
