"""Which stored audits a model gets, and how the config reads them."""

import numpy as np
import pytest

from fairgate.audits.stored import MissingColumns
from tests.audits.support import some_audits, training_cases
from tests.workspaces import add, configure, copy_of

NEW_FEATURES = {"categorical": ["state", "office", "desk"], "optional": ["desk"]}


def with_picked_cases():
    audits = some_audits()
    return audits.assign(how=np.where(audits.index < 100, "Model", "random"), office="North")


@pytest.fixture(scope="module")
def programme(programme_at):
    return programme_at(
        "empty",
        data={
            "selection": {"column": "how", "random": "Random"},
            "tolerance": {2015: 0, 2020: 100, 2021: 9999},
        },
        groups={"sex": {"values_from": {2020: {"men": ["F"], "women": ["M"]}}}},
    )


@pytest.fixture(scope="module", autouse=True)
def result(programme):
    return add(programme, with_picked_cases())


def test_cases_that_a_model_picked_do_not_count(programme, result):
    assert result.not_random == 100
    assert len(training_cases(programme)) == 400


def test_errors_within_their_years_tolerance_do_not_count(programme, audits):
    assert (training_cases(programme).labels > 0).sum() == (audits.amount[100:] > 100).sum()


def test_group_codes_can_change_by_year(programme, audits):
    assert (training_cases(programme).groups.sex == "women").sum() == (audits.sex[100:] == "M").sum()


@pytest.fixture
def with_new_features(programme, tmp_path):
    return configure(copy_of(programme, tmp_path / "programme"), features=NEW_FEATURES)


def test_a_new_feature_asks_for_the_file_again(with_new_features):
    with pytest.raises(MissingColumns, match=r"office\. Ingest that file again"):
        training_cases(with_new_features)


def test_a_file_read_again_for_a_new_feature_takes_its_own_place(with_new_features):
    result = add(with_new_features, with_picked_cases())
    assert "stored as blank: desk" in " ".join(result.notes)
    assert [each.batch for each in with_new_features.status().batches] == [2]
    assert set(training_cases(with_new_features).features.office) == {"North"}
