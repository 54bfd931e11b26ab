import pytest

from fairgate.ops.simulate import simulate_audits
from tests.workspaces import add_years, copy_of


@pytest.fixture(scope="session")
def truth():
    """A caseload with the outcomes that auditors would find."""
    return simulate_audits(2023, 20_000, seed=7)


@pytest.fixture(scope="session")
def caseload(truth):
    return truth.drop(columns=["finding", "amount", "weight"])


@pytest.fixture(scope="session")
def review_template(programme_at):
    programme = programme_at(
        "empty", data={"person": "case_id"}, gate={"limits": [0.8, 1.25], "interval_limits": [0.67, 1.5]}
    )
    add_years(programme, 2021)
    add_years(programme, 2022, cases=1000)
    decision = programme.retrain()
    assert decision.verdict == "review"
    return programme


@pytest.fixture
def in_review(review_template, tmp_path):
    """Version 1 was tested on 1,000 audits, which leave its wrong flags open."""
    return copy_of(review_template, tmp_path / "programme")
