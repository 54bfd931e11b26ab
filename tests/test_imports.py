import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("evaluation.outside", "prefect mlflow catboost great_expectations evidently sqlalchemy"),
        ("cli", "pydantic pandas"),
        ("api", "pandas numpy scipy prefect mlflow"),
    ],
)
def test_light_commands_import_no_heavy_library(module, unwanted):
    script = f"import sys, fairgate.{module}; print(*set({unwanted.split()}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
