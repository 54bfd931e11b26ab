"""Cases that are about the same person count once."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fairgate
from benchmarks.gate_people import assessed, year_of_claims
from fairgate.audits.caseload import assumed_repeats
from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.evaluation.predictions import FlaggedAudits
from fairgate.fairness.design_effects import PersonClusters, assumed_design_effect, person_codes
from fairgate.gate.evidence import count_cases, pool_evidence
from fairgate.gate.follow_up import CASES, FLAG, OUTCOME, with_follow_up
from fairgate.gate.money import ClassAmounts, measure_money
from fairgate.gate.performance import recall_gain
from fairgate.gate.power import adjust_for_design_effect
from fairgate.gate.verdict import judge
from fairgate.intake.read import PERIOD, PERSON, YEAR
from tests.gate.tables import FAIR, TODAY, assess, check, policy, rows
from tests.workspaces import small_config

CELLS = {"a": (80, 80, 120, 1720), "b": (40, 56, 60, 844)}
AUDIT = {
    "name": "vendor",
    "audit": {"outcome": "finding", "prediction": "predicted"},
    "classes": {"correct": {"values": [0]}, "error": {"values": [1], "effect": "adverse"}},
    "groups": {"sex": {"column": "sex", "reference": "a"}},
}


def ends(result, test="false_positive_rate"):
    found = check(result, test, "b")
    return found.low, found.high


def test_a_design_effect_is_that_of_a_cluster_robust_regression():
    generator = np.random.default_rng(0)
    people = np.repeat(np.arange(3000), generator.integers(1, 20, 3000))
    hits = generator.normal(size=3000)[people] + generator.normal(size=len(people)) > 1.5
    fit = sm.OLS(hits.astype(float), np.ones(len(hits))).fit
    expected = (fit(cov_type="cluster", cov_kwds={"groups": people}).bse / fit().bse) ** 2
    clusters = PersonClusters(people, np.ones(len(people)), np.zeros(len(people), dtype=int), 1)
    assert clusters.effects(hits) == pytest.approx(expected, rel=0.001)


def test_cases_without_a_person_are_different_people():
    assert len(set(person_codes(["x", None, "x", None]))) == 3


@pytest.mark.parametrize("test", ["false_positive_rate", "recall", "burden", "selection_rate", "precision"])
def test_ten_copies_of_each_audit_tell_no_more_than_one(test):
    copies = {group: tuple(10 * count for count in cells) for group, cells in CELLS.items()}
    result = assess(copies, counted={"people": np.arange(30_000) // 10})
    assert ends(result, test) == pytest.approx(ends(assess(CELLS), test), rel=1e-3)


def test_audit_counts_each_household_once_and_asks_for_its_column():
    data = rows(CELLS)
    once = data["groups"].assign(finding=data["actual"], predicted=data["flagged"], household_id=range(3000))
    claims = pd.concat([once] * 12)
    with pytest.raises(DataError, match=r"`audit\.person: household_id`.*`audit\.not_person: household_id`"):
        fairgate.audit(claims, AUDIT)
    named, denied = (
        fairgate.audit(claims, AUDIT | {"audit": AUDIT["audit"] | {setting: "household_id"}})
        for setting in ("person", "not_person")
    )
    assert (denied.verdict, named.verdict) == ("fail", "review")
    assert ends(fairgate.audit(once, AUDIT)) == ends(assess(CELLS))
    assert ends(named) == pytest.approx(ends(assess(CELLS)), rel=1e-3)


def test_ten_copies_of_each_amount_tell_no_more_than_one():
    data, amounts = rows(CELLS), np.random.default_rng(0).lognormal(5, 1, 3000)

    def share(times):
        columns = {
            "actual": data["actual"],
            "flagged": data["flagged"],
            "amounts": amounts,
            "people": np.arange(3000),
        }
        repeated = {name: np.repeat(values, times) for name, values in columns.items()}
        money = measure_money(**repeated, classes=policy().classes)["error"].model
        return [end for each in (money.share, money.per_review) for end in (each.low, each.high)]

    assert share(10) == pytest.approx(share(1))


def test_amounts_that_are_assumed_to_come_in_tens_tell_no_more_than_one_of_each():
    data, amounts = rows(CELLS), np.random.default_rng(0).lognormal(5, 1, 3000)

    def limits(times):
        errors, flags = (np.repeat(data[name] == 1, times) for name in ("actual", "flagged"))
        own = ClassAmounts(
            errors=errors, amounts=np.repeat(amounts, times), weights=np.ones(len(flags)), repeats=times
        )
        gain, money = own.gain(flags, np.roll(flags, 20 * times)), own.measure(flags).model
        return [end for each in (gain, money.share, money.per_review) for end in (each.low, each.high)]

    assert limits(10) == pytest.approx(limits(1))


def test_more_audits_of_the_same_people_tell_less():
    def effective(audits):
        return audits / assumed_design_effect(audits, 55_000, 12)

    needed = 1000 + adjust_for_design_effect(1000, 1000, assumed_design_effect(1000, 55_000, 12))
    assert effective(needed) == pytest.approx(2 * effective(1000), rel=0.03)
    assert adjust_for_design_effect(10_000, 1000, 1.2) is None


def test_a_year_of_claims_fails_a_fair_model_only_if_its_rows_are_taken_for_people():
    years = [year_of_claims(1500, np.random.default_rng(seed)) for seed in range(8)]

    def failures(counting):
        return sum(bool(assessed(claims, 1000, counting).failed_blocks) for claims in years)

    assert failures("each row as a person") >= 2
    assert failures("person named") == failures("no person named") == 0


def test_audits_that_repeat_unnamed_households_fail_no_fair_model():
    years = [year_of_claims(4000, np.random.default_rng(seed)) for seed in range(4)]

    def failures(counting):
        return sum(bool(assessed(claims, 45_000, counting).failed_blocks) for claims in years)

    assert failures("each row as a person") >= 2
    assert failures("no person named") == failures("no person, no caseload") == 0


def year_of(cases, months=12):
    return pd.DataFrame(
        {PERIOD: np.resize(pd.date_range("2024-01", periods=months, freq="MS"), cases), YEAR: 2024}
    )


def counted(*, weight=1, caseload=None, people=None):
    """Count 3,000 audits of one year as a retraining would."""
    data, year = rows(CELLS), year_of(3000)
    cases = Cases(
        features=pd.DataFrame(),
        groups=data["groups"],
        labels=data["actual"],
        weights=np.full(3000, float(weight)),
        years=year[YEAR].to_numpy(),
        periods=year[PERIOD].to_numpy("datetime64[s]"),
        served=np.ones(3000, dtype=bool),
        ids=None,
        people=people,
    )
    flags = None if caseload is None else np.zeros(len(caseload), dtype=np.intp)
    return FlaggedAudits(
        Config.model_validate(small_config()), cases, data["flagged"], caseload, flags
    ).count()


@pytest.mark.parametrize(
    ("facts", "repeats"),
    [
        ({}, 1),
        ({"weight": 2}, 6.5),
        ({"weight": 1000}, 1),
        ({"caseload": year_of(6000)}, 6.5),
        ({"caseload": year_of(500, months=1)}, 6.5),
        ({"caseload": year_of(600)}, 12),
        ({"caseload": year_of(600), "weight": 1000}, 1),
        ({"caseload": year_of(6000), "people": np.arange(3000)}, 1),
        ({"caseload": year_of(6000).assign(**{PERSON: np.arange(6000)})}, 1),
        ({"caseload": year_of(6000).assign(**{PERSON: np.arange(6000) // 3})}, 2),
    ],
)
def test_unnamed_audits_repeat_people_as_far_as_they_cover_the_caseload(facts, repeats):
    assert counted(**facts).audit_repeats == pytest.approx(repeats)


class TestAuditsThatAreAllOfAYearsCases:
    @pytest.fixture
    def evidence(self):
        data = rows({group: tuple(12 * count for count in cells) for group, cells in CELLS.items()})
        rival = np.roll(data["flagged"], 120)
        return count_cases(**data, classes=policy().classes, champion_flagged=rival)

    def test_they_tell_as_much_as_a_month_and_the_report_says_why(self, evidence):
        result = judge(evidence.drawn_from(36_000, 12), policy(), today=TODAY, draws=0)
        assert ends(result) == pytest.approx(ends(assess(CELLS)))
        assert "100 of them count as about 8. Naming the person" in result.notes[0]

    def test_the_comparison_with_the_champion_widens_too(self, evidence):
        wide, narrow = (recall_gain(each, "error") for each in (evidence.drawn_from(36_000, 12), evidence))
        assert (wide.high - wide.low) / (narrow.high - narrow.low) == pytest.approx(12**0.5, rel=0.05)

    def test_a_second_year_has_the_same_people(self, evidence):
        assert pool_evidence([evidence.drawn_from(36_000, 12)] * 2).audit_repeats == 23

    def test_method_1_assumed_nothing(self, evidence):
        first, second = (
            judge(each, policy(), today=TODAY, draws=0, method="1", champion="sound")
            for each in (evidence, evidence.drawn_from(36_000, 12))
        )
        assert first == second


def test_unnamed_people_are_taken_to_return_each_month():
    year = pd.DataFrame({PERIOD: pd.date_range("2024-01-01", "2024-12-31"), YEAR: 2024})
    assert (assumed_repeats(year), assumed_repeats(year[:31])) == (12, 1)
    assert assumed_repeats(year.assign(**{PERSON: "7"})) == 1


def test_a_year_of_findings_on_unnamed_people_tells_as_much_as_a_month():
    def judged(months, repeats):
        cells = [("a", "error", 100), ("a", "correct", 100), ("b", "error", 50), ("b", "correct", 80)]
        flags = pd.DataFrame(cells, columns=["sex", OUTCOME, CASES]).assign(**{FLAG: "error"})
        others = pd.DataFrame({"sex": ["a", "b"], FLAG: "correct", CASES: [2300, 1200]})
        flags[CASES] *= months
        others[CASES] *= months
        random = count_cases(**rows({"a": FAIR, "b": FAIR}), classes=policy().classes)
        caseload = pd.concat([flags, others])
        evidence = with_follow_up(random, followed=flags, caseload=caseload, blind=False, repeats=repeats)
        return judge(evidence, policy(), today=TODAY, draws=0)

    assert ends(judged(12, 12)) == pytest.approx(ends(judged(1, 1)))
    assert judged(12, 1).failed_blocks
    assert not judged(12, 12).failed_blocks
