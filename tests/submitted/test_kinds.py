"""Reading each kind of submitted model, below the flow."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from fairgate.errors import ConfigError, DataError, UsageError
from fairgate.model.bundle import Bundle, model_fingerprint
from fairgate.model.cutoffs import NEVER, Cutoffs
from fairgate.model.kinds import ScoreColumn
from fairgate.model.scores import score_frame
from fairgate.training.plan import plan_retraining
from tests.submitted.support import KEPT, bundled, claims, pipeline, without_features
from tests.workspaces import add, configure, copy_of, workspace_of

CASES = claims(2023, 1500, seed=1)


@pytest.fixture(scope="module")
def programme(tmp_path_factory):
    root = tmp_path_factory.mktemp("agency") / "programme"
    return without_features(root, data={"keep": [*KEPT, "age", "redetermined"]})


@pytest.fixture
def of_rules(programme, tmp_path):
    def submitted(rules, programme=programme):
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
        return bundled(programme, rules=str(tmp_path / "rules.yaml"))

    return submitted


@pytest.fixture
def of_estimator(programme, tmp_path):
    def submitted(estimator, programme=programme, **options):
        skops.io.dump(estimator, tmp_path / "model.skops")
        return bundled(programme, model=str(tmp_path / "model.skops"), **options)[1]

    return submitted


def scored(content, cases=CASES):
    return score_frame(Bundle.from_bytes(content), cases)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give one of"),
        ({"score": "vendor_score", "model": "x"}, "Give one of"),
        ({"rules": "absent.yaml"}, "There is no file"),
        ({"score": "vendor_scor"}, "Did you mean 'vendor_score'.*data.keep"),
        ({"score": "amount"}, "what the audit found"),
        ({"score": "weight"}, "the sampling weight"),
        ({"score": "separation"}, "not numbers"),
        ({"score": "vendor_score", "class_": "correct"}, "not an error class"),
        ({"score": "vendor_score", "threshold": 5000}, "flags no case"),
        ({"score": "vendor_score", "threshold": float("nan")}, "finite"),
    ],
)
def test_a_wrong_submission_is_refused_with_its_cause(programme, options, message):
    with pytest.raises((UsageError, DataError), match=message):
        bundled(programme, **options)


def test_a_programme_without_features_cannot_train(programme):
    with pytest.raises(ConfigError, match="has no `features`"):
        plan_retraining(workspace_of(programme).snapshot())


def test_a_threshold_is_inclusive_without_ids_and_a_blank_score_is_never_flagged(programme):
    _, content = bundled(programme, score="vendor_score", threshold=640)
    scores = scored(content, pd.DataFrame({"vendor_score": [639.999999, 640, np.nan, 1e9]}))
    assert scores.flag.notna().tolist() == [False, True, False, True]
    assert scores.score_overpayment.isna().tolist() == [False, False, True, False]


def test_mended_scores_are_a_new_submission_and_blanks_are_a_point(programme, tmp_path):
    programme = copy_of(programme, tmp_path / "copy")
    before, _ = bundled(programme, score="vendor_score")
    mended = claims(2022, 5000)
    mended.loc[::10, "vendor_score"] = np.nan
    assert add(programme, mended, "mended.csv", replace=True).replaced == 500
    after, _ = bundled(programme, score="vendor_score")
    assert after.inputs_hash != before.inputs_hash
    assert "10.0% of the audits have no score. Such a case is never flagged." in after.signature_reasons


def test_a_column_that_was_not_kept_can_be_added_by_ingesting_again(programme, tmp_path):
    programme = copy_of(programme, tmp_path / "copy")
    configure(programme, data={"keep": ["weekly_benefit"]})
    with pytest.raises(DataError, match="Ingest that file again"):
        bundled(programme, score="weekly_benefit")
    add(programme, claims(2022, 5000))
    assert bundled(programme, score="weekly_benefit")[0].capacities == {"overpayment": 0.1}


@given(st.lists(st.sampled_from([NEVER, -3.0, 0.0, 2.5]), min_size=1, max_size=30), st.floats(0.05, 0.95))
def test_no_capacity_reaches_a_case_without_a_score(scores, capacity):
    ranking, ids = np.column_stack([scores, scores]), np.arange(len(scores)).astype(str).astype(object)
    cutoffs = Cutoffs.fill(
        ranking, np.ones(len(scores)), ids, classes=["no", "yes"], capacities={"yes": capacity}, seed=0
    )
    flagged, has_score = cutoffs.flags(ranking, ids) == 1, np.array(scores) > NEVER
    assert not flagged[~has_score].any()
    assert abs(flagged.sum() - min(capacity * len(scores), has_score.sum())) <= 1


def test_a_rule_on_a_protected_column_and_too_many_flags_are_points_for_the_signer(of_rules):
    plan, content = of_rules([{"flag": "overpayment", "when": {"SEX": {"is": "f"}, "age": {"above": 40}}}])
    assert any("'sex', the column of the protected attribute" in point for point in plan.signature_reasons)
    assert any("against a capacity of 10.0%" in point for point in plan.signature_reasons)
    assert scored(content).flag.notna().equals((CASES.sex == "F") & (CASES.age > 40))


def test_the_first_rule_decides_and_a_blank_meets_only_a_rule_that_says_so(of_rules):
    rules = [
        {"flag": "underpayment", "when": {"job_contacts": {"blank": True}}},
        {"flag": "overpayment", "when": {"job_contacts": {"at_most": 1}}},
        {"flag": "underpayment", "when": {"employers": {"above": 2}}},
    ]
    cases = pd.DataFrame({"job_contacts": [np.nan, 1, 2, 2], "employers": [1, 5, 5, np.nan]})
    scores = scored(of_rules({"screen": rules})[1], cases)
    assert scores.rule_number.fillna(0).tolist() == [1, 2, 3, 0]
    assert scores.flag.fillna("").tolist() == ["underpayment", "overpayment", "underpayment", ""]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([], "holds no list of rules"),
        ([{"flag": "fraud", "when": {"age": {"above": 1}}}], "not an error class"),
        ([{"flag": "overpayment", "when": {"age": {"over": 1}}}], "not a setting"),
        ([{"flag": "overpayment", "when": {"finding": {"is": "Overpayment"}}}], "what the audit found"),
    ],
)
def test_wrong_rules_are_refused(of_rules, rules, message):
    with pytest.raises(UsageError, match=message):
        of_rules(rules)


def test_the_rules_that_explore_proposes_flag_what_they_flag_as_a_screen(stored):
    rules = stored.explore().screen
    decision = configure(stored, screen=[rule.model_dump(mode="json") for rule in rules]).submit(rules=rules)
    assert decision.submitted.rules == rules
    for name, own in decision.classes.items():
        practice = decision.baseline.classes[name]
        assert (own.flags, own.found) == (practice.flags, practice.found)


def test_an_estimator_of_several_outcomes_scores_each_class_as_it_does_itself(of_estimator):
    fitted = pipeline(lambda audits: audits.finding)
    scores = scored(
        of_estimator(fitted), CASES[["separation", "contact_band", "employers", "base_period_wage"]]
    )
    own = pd.DataFrame(fitted.predict_proba(CASES), columns=fitted.classes_)
    assert scores.score_overpayment.to_numpy() == pytest.approx(own["Overpayment"], abs=1e-9)
    assert scores.score_underpayment.to_numpy() == pytest.approx(own["Underpayment"], abs=1e-9)
    assert scores.flag.value_counts(normalize=True, dropna=False)["overpayment"] == pytest.approx(
        0.1, abs=0.03
    )
    with pytest.raises(UsageError, match="A threshold is for one class"):
        of_estimator(fitted, threshold=0.5)


def test_an_estimator_without_probabilities_is_cut_on_its_decision_function(of_estimator):
    fitted = pipeline(final=RidgeClassifier(class_weight="balanced"))
    assert scored(of_estimator(fitted, threshold=0)).flag.notna().tolist() == fitted.predict(CASES).tolist()


def test_columns_keep_the_types_and_places_that_they_had_in_training(programme, of_estimator, tmp_path):
    def typed(frame):
        return frame.assign(quit=frame.separation == "Quit", again=frame.redetermined == "Yes")

    audits = typed(claims(2022, 5000))
    programme = configure(copy_of(programme, tmp_path / "copy"), data={"keep": [*KEPT, "quit", "again"]})
    add(programme, audits, "typed.csv")
    names = ["age", "contact_band", "quit", "again", "job_contacts"]
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [1, 3, 4]), ("passthrough", [2])
    )
    fitted = make_pipeline(columns, LogisticRegression()).fit(audits[names], audits.finding == "Overpayment")
    cases = typed(CASES)
    scores = scored(of_estimator(fitted, programme), cases)
    assert scores.score_overpayment.to_numpy() == pytest.approx(
        fitted.predict_proba(cases[names])[:, 1], abs=1e-9
    )


def _on_employers(estimator, *, named=True):
    columns = CASES[["employers"]][:200]
    return estimator.fit(columns if named else columns.to_numpy(), CASES.finding[:200] == "Overpayment")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (LogisticRegression, "not a fitted classifier"),
        (lambda: _on_employers(LinearRegression()), "not a fitted classifier"),
        (lambda: _on_employers(LogisticRegression(), named=False), "columns' names"),
        (lambda: _on_employers(RandomForestClassifier(2)), "skops does not trust: sklearn.tree._tree.Tree"),
        (lambda: _on_employers(SVC()), "keeps the cases that it was fitted on"),
        (lambda: pipeline(lambda audits: audits.state), "classes are not in the config"),
    ],
)
def test_an_estimator_that_cannot_be_served_is_refused(of_estimator, make, message):
    with pytest.raises(UsageError, match=message):
        of_estimator(make())


def test_an_estimator_that_would_silently_ignore_the_stored_codes_is_refused(of_estimator):
    recoded = CASES[["separation"]].replace({"Laid off": "L", "Discharged": "D"})
    fitted = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    with pytest.raises(DataError, match="fitted on other codes for 'separation'"):
        of_estimator(fitted.fit(recoded, CASES.finding == "Overpayment"))


def test_a_pickle_is_never_loaded(programme, tmp_path):
    (tmp_path / "model.skops").write_bytes(pickle.dumps(pipeline()))
    with pytest.raises(UsageError, match="never loads pickle"):
        bundled(programme, model=str(tmp_path / "model.skops"))


def test_a_blank_that_an_estimator_refuses_is_named(of_estimator):
    with pytest.raises(DataError, match="'employers' is blank in 1 of them"):
        scored(of_estimator(pipeline()), CASES.assign(employers=CASES.employers.mask(CASES.index == 3)))


def test_an_estimator_is_known_by_its_parameters_and_not_by_its_bytes(of_estimator):
    fitted = pipeline()
    first, again = of_estimator(fitted), of_estimator(skops.io.loads(skops.io.dumps(fitted)))
    other = of_estimator(pipeline(final=LogisticRegression(C=0.5)))
    assert first != again
    assert model_fingerprint(first) == model_fingerprint(again) != model_fingerprint(other)


def test_an_estimator_that_scores_its_probe_cases_differently_does_not_serve(of_estimator):
    """Slightly other coefficients stand in for a library version that computes differently."""
    fitted = pipeline()
    gated = zipfile.ZipFile(io.BytesIO(of_estimator(fitted)))
    fitted[-1].coef_[0, -1] += 1e-5
    with zipfile.ZipFile(changed := io.BytesIO(), "w") as archive:
        for name in gated.namelist():
            archive.writestr(name, skops.io.dumps(fitted) if name == "model.skops" else gated.read(name))
    with pytest.raises(UsageError, match="no longer gives its recorded scores"):
        scored(changed.getvalue())


def test_a_single_precision_score_is_the_decimal_that_it_stands_for():
    features = pd.DataFrame({"risk": np.array([0.7, 0.69], np.float32).astype(float)})
    assert (ScoreColumn("risk", 1, 2).scores(features).ranking[:, 1] >= 0.7).tolist() == [True, False]
