from tests.gate.tables import DOUBLED, FAIR, assess, policy

GROUPS = {"a": FAIR, "b": DOUBLED, "c": (800, 800, 1200, 17200), "unknown": (900, 900, 1300, 19000)}


def test_the_reference_is_the_largest_known_group():
    assert assess(GROUPS, policy(reference=None)).references == {"sex": "c"}


def test_a_recorded_reference_is_kept():
    assert assess(GROUPS, policy(reference=None), references={"sex": "b"}).references == {"sex": "b"}
