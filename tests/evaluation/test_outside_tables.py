"""How `audit` reads its tables, matches their ids and compares scores with a threshold."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import fairgate
from fairgate.errors import DataError, UsageError
from tests.databases import agency_database
from tests.markers import MARKER
from tests.support import command

CASES = pd.DataFrame(
    {
        "id": [f"{number:04}" for number in range(1, 41)],
        "finding": ["over", "over", "over", "ok", "over"] * 4 + ["ok"] * 20,
        "risk": [0.9, 0.7, 0.7, 0.7, 0.2] * 4 + [0.1] * 20,
        "sex": ["M", "F"] * 20,
    }
)


def config(**audit):
    return {
        "name": "vendor",
        "audit": {"id": "id", "outcome": "finding", "score": "risk", "threshold": 0.7} | audit,
        "classes": {"correct": {"values": ["ok"]}, "over": {"values": ["over"], "effect": "adverse"}},
        "groups": {"sex": {"column": "sex", "reference": "M"}},
    }


def recall(cases, scores=None, **audit):
    return fairgate.audit(cases, config(**audit), scores=scores).classes["over"].recall


def notes(cases, **audit):
    return " ".join(fairgate.audit(cases, config(**audit)).notes)


def test_a_single_precision_score_meets_its_threshold():
    assert recall(CASES.astype({"risk": np.float32})) == recall(CASES) == 0.75


def test_scores_are_joined_whatever_their_leading_zeros():
    assert recall(CASES.drop(columns="risk"), CASES[["id", "risk"]].astype({"id": int})[::-1]) == 0.75


def test_ids_that_differ_only_in_zeros_stay_apart():
    cases = CASES.assign(id=CASES.id.replace("0040", "1"))
    assert recall(cases.drop(columns="risk"), cases[["id", "risk"]][::-1]) == 0.75


def test_a_named_index_is_a_column():
    tied = CASES.assign(risk=0.5)
    by_column = recall(tied, threshold=None, capacity=0.3)
    for seed in range(3):
        shuffled = tied.sample(frac=1, random_state=seed).set_index("id")
        assert recall(shuffled, threshold=None, capacity=0.3) == by_column


def test_an_arrow_table_is_read_and_nothing_else_is_quoted():
    assert recall(pa.Table.from_pandas(CASES)) == 0.75
    with pytest.raises(UsageError, match="not a list") as raised:
        recall([{"id": MARKER}])
    assert MARKER not in str(raised.value)


def test_a_query_is_audited(tmp_path, monkeypatch):
    CASES.to_sql("audits", agency_database(tmp_path, monkeypatch))
    settings = config() | {"queries": {"audits": "SELECT * FROM audits"}}
    (tmp_path / "fairgate.yaml").write_text(yaml.safe_dump(settings))
    assert fairgate.audit("sql:audits", settings).classes["over"].recall == 0.75
    assert command(tmp_path, "audit", "sql:audits", "--json").json["classes"]["over"]["recall"] == 0.75


def test_a_threshold_on_another_scale_is_pointed_out():
    with pytest.raises(DataError, match=r"above every score.* 0\.7"):
        recall(CASES.assign(risk=CASES.risk.map("{:.0%}".format)), threshold=70)
    assert "If they are percentages, use 70." in notes(CASES.assign(risk=100 * CASES.risk))


def test_scores_that_run_the_wrong_way_are_pointed_out():
    assert "wrong way" in notes(CASES.assign(risk=1 - CASES.risk))
    assert "wrong way" not in notes(CASES)
