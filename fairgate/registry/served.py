"""The model that MLflow loads. Stored scripts import `FairgateModel` from here, so it must not move."""

import hashlib
from pathlib import Path
from typing import Any, no_type_check

import pandas as pd
from mlflow.pyfunc.model import PythonModel

from fairgate.core.errors import redact_errors
from fairgate.model.bundle import Bundle
from fairgate.model.scores import score_frame
from fairgate.registry.authority import Identity, find_authority
from fairgate.registry.guard import Guard


class FairgateModel(PythonModel):
    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        path = Path(context.artifacts["bundle"])
        content = path.read_bytes()
        identity = Identity.model_validate_json(Path(context.artifacts["identity"]).read_bytes())
        self.bundle = Bundle.from_bytes(content)
        self.guard = Guard(find_authority(identity, path), identity, hashlib.sha256(content).hexdigest())

    # MLflow would read type hints as a schema, and refuse blanks and categories.
    @no_type_check
    def predict(self, context: Any, model_input: Any, params: Any = None) -> pd.DataFrame:
        self.guard.check()
        # A refusal stays our own error: MLflow would quote the cases in the text of one of its own.
        with redact_errors():
            scores = score_frame(self.bundle, pd.DataFrame(model_input))
        # MLflow would write a blank as NaN, which is not JSON, and which Python reads as true.
        blanks = {
            name: column.astype(object).where(column.notna(), None)
            for name, column in scores.items()
            if column.hasnans
        }
        return scores.assign(**blanks)
