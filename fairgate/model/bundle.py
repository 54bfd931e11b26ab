"""A model as one file without pickle. The bytes that were gated are the bytes that score."""

import io
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.data import Data, Filter
from fairgate.core.errors import RecordError
from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats
from fairgate.intake.recipe import Recipe
from fairgate.model.booster import Booster
from fairgate.model.calibration import Calibration
from fairgate.model.cutoffs import Cutoffs, Ids
from fairgate.model.encoding import FIRST_LEVEL, Encoding

FORMAT = 1
_PROBES = 16


class Manifest(Record):
    """Everything in a bundle but the trees."""

    format: int = FORMAT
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
    """Probabilities of made-up cases, which show whether another machine or version scores alike."""


@dataclass(frozen=True, repr=False)
class Bundle:
    """A trained model, with all that it needs to turn features into flags."""

    manifest: Manifest
    booster: Booster

    def probabilities(self, features: pd.DataFrame) -> Floats:
        """Calibrated probabilities by case and class."""
        return self.manifest.calibration.probabilities(
            self.booster.logits(self.manifest.encoding.apply(features))
        )

    def flags(self, probabilities: Floats, ids: Ids) -> NDArray[np.intp]:
        return self.manifest.cutoffs.flags(probabilities, ids)

    def shap_values(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        """How far each feature moves each case towards its class in `labels`, against no error."""
        values = self.booster.contributions(self.manifest.encoding.apply(features))
        towards = values[np.arange(len(values)), labels] - values[:, self.manifest.cutoffs.unflagged]
        return pd.DataFrame(towards, columns=self.manifest.encoding.names)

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
        return self.manifest.calibration.probabilities(self.booster.logits(pd.DataFrame(columns)))

    def to_bytes(self) -> bytes:
        manifest = self.manifest.model_copy(update={"probe_scores": self.probe().tolist()})
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo("manifest.json"), manifest.model_dump_json(indent=1))
            archive.writestr(zipfile.ZipInfo("model.cbm"), self.booster.to_bytes())
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Bundle":
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = Manifest.model_validate_json(archive.read("manifest.json"))
            if manifest.format > FORMAT:
                raise RecordError(f"This model has format {manifest.format}, from a newer Fairgate. Upgrade.")
            return cls(manifest, Booster.from_bytes(archive.read("model.cbm")))
