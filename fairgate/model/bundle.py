"""A model as one file without pickle. The bytes that were gated are the bytes that score."""

import hashlib
import io
import zipfile
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairgate.config.data import Data, Filter
from fairgate.core.errors import RecordError
from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats
from fairgate.intake.recipe import Recipe
from fairgate.model.amounts import AmountModel
from fairgate.model.booster import Booster, load_trees, save_trees
from fairgate.model.calibration import Calibration
from fairgate.model.cutoffs import Cutoffs, Ids
from fairgate.model.encoding import FIRST_LEVEL, Encoding
from fairgate.model.ranking import Scores, feature_effects

FORMAT = 2
"""It adds amount models. A bundle without any is still written in format 1, byte for byte."""
_PROBES = 16


class MoneyRanking(Record):
    """What a bundle says of one class's amount model."""

    typical_amount: float
    importances: dict[str, float]


class Manifest(Record):
    """Everything in a bundle but the trees."""

    format: int = 1
    classes: tuple[str, ...]
    capacities: dict[str, float]
    data: Data
    serves: Filter
    recipe: Recipe
    encoding: Encoding
    calibration: Calibration
    cutoffs: Cutoffs
    importances: dict[str, float]
    probe_scores: list[list[float]] = []
    """Scores of made-up cases, which show whether another machine or version scores alike."""
    by_money: Annotated[dict[str, MoneyRanking], Field(exclude_if=lambda classes: not classes)] = {}
    """The classes that are ranked by expected amount."""


@dataclass(frozen=True, repr=False)
class Bundle:
    """A trained model, with all that it needs to turn features into flags."""

    manifest: Manifest
    booster: Booster
    amount_models: tuple[AmountModel, ...] = ()

    def scores(self, features: pd.DataFrame) -> Scores:
        """Calibrated probabilities, and what each class is ranked by."""
        encoded = self.manifest.encoding.apply(features)
        probabilities = self.manifest.calibration.probabilities(self.booster.logits(encoded))
        return Scores.of(probabilities, self.amount_models, encoded)

    def flags(self, scores: Scores, ids: Ids) -> NDArray[np.intp]:
        return self.manifest.cutoffs.flags(scores.ranking, ids)

    def shap_values(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        """How far each feature moves each case's score for its class in `labels`, as a logarithm."""
        manifest = self.manifest
        effects = feature_effects(
            self.booster,
            manifest.calibration,
            self.amount_models,
            manifest.encoding.apply(features),
            labels=labels,
            unflagged=manifest.cutoffs.unflagged,
        )
        return pd.DataFrame(effects, columns=manifest.encoding.names)

    def probe(self) -> Floats:
        """Score made-up cases that vary every feature, for comparison with `Manifest.probe_scores`."""
        encoding = self.manifest.encoding
        borders = self.booster.model.get_borders()
        columns: dict[str, object] = {}
        for at, name in enumerate(encoding.names):
            # Each feature steps through its values at its own pace, so that the combinations differ.
            picks = np.arange(_PROBES) * (2 * at + 1)
            if name in encoding.levels:
                columns[name] = pd.Categorical(picks % (len(encoding.levels[name]) + FIRST_LEVEL))
            else:
                columns[name] = np.array([*borders.get(at, []), np.nan], np.float32).take(picks, mode="wrap")
        encoded = pd.DataFrame(columns)
        probabilities = self.manifest.calibration.probabilities(self.booster.logits(encoded))
        sizes = [model.amounts(encoded) / model.typical for model in self.amount_models]
        return np.column_stack([probabilities, *sizes])

    def tree_files(self) -> dict[str, bytes]:
        """Every model's trees, by file name. Bundles with the same ones differ at most in their cut-offs."""
        amounts = {_amount_file(model.label): save_trees(model.trees) for model in self.amount_models}
        return {"model.cbm": self.booster.to_bytes()} | amounts

    def to_bytes(self) -> bytes:
        written = {"format": FORMAT if self.amount_models else 1, "probe_scores": self.probe().tolist()}
        manifest = self.manifest.model_copy(update=written)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo("manifest.json"), manifest.model_dump_json(indent=1))
            for name, content in self.tree_files().items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Bundle":
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = Manifest.model_validate_json(archive.read("manifest.json"))
            if manifest.format > FORMAT:
                raise RecordError(f"This model has format {manifest.format}, from a newer Fairgate. Upgrade.")
            amount_models = []
            for name, ranking in manifest.by_money.items():
                label = manifest.classes.index(name)
                trees = load_trees(archive.read(_amount_file(label)))
                amount_models.append(AmountModel(label, ranking.typical_amount, trees))
            return cls(manifest, Booster.from_bytes(archive.read("model.cbm")), tuple(amount_models))


def trees_hash(content: bytes) -> str:
    """Hash the trees of a stored bundle, without loading them."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".cbm"))
        return hashlib.sha256(b"".join(map(archive.read, names))).hexdigest()


def _amount_file(label: int) -> str:
    return f"amount-{label}.cbm"
