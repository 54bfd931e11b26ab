"""Assign each case to one group of a protected attribute."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairgate.config.codes import CodeLookup, clean_code, code_key, owners_of_codes, unpadded_key
from fairgate.config.groups import UNKNOWN, Attribute, Grouping
from fairgate.core.errors import ConfigError

MAX_GROUPS = 60
RARE = "rare values"


def assign_groups(codes: pd.Series, attribute: Attribute, *, years: ArrayLike | None = None) -> pd.Series:
    """Return each case's group, as a categorical series.

    A blank gives `unknown`, unless a group lists "". A code that the attribute does not cover gives NaN,
    which the caller must report. Without `years`, the latest grouping applies.
    """
    positions, distinct = pd.factorize(codes)
    # factorize codes a blank as -1, which indexes the last text.
    texts = [*(clean_code(str(code)) for code in distinct), ""]
    if attribute.bands:
        labels = _spread(_by_band(texts, attribute), positions)
    elif attribute.values:
        labels = _spread(_by_grouping(texts, attribute.values), positions)
        for start, grouping in sorted(attribute.values_from.items()):
            applies = True if years is None else np.asarray(years) >= start
            labels = np.where(applies, _spread(_by_grouping(texts, grouping), positions), labels)
    else:
        counts = np.bincount(positions[positions >= 0], minlength=len(texts))
        labels = _spread(_by_spelling(texts, counts, attribute.reference), positions)
    present = {label for label in pd.unique(labels) if label is not None}
    known = attribute.labels or sorted(present - {UNKNOWN})
    order = [label for label in [*known, UNKNOWN] if label in present]
    return pd.Series(pd.Categorical(labels, categories=order), index=codes.index)


def pool_rare_labels(groups: pd.Series, attribute: Attribute, *, fewer_than: int = 3) -> pd.Series:
    """Pool the very rare labels that the config does not name, since they could identify a person."""
    if attribute.labels:
        return groups
    counts = groups.value_counts()
    rare = [
        label for label in counts.index[counts < fewer_than] if label not in (UNKNOWN, attribute.reference)
    ]
    if not rare:
        return groups
    return groups.astype(object).mask(groups.isin(rare), RARE).astype("category")


def match_spellings(groups: pd.Series, labels: Iterable[str]) -> pd.Series:
    """Rename groups to the spellings that they have in `labels`, which came from another file."""
    spelling = CodeLookup({str(label): label for label in labels})
    categorical = groups.astype("category")
    renamed = categorical.cat.categories.map(lambda label: spelling.get(str(label)) or label)
    spelled = pd.Categorical(renamed, renamed.unique()).take(categorical.cat.codes.to_numpy())
    return pd.Series(spelled, index=groups.index)


def check_group_count(name: str, groups: pd.Series) -> None:
    """Raise if an attribute has more groups than can be tested."""
    if groups.nunique() > MAX_GROUPS:
        raise ConfigError(
            f"groups.{name} has {groups.nunique():,} groups, and the limit is {MAX_GROUPS}. "
            "Gather its codes with `values`, or its numbers with `bands`."
        )


def _spread(labels: list[str | None], positions: np.ndarray) -> np.ndarray:
    return np.array(labels, dtype=object).take(positions)


def _by_band(texts: list[str], attribute: Attribute) -> list[str | None]:
    numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").to_numpy(float)
    bands = np.searchsorted(attribute.bands or (), numbers, side="right")
    names = attribute.labels
    labels: list[str | None] = []
    for text, number, band in zip(texts, numbers, bands, strict=True):
        if np.isfinite(number):
            labels.append(names[band])
        else:
            labels.append(None if text else UNKNOWN)
    return labels


def _by_grouping(texts: list[str], grouping: Grouping) -> list[str | None]:
    owners = {"": UNKNOWN}
    for key, name in owners_of_codes(grouping).items():
        owners[key] = UNKNOWN if code_key(name) == UNKNOWN else name
    return list(map(CodeLookup(owners).get, texts))


def _by_spelling(texts: list[str], counts: np.ndarray, reference: str | None) -> list[str | None]:
    """Merge codes that differ only in case or leading zeros, under the config's or the commonest spelling."""
    spelling = {"": UNKNOWN, UNKNOWN: UNKNOWN}
    if reference:
        spelling[unpadded_key(reference)] = reference
    for _, text in sorted(zip(-counts, texts, strict=True)):
        spelling.setdefault(unpadded_key(text), text)
    return [spelling[unpadded_key(text)] for text in texts]
