"""Act on a workspace without MLflow following, and look at MLflow as its users do."""

import json
import shutil
from datetime import UTC, datetime, time

import mlflow
import numpy as np
import pandas as pd

from fairgate.ops.simulate import simulate_audits
from fairgate.promotion import service
from fairgate.registry.client import tracking_uri
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace
from tests.workspaces import add_years, configure, sign, small_config, workspace_of

ME = Actor.system_user()
NAME = small_config()["name"]
CHAMPION = f"models:/{NAME}@champion"


def copy_of(workspace, root):
    return Workspace(shutil.copytree(workspace.root, root))


def reconfigured(workspace, **changes):
    return workspace_of(configure(workspace.root, **changes))


def forget_mlflow(workspace):
    shutil.rmtree(workspace.store / "mlflow")
    (workspace.store / "mlflow.db").unlink()


def with_reading_settings(promoted, root):
    """A copy of that programme, in which a version 2 that has the settings of `READING` is in service."""
    programme = configure(copy_of(promoted, root).root, data=READING)
    add_years(programme, 2023).retrain()
    if workspace_of(programme).state().champion != 2:
        sign(programme, 2)
    return workspace_of(programme)


def suspend(workspace, reason="A complaint."):
    service.suspend(workspace, reason=reason, actor=ME)


def resume(workspace):
    service.resume(workspace, service.suspensions_in_force(workspace), reason="Settled.", actor=ME)


def rollback(workspace):
    service.rollback(workspace, None, reason="The last one was better.", actor=ME)


def client_of(workspace):
    return mlflow.MlflowClient(tracking_uri(workspace), tracking_uri(workspace))


def version_of(workspace, number, name=NAME):
    return client_of(workspace).get_model_version(name, str(number))


def run_of(workspace, number):
    return client_of(workspace).get_run(version_of(workspace, number).run_id)


def alias_of(workspace, name=NAME):
    number = client_of(workspace).get_registered_model(name).aliases.get("champion")
    return None if number is None else int(number)


def load(workspace, uri=CHAMPION):
    return load_from(tracking_uri(workspace), uri)


def load_from(tracking, uri):
    mlflow.set_tracking_uri(tracking)
    try:
        return mlflow.pyfunc.load_model(uri)
    finally:
        mlflow.set_tracking_uri(None)


def noon(day):
    return datetime.combine(day, time(12), UTC)


def cases(count=300):
    return simulate_audits(2025, count).drop(columns="finding")


def as_records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


def _with_blanks(frame):
    blank = frame.index % 5 == 0
    return frame.assign(employers=frame.employers.mask(blank), occupation=frame.occupation.mask(blank))


def _as_text(frame):
    return frame.astype(str).where(frame.notna())


_SEPARATIONS = {name: code for code, name in enumerate(sorted(set(cases().separation)), start=1)}
READING = {
    "aliases": {"weekly_benefit": ["WBA"]},
    "codes": {"separation": {code: name for name, code in _SEPARATIONS.items()}},
}
# Ways to send cases to a model with those settings. Each must score as its `plain_form` does.
FORMS = {
    "blanks": lambda frame: _with_blanks(frame).astype({"employers": "Int64"}),
    "categories": lambda frame: frame.astype({"state": "category", "occupation": "category"}),
    "integers for doubles": lambda frame: frame.astype({"weekly_benefit": "int64"}),
    "doubles for integers": lambda frame: frame.astype({"employers": "float64"}),
    "an extra column": lambda frame: frame.assign(note="seen"),
    "an alias": lambda frame: frame.rename(columns={"weekly_benefit": "WBA"}),
    "names in capitals": lambda frame: frame.rename(columns=str.upper),
    "names in words": lambda frame: frame.rename(columns=lambda name: name.replace("_", " ").capitalize()),
    "codes in capitals": lambda frame: frame.assign(separation=frame.separation.str.upper()),
    "codes as numbers": lambda frame: frame.assign(separation=frame.separation.map(_SEPARATIONS)),
    "codes as digits": lambda frame: frame.assign(separation=frame.separation.map(_SEPARATIONS).astype(str)),
    "everything as text": _as_text,
    "no ids": lambda frame: frame.drop(columns="case_id"),
    "dates as text": lambda frame: frame.assign(claim_date=frame.claim_date + "T00:00:00"),
    "dates as dates": lambda frame: frame.assign(claim_date=pd.to_datetime(frame.claim_date)),
}


def plain_form(form, frame):
    return _with_blanks(frame) if form == "blanks" else frame


def assert_same_scores(found, expected):
    np.testing.assert_allclose(found.p_overpayment.astype(float), expected.p_overpayment, atol=1e-9)
    assert found.problem.isna().all()
