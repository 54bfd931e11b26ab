"""The files of a version's MLflow model: the bundle, a signature, an example and requirements."""

import tempfile
from dataclasses import dataclass
from importlib.metadata import version as installed
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from fairgate.gate.decision import Decision
from fairgate.intake.columns import Kind, case_request
from fairgate.model.bundle import Manifest
from fairgate.model.ranking import Scores
from fairgate.model.scores import score_columns
from fairgate.model.submitted import RULE_NUMBER
from fairgate.registry.authority import Identity

_HOW_TO_GET_FAIRGATE = """
# This model also needs Fairgate {version} or later. It is not on PyPI, so never install it by name.
# Run `pip install .` in a checkout of Fairgate, then serve with `--env-manager local`.
"""


@dataclass(frozen=True)
class InputColumn:
    name: str
    kind: Kind
    required: bool


def input_columns(manifest: Manifest) -> list[InputColumn]:
    """The columns that the model reads from a frame of cases."""
    data = manifest.data
    request = case_request(data, manifest.serves, manifest.recipe.features, lenient=data.id)
    may_be_absent = {*request.optional, *data.constants}
    return [
        InputColumn(name, "date" if name == data.period else request.kinds[name], name not in may_be_absent)
        for name in request.names
    ]


def save_model(
    folder: Path, bundle: bytes, manifest: Manifest, decision: Decision, identity: Identity
) -> None:
    columns = input_columns(manifest)
    libraries = decision.provenance.libraries
    required = ["catboost", "pandas"]
    if manifest.submitted and manifest.submitted.estimator:
        required += ["scikit-learn", "skops"]
    with tempfile.TemporaryDirectory() as staging:
        bundle_file = Path(staging, "bundle.zip")
        bundle_file.write_bytes(bundle)
        identity_file = Path(staging, "identity.json")
        identity_file.write_text(identity.model_dump_json(), encoding="utf-8")
        mlflow.pyfunc.save_model(
            folder,
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={"bundle": str(bundle_file), "identity": str(identity_file)},
            signature=_signature(manifest),
            input_example=_example(manifest, decision.test_year + 1),
            metadata={
                "required_columns": {each.name: each.kind for each in columns if each.required},
                "optional_columns": {each.name: each.kind for each in columns if not each.required},
            },
            # Naming Fairgate here would have pip install a stranger's package.
            pip_requirements=[f"{each}=={libraries[each]}" for each in required],
        )
    # MLflow drops comments from the requirements that it is given.
    with (folder / "requirements.txt").open("a", encoding="utf-8") as requirements:
        requirements.write(_HOW_TO_GET_FAIRGATE.format(version=installed("fairgate")))


def _signature(manifest: Manifest) -> ModelSignature:
    """The outputs alone.

    Given inputs, MLflow drops each column that is not spelled exactly as listed, before the model sees it.
    `STATE` for `state` would then be refused, and an optional column would be scored as blank.
    """
    no_cases = Scores.without_probabilities(np.empty((0, len(manifest.classes))))
    scores = [
        ColSpec("long" if name == RULE_NUMBER else "double", name, required=False)
        for name in score_columns(manifest, no_cases)
    ]
    flag = ColSpec("string", "flag", required=False)
    problem = ColSpec("string", "problem", required=False)
    return ModelSignature(outputs=Schema([flag, *scores, problem]))


def _example(manifest: Manifest, year: int) -> pd.DataFrame:
    """One made-up case that the model serves. No claimant's values are in it."""
    made_up: dict[Kind, object] = {
        "id": "example-1",
        "code": "example",
        "number": 1.0,
        "date": f"{year}-01-15",
    }
    case = {each.name: made_up[each.kind] for each in input_columns(manifest)}
    if manifest.submitted:  # An estimator may refuse a code that it does not know.
        case |= {name: codes[0] for name, codes in manifest.encoding.levels.items() if codes and name in case}
    case |= {name: codes[0] for name, codes in manifest.serves.items() if codes}
    return pd.DataFrame([case])
