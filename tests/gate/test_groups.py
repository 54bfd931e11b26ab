import pandas as pd
import pytest

from fairgate.core.errors import ConfigError
from fairgate.gate.evidence import count_cases
from fairgate.gate.groups import check_references
from tests.gate.tables import DOUBLED, FAIR, assess, policy, rows

GROUPS = {"a": FAIR, "b": DOUBLED, "c": (800, 800, 1200, 17200), "unknown": (900, 900, 1300, 19000)}


def test_the_reference_is_the_largest_known_group():
    assert assess(GROUPS, policy(reference=None)).references == {"sex": "c"}


def test_a_recorded_reference_is_kept():
    assert assess(GROUPS, policy(reference=None), references={"sex": "b"}).references == {"sex": "b"}


def evidence_of(cells, **options):
    return count_cases(**rows(cells), classes=policy().classes, **options)


def test_a_recorded_reference_that_no_case_has_is_refused():
    with pytest.raises(ConfigError, match="groups found are: Female, Male"):
        check_references(evidence_of({"Female": FAIR, "Male": FAIR}), policy(reference=None), {"sex": "M"})


def test_a_reference_that_only_the_caseload_has_is_refused():
    evidence = evidence_of({"b": FAIR, "c": FAIR}, caseload=([0], pd.DataFrame({"sex": ["a"]})))
    with pytest.raises(ConfigError, match="groups found are: b, c"):
        check_references(evidence, policy(), {})


def test_a_recorded_reference_is_found_without_its_zeros():
    result = assess({"1": FAIR, "2": FAIR}, policy(reference=None), references={"sex": "01"})
    assert result.references == {"sex": "1"}


def test_a_caseload_that_spells_a_group_otherwise_adds_no_group():
    evidence = evidence_of({"01": FAIR, "b": FAIR}, caseload=([0, 0], pd.DataFrame({"sex": ["1", "B"]})))
    assert evidence.tables[0].labels == ["01", "b"]
