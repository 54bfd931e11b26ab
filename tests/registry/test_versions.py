"""What a version's run holds."""

import json

import pytest

from fairgate.gate.decision import Decision
from fairgate.gate.results import Check
from fairgate.model.bundle import Bundle
from fairgate.ops.simulate import simulate_audits
from fairgate.registry.figures import describe_version, worst_checks
from tests.markers import MARKER, files_holding
from tests.registry.support import copy_of, run_of, version_of
from tests.workspaces import HOSTILE, add, sign, workspace_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def workspace(templates, tmp_path_factory):
    return copy_of(templates["promoted"], tmp_path_factory.mktemp("versions") / "workspace")


@pytest.fixture(scope="module")
def run(workspace):
    return run_of(workspace, 1)


@pytest.fixture(scope="module")
def decision(workspace):
    return workspace.files.get_record(workspace.state().decision(1).facts, Decision)


@pytest.fixture(scope="module")
def manifest(workspace):
    return Bundle.from_bytes(workspace.files.get(workspace.state().decision(1).model)).manifest


def test_the_run_is_finished(run):
    assert run.info.status == "FINISHED"


def test_it_has_the_learners_parameters(run, workspace):
    assert int(run.data.params["catboost.depth"]) == workspace.config.training.depth
    assert float(run.data.params["catboost.learning_rate"]) == pytest.approx(0.3)


def test_it_has_each_block_tests_ratio_and_limits(run, decision):
    blocks = [each for each in decision.checks if each.between_groups and each.role == "block"]
    whole = [each for each in blocks if each.must_pass]
    assert len(whole) == 2
    for check in whole:
        key = f"worst_ratio/{check.test}.{check.class_}.sex"
        assert run.data.metrics[key] == check.value
        assert run.data.metrics[f"{key}.ci_low"] == check.low
        assert run.data.metrics[f"{key}.limit_low"] == 0.5
        assert run.data.metrics[f"{key}.limit_high"] == 2


def test_it_has_the_baselines_figures(run, decision):
    assert run.data.metrics["baseline/recall.overpayment"] == decision.baseline.classes["overpayment"].recall


def test_it_names_each_audit_file_with_its_hash(run, decision):
    datasets = [each.dataset for each in run.inputs.dataset_inputs]
    hashes = {each.name: json.loads(each.source)["tags"]["sha256"] for each in datasets}
    files = {batch.file: batch.sha256 for batch in decision.provenance.batches}
    assert hashes == files | {"audits 2020 to 2022": decision.provenance.data_hash}


def test_the_version_and_its_run_have_a_description(workspace, run, decision, manifest):
    description = describe_version(decision, manifest, workspace.state().decision(1).flow_run_url)
    assert version_of(workspace, 1).description == description
    assert run.data.tags["mlflow.note.content"] == description


def test_the_run_names_the_prefect_run_that_made_it(workspace, run):
    assert run.data.tags["prefect.flow_run"] == workspace.state().decision(1).flow_run


def test_the_description_links_to_the_prefect_run(decision, manifest):
    url = "http://127.0.0.1:4200/runs/flow-run/1234"
    assert f"]({url})" in describe_version(decision, manifest, url)


def test_users_words_stay_text_in_the_description(decision, manifest):
    about = decision.about.model_copy(update={"purpose": f"{HOSTILE} ![x](picture.png)"})
    description = describe_version(decision.model_copy(update={"about": about}), manifest, None)
    assert not set("<>[]") & set(description)


def test_a_long_description_fits(decision, manifest):
    about = decision.about.model_copy(update={"purpose": "word " * 2000})
    assert len(describe_version(decision.model_copy(update={"about": about}), manifest, None)) <= 5000


def ratio(group, value, status="pass", **changes):
    fixed = {"test": "recall", "class": "overpayment", "attribute": "race", "role": "block"}
    limits = {"limit_low": 0.8, "limit_high": 1.25}
    return Check(group=group, value=value, status=status, **(fixed | limits | changes))


@pytest.mark.parametrize(
    "checks",
    [
        pytest.param([ratio("other", 1.2), ratio("worst", 0.82)], id="by factor, on either side"),
        pytest.param([ratio("other", 0.5), ratio("worst", 0)], id="zero"),
        pytest.param([ratio("other", 3, "inconclusive"), ratio("worst", 1.5, "fail")], id="a failure"),
        pytest.param([ratio("other", 3, "fail"), ratio("worst", None, "fail")], id="an endless ratio"),
        pytest.param([ratio("other", None, "undefined"), ratio("worst", 1)], id="not an undefined one"),
        pytest.param([ratio("other", 9, must_pass=False), ratio("worst", 1.1)], id="not a small group"),
        pytest.param([ratio("other", 1.1), ratio("worst", 9, "fail", must_pass=False)], id="unless it fails"),
        pytest.param([ratio("other", 9, role="refer"), ratio("worst", 1.1)], id="only block tests"),
    ],
)
def test_the_worst_group_is_chosen(decision, checks):
    [chosen] = worst_checks(decision.model_copy(update={"checks": tuple(checks)}))
    assert chosen.group == "worst"


def test_no_claimants_value_reaches_mlflow(empty):
    for year in (2020, 2021, 2022):
        frame = simulate_audits(year, 4000).astype({"occupation": str})
        frame["case_id"] = MARKER + frame.case_id
        frame.loc[0, "occupation"] = MARKER
        add(empty, frame, f"{year}.csv")
    empty.retrain()
    sign(empty, 1)
    empty.suspend(reason=f"A complaint by {MARKER}.")
    store = empty.root / "store"
    assert version_of(workspace_of(empty), 1).tags["fairgate.standing"] == "suspended"
    holding = {path.relative_to(store).parts[0] for path in files_holding(store)}
    assert "rows" in holding
    assert not {name for name in holding if name.startswith("mlflow")}
