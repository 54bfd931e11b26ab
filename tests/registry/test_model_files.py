"""What the stored model accepts, returns and says of itself."""

import hashlib
from pathlib import Path

import mlflow
import pytest
from packaging.requirements import Requirement

from fairgate.core.errors import DataError
from fairgate.model.bundle import Bundle
from fairgate.model.scores import score_frame
from tests.markers import MARKER
from tests.registry.support import (
    FORMS,
    assert_same_scores,
    cases,
    load,
    plain_form,
    version_of,
    with_reading_settings,
)
from tests.workspaces import configure, sign, workspace_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def workspace(templates, tmp_path_factory):
    return with_reading_settings(templates["promoted"], tmp_path_factory.mktemp("reading") / "workspace")


@pytest.fixture(scope="module")
def model(workspace):
    return load(workspace)


@pytest.fixture(scope="module")
def folder(workspace):
    return Path(mlflow.artifacts.download_artifacts(version_of(workspace, 2).source))


@pytest.mark.parametrize("form", FORMS)
def test_it_scores_cases_in_any_form_that_fairgate_reads(workspace, model, form):
    bundle = Bundle.from_bytes(workspace.files.get(workspace.state().decision(2).model))
    assert_same_scores(model.predict(FORMS[form](cases())), score_frame(bundle, plain_form(form, cases())))


def test_a_refusal_quotes_no_value(model):
    with pytest.raises(DataError) as refusal:
        model.predict(cases(3).assign(state=MARKER).drop(columns="employers"))
    assert MARKER not in str(refusal.value)


def test_an_unreadable_value_is_a_problem_of_its_row_and_is_not_quoted(model):
    frame = cases(3).astype({"employers": object})
    frame.loc[1, "employers"] = MARKER
    scores = model.predict(frame)
    assert list(scores.index[scores.problem.notna()]) == [1]
    assert MARKER not in scores.to_csv()


def test_the_signature_names_what_it_returns(model):
    assert model.metadata.get_output_schema().input_names() == list(model.predict(cases(3)))


def test_the_required_columns_are_enough_and_each_is_needed(model):
    frame = cases(3)[list(model.metadata.metadata["required_columns"])]
    assert model.predict(frame).problem.isna().all()
    for name in frame:
        with pytest.raises(DataError):
            model.predict(frame.drop(columns=name))


def test_the_example_is_scored(model):
    assert model.predict(model.input_example).problem.isna().all()


def test_the_example_is_a_case_that_the_model_serves(stored):
    programme = configure(stored, serves={"state": sorted(set(cases().state))[1:]})
    programme.retrain()
    sign(programme, 1)
    model = load(workspace_of(programme))
    assert model.predict(model.input_example).problem.isna().all()


def test_the_requirements_say_how_to_get_fairgate_and_never_ask_pip_for_it(folder):
    lines = (folder / "requirements.txt").read_text().splitlines()
    names = {Requirement(line).name for line in lines if not line.startswith("#")}
    assert names == {"mlflow", "catboost", "pandas"}
    assert any("pip install ." in line for line in lines)
    assert "fairgate" not in (folder / "conda.yaml").read_text().lower()


def test_the_bundle_is_the_one_that_was_gated(workspace, folder):
    stored = hashlib.sha256((folder / "artifacts" / "bundle.zip").read_bytes()).hexdigest()
    assert stored == workspace.state().decision(2).model.sha256
