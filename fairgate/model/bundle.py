"""Store a model as one zip file without pickle, so that scoring uses exactly the bytes that were gated."""

import hashlib
import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairgate.config.base import is_unset
from fairgate.config.data import Data, Filter
from fairgate.core.errors import RecordError
from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats
from fairgate.intake.recipe import Recipe
from fairgate.model.booster import AmountModel, Booster, Trees, read_trees
from fairgate.model.calibration import Calibration
from fairgate.model.cutoffs import Cutoffs, Ids, Scores
from fairgate.model.encoding import Encoding
from fairgate.model.estimator import Estimator
from fairgate.model.kinds import Model, RuleList, ScoreColumn
from fairgate.model.submitted import Submitted

FORMAT = 3
"""Format 2 added amount models, and 3 submitted models. A bundle is written in the lowest that holds it."""
_MANIFEST = "manifest.json"


class MoneyRanking(Record):
    """The manifest's entry for one class's amount model."""

    typical_amount: float
    importances: dict[str, float]


class Manifest(Record):
    """Everything in a bundle but the model's own files."""

    format: int = 1
    classes: tuple[str, ...]
    capacities: dict[str, float]
    """For rules or a threshold, the shares that were flagged when the model was gated."""
    data: Data
    serves: Filter
    recipe: Recipe
    encoding: Encoding
    calibration: Calibration | None = None
    cutoffs: Cutoffs
    importances: dict[str, float]
    probe_scores: list[list[float]] = []
    """Scores of made-up cases, which show whether another machine or version scores alike."""
    by_money: Annotated[dict[str, MoneyRanking], Field(exclude_if=lambda classes: not classes)] = {}
    """The classes that are ranked by expected amount."""
    submitted: Annotated[Submitted | None, Field(exclude_if=is_unset)] = None

    @property
    def gives_probabilities(self) -> bool:
        """Whether the scores are probabilities. Only a model that Fairgate has calibrated gives them."""
        return self.calibration is not None


@dataclass(frozen=True, repr=False)
class Bundle:
    """A model of any kind, with all that it needs to turn a file's columns into flags."""

    manifest: Manifest
    model: Model

    @classmethod
    def of_trees(
        cls, manifest: Manifest, booster: Booster, amount_models: tuple[AmountModel, ...]
    ) -> "Bundle":
        assert manifest.calibration is not None
        unflagged = manifest.cutoffs.unflagged
        return cls(
            manifest, Trees(booster, amount_models, manifest.encoding, manifest.calibration, unflagged)
        )

    def scores(self, features: pd.DataFrame) -> Scores:
        return self.model.scores(features)

    def flags(self, scores: Scores, ids: Ids) -> NDArray[np.intp]:
        return self.manifest.cutoffs.flags(scores.ranking, ids)

    def effects(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        """Return how far each feature raised each case's score for its class in `labels`."""
        return self.model.effects(features, labels)[self.manifest.encoding.names]

    def probe(self) -> Floats:
        """Score made-up cases, for comparison with `Manifest.probe_scores`."""
        return self.model.probe()

    def to_bytes(self) -> bytes:
        lowest_format = 3 if self.manifest.submitted else 2 if self.manifest.by_money else 1
        written = {"format": lowest_format, "probe_scores": self.probe().tolist()}
        manifest = self.manifest.model_copy(update=written)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest.model_dump_json(indent=1))
            for name, content in self.model.files().items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, *, threads: int | None = None) -> "Bundle":
        """Open a stored bundle. Trees predict on this many `threads`, or else on every core."""
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
            if manifest.format > FORMAT:
                raise RecordError(f"This model has format {manifest.format}, from a newer Fairgate. Upgrade.")
            if manifest.submitted:
                return cls(manifest, _submitted_model(manifest, manifest.submitted, archive.read))
            typical_amounts = {
                manifest.classes.index(name): each.typical_amount for name, each in manifest.by_money.items()
            }
            return cls.of_trees(manifest, *read_trees(archive.read, typical_amounts, threads))


def _submitted_model(manifest: Manifest, submitted: Submitted, read: Callable[[str], bytes]) -> Model:
    if submitted.column:
        (sought,) = manifest.capacities
        return ScoreColumn(submitted.column, manifest.classes.index(sought), len(manifest.classes))
    if submitted.rules:
        return RuleList(submitted.rules, manifest.classes)
    return Estimator.read(read, manifest.probe_scores)


def model_fingerprint(content: bytes) -> str:
    """Return a hash of the model in a stored bundle, which ignores its cut-offs."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if submitted := Manifest.model_validate_json(archive.read(_MANIFEST)).submitted:
            return submitted.fingerprint
        names = sorted(name for name in archive.namelist() if name != _MANIFEST)
        return hashlib.sha256(b"".join(map(archive.read, names))).hexdigest()
