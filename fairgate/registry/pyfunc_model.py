"""The script that MLflow stores as the model, so that nothing is pickled.

It needs Fairgate, which is not on PyPI. See requirements.txt beside the stored copy.
"""

from mlflow.models import set_model

from fairgate.registry.served import FairgateModel

set_model(FairgateModel())
