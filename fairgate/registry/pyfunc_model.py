"""The script that MLflow stores as the model, so that nothing is pickled."""

from pathlib import Path
from typing import Any, no_type_check

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from fairgate.model.bundle import Bundle
from fairgate.model.scores import score_frame


class FairgateModel(PythonModel):
    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self.bundle = Bundle.from_bytes(Path(context.artifacts["bundle"]).read_bytes())

    # MLflow would read type hints as a schema, and refuse blanks and categories.
    @no_type_check
    def predict(self, context: Any, model_input: Any, params: Any = None) -> pd.DataFrame:
        # A refusal stays our own error: MLflow would quote the cases in the text of one of its own.
        scores = score_frame(self.bundle, pd.DataFrame(model_input))
        # MLflow would write a blank as NaN, which is not JSON, and which Python reads as true.
        blanks = {
            name: column.astype(object).where(column.notna(), None)
            for name, column in scores.items()
            if column.hasnans
        }
        return scores.assign(**blanks)


set_model(FairgateModel())
