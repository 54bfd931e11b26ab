import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.gate_errors import outcomes
from benchmarks.population import Population
from fairgate.config.audit import AuditConfig
from fairgate.gate.wording import describe_coverage
from fairgate.reports.pages import audit_report
from tests.gate.tables import DOUBLED, FAIR, assess, check, kinds, policy, rows
from tests.gate.test_people import AUDIT

MISSES_MORE = (150, 400, 850, 8600)
MORE_ERRORS = (1200, 310, 1800, 6690)


@pytest.mark.parametrize(
    ("second", "verdict"), [(FAIR, "pass"), ((12, 12, 18, 258), "review"), (DOUBLED, "fail")]
)
def test_the_three_verdicts(second, verdict):
    assert assess({"a": FAIR, "b": second}).verdict == verdict


def test_a_helpful_class_blocks_on_recall():
    result = assess({"a": FAIR, "b": MISSES_MORE}, policy(effect="helpful"))
    assert [each.test for each in result.failed_blocks] == ["recall"]


def test_a_helpful_class_does_not_block_on_wrong_flags():
    assert assess({"a": FAIR, "b": DOUBLED}, policy(effect="helpful")).verdict == "pass"


def test_a_neutral_class_blocks_on_nothing():
    assert kinds(assess({"a": FAIR, "b": MISSES_MORE}, policy(effect="neutral"))) == ["coverage"]


def test_a_refer_check_sends_to_review():
    assert assess({"a": FAIR, "b": MORE_ERRORS}).verdict == "review"


def test_a_refer_check_can_be_made_to_block():
    rules = policy(tests={"error": {"selection_rate": {"role": "block"}}})
    assert assess({"a": FAIR, "b": MORE_ERRORS}, rules).verdict == "fail"


@pytest.mark.parametrize("name", ["tiny", "unknown"])
class TestSmallAndUnknownGroups:
    def test_lack_of_evidence_holds_nothing_up(self, name):
        assert assess({"a": FAIR, "b": FAIR, name: (2, 2, 3, 43)}).verdict == "pass"

    def test_signs_of_a_gap_send_to_review(self, name):
        result = assess({"a": FAIR, "b": FAIR, name: (2, 6, 3, 39)})
        assert check(result, "false_positive_rate", name).status == "inconclusive"
        assert result.verdict == "review"

    def test_the_interval_shown_for_signs_of_a_gap_still_reaches_the_limit(self, name):
        result = assess({"a": FAIR, "b": FAIR, name: (2, 6, 3, 39)})
        found = check(result, "false_positive_rate", name)
        assert found.shown_range[0] < 1.25 < found.low
        assert f"could be {found.wide_low:.2f} to" in result.findings[0].detail

    def test_a_proven_gap_fails_the_model(self, name):
        assert assess({"a": FAIR, "b": FAIR, name: (2, 25, 3, 20)}).verdict == "fail"


@pytest.mark.parametrize(
    ("cases", "small"), [(200, [False, False]), (170, [True, False]), (140, [True, True])]
)
def test_a_group_is_small_only_beyond_a_chance_of_one_in_a_thousand_and_method_1_keeps_its_own(cases, small):
    cells = {"a": (400, 400, 600, 8600 - cases), "b": (5, 5, 10, cases - 20)}
    assert [binom.cdf(cases, 10_000, 0.02) < chance for chance in (0.025, 0.001)] == small
    assert [assess(cells, method=method).attributes[0].groups[1].small for method in "12"] == small


def test_low_completion_is_a_finding():
    assert kinds(assess({"a": FAIR, "b": FAIR, "unknown": FAIR})) == ["coverage"]


def test_a_single_group_sends_to_review():
    assert assess({"a": FAIR}).verdict == "review"


@pytest.mark.slow
class TestErrorRatesInSimulation:
    def test_a_fair_model_seldom_fails(self):
        assert outcomes(Population(), 45_000, 40)["fail"] <= 0.05

    def test_a_model_that_is_somewhat_unfair_seldom_passes(self):
        # Clearing is meant to take 4.5%, so it takes thousands of trials to tell the rate from 5%.
        assert outcomes(Population(0.02, 1.5, broad=False), 45_000, 5000)["pass"] <= 0.05

    def test_a_model_that_is_clearly_unfair_mostly_fails(self):
        assert outcomes(Population(0.05, 2), 45_000, 30)["fail"] >= 0.9

    def test_a_caseload_shows_unfairness_where_audits_are_few(self):
        assert outcomes(Population(0.2, 3, broad=False), 1_000, 40, caseload=100_000)["fail"] >= 0.85


def test_the_attributes_that_were_not_tested_are_named():
    result = assess({("a", "a"): FAIR, ("b", "b"): FAIR}, policy(("gender", "age_band")))
    assert describe_coverage(result) == (
        "Groups were compared by gender, age band. Not tested, as the config has no group of that name: "
        "race or ethnicity, disability."
    )
    assert describe_coverage(result) in audit_report(result, AuditConfig.model_validate(AUDIT), subject="x")


def test_oversampling_flagged_cases_narrows_the_interval():
    cells = {"a": (400, 400, 55, 780), "b": (100, 100, 14, 195)}
    weights = np.where(rows(cells)["flagged"], 1, 11)
    found = check(assess(cells, counted={"weights": weights}), "false_positive_rate", "b")
    # The delta method, with flagged and unflagged cases as the two strata.
    variance = sum(1 / wrong + 1 / clear for _, wrong, _, clear in cells.values()) * (1 - found.rate) ** 2
    assert np.log(found.high / found.low) == pytest.approx(2 * 1.96 * variance**0.5, rel=0.1)
