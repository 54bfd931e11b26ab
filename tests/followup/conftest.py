import pytest

from fairgate.ops.simulate import simulate_audits
from tests.workspaces import copy_of


@pytest.fixture(scope="session")
def truth():
    """A caseload with the outcomes that auditors would find."""
    return simulate_audits(2023, 20_000, seed=7)


@pytest.fixture(scope="session")
def caseload(truth):
    return truth.drop(columns=["finding", "amount", "weight"])


@pytest.fixture(scope="module")
def review_template(templates):
    return templates["awaiting_a_sample"]


@pytest.fixture
def in_review(review_template, tmp_path):
    """Version 1 was tested on 1,000 audits, which leave its wrong flags open."""
    return copy_of(review_template, tmp_path / "programme")
