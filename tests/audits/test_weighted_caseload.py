"""A caseload that is a stratified sample gives the answers of the whole caseload."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairgate.audits.caseload import read_caseload
from fairgate.audits.erasures import Erasures
from fairgate.errors import DataError
from fairgate.gate.evidence import count_cases
from fairgate.gate.follow_up import CASES, FLAG, CellCounts
from fairgate.intake.weights import CASE_WEIGHT, case_weights, effective_weights
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.reference_rows import reference_rows
from fairgate.promotion.version import ModelVersion
from tests.gate.tables import policy
from tests.workspaces import configure, copy_of, save, sign, unaudited, workspace_of

EVERYONE = 30_000


def read(programme, cases):
    snapshot = workspace_of(programme).snapshot()
    return read_caseload(save(programme, cases), snapshot.config, Erasures(snapshot))


@pytest.mark.parametrize(
    ("weights", "rows", "stand_for", "note"),
    [
        pytest.param([2, 8] * 100, 200, 1000, "stand for 1,000 cases", id="strata"),
        pytest.param([20] * 200, 200, 4000, "stand for 4,000 cases", id="one case in twenty"),
        pytest.param([1 / 512, 3 / 512] * 100, 200, 200, "stand for 200 cases", id="shares"),
        pytest.param([None, *[5] * 199], 199, 995, "1 rows", id="a blank"),
        pytest.param([0, *[5] * 199], 199, 995, "1 rows", id="a zero"),
        pytest.param([50_000, *[5] * 199], 199, 995, "1 rows", id="a slip"),
        pytest.param([*[300] * 10, *[None] * 190], 200, 200, "each counts once", id="only the audited"),
        pytest.param([None] * 200, 200, 200, None, id="blank"),
        pytest.param([1] * 200, 200, 200, None, id="ones"),
    ],
)
def test_what_the_rows_stand_for(stored, weights, rows, stand_for, note):
    caseload = read(stored, unaudited(2023, 200).assign(Weight=weights))
    assert (len(caseload.frame), case_weights(caseload.frame).sum()) == (rows, stand_for)
    assert note in " ".join(caseload.notes) if note else caseload.notes == ()


def test_many_rows_without_a_weight_are_refused(stored):
    with pytest.raises(DataError, match="although most rows have one"):
        read(stored, unaudited(2023, 200).assign(weight=[5, 5, 5, None] * 50))


def test_the_constant_weight_of_a_source_is_for_its_audits_alone(stored):
    configure(stored, sources={"own": {"files": "*", "constants": {"weight": 300}}})
    assert case_weights(read(stored, unaudited(2023, 200)).frame).sum() == 200


def reference_weights_after_renaming_their_column(programme):
    configure(programme, data={"weight": "design_weight"})
    return case_weights(reference_rows(ModelVersion.champion(workspace_of(programme).snapshot())))


def test_audits_keep_their_weights_as_a_reference_under_a_later_config(promoted):
    weights = reference_weights_after_renaming_their_column(promoted)
    assert sorted(weights) == pytest.approx(sorted(simulate_audits(2022, len(weights)).weight))


def selection_rates(flags, weights, groups):
    evidence = count_cases(
        actual=[0, 1],
        flagged=[0, 1],
        groups=pd.DataFrame({"sex": [groups[0]] * 2}),
        classes=policy().classes,
        caseload=(flags, pd.DataFrame({"sex": groups})),
        caseload_weights=effective_weights(pd.DataFrame({CASE_WEIGHT: weights})),
        pooling="none",
    )
    return evidence.sample(evidence.tables[0], "error").rate("selection_rate")


def test_one_heavy_row_takes_no_evidence_from_the_rest():
    flags, groups = np.arange(10_000) % 10 == 1, np.repeat(["a", "b"], 5000)
    plain = selection_rates(flags, np.ones(10_000), groups)
    heavy = selection_rates(flags, np.r_[25.0, np.ones(9999)], groups)
    assert list(heavy.at(1)) == pytest.approx(list(plain.at(1)))
    assert (heavy.high - heavy.low)[0] < 1.1 * (plain.high - plain.low)[0]


def test_a_group_counts_for_its_own_rows_however_they_are_weighted():
    flags, groups = np.arange(2000) % 10 == 1, np.repeat(["a", "b"], 1000)
    rates = selection_rates(flags, np.repeat([19.0, 1.0], 1000), groups)
    jeffreys = stats.beta.interval(0.95, 100.5, 900.5)
    assert np.column_stack([rates.low, rates.high]) == pytest.approx(np.array([jeffreys] * 2))


@pytest.mark.parametrize("chances", [(0.05, 0.6), (0.6, 0.05)])
def test_the_interval_of_a_selection_rate_covers_the_truth(chances):
    """One stratum is a tenth of the population, and 90% of the rows."""
    generator, truth = np.random.default_rng(0), 0.9 * chances[0] + 0.1 * chances[1]
    weights, chances = np.repeat([81.0, 1.0], [100, 900]), np.repeat(chances, [100, 900])
    rates = [
        selection_rates(generator.random(1000) < chances, weights, ["a"] * 1000).at(0) for _ in range(200)
    ]
    assert np.mean([rate.value for rate in rates]) == pytest.approx(truth, abs=0.01)
    assert np.mean([rate.low < truth < rate.high for rate in rates]) >= 0.95


@pytest.mark.slow
class TestACaseloadThatTakesMoreOfTheRiskyCases:
    @pytest.fixture(scope="class")
    @classmethod
    def everyone(cls):
        cases = simulate_audits(2023, EVERYONE).sample(
            EVERYONE, replace=True, weights="weight", random_state=0
        )
        ids = [f"C{number}" for number in range(EVERYONE)]
        return cases.drop(columns=["finding", "amount", "weight"]).assign(case_id=ids)

    @pytest.fixture(scope="class")
    @classmethod
    def stratified(cls, everyone):
        weights = np.where(everyone.job_contacts <= 1, 1, 5)
        return everyone.assign(weight=weights)[np.random.default_rng(0).random(EVERYONE) < 1 / weights]

    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at, stratified):
        programme = programme_at("stored")
        sign(programme, programme.retrain(caseload=stratified).version)
        return programme

    def test_the_whole_caseload_is_flagged_at_capacity(self, programme, everyone, tmp_path):
        scored = programme.score(everyone, out=tmp_path / "out.csv", reasons=False)
        shares = {name: flags / EVERYONE for name, flags in scored.flagged.items()}
        assert shares == pytest.approx({"overpayment": 0.1, "underpayment": 0.08}, abs=0.008)
        assert programme.decision(1).workload.flags == pytest.approx(scored.flagged, rel=0.1)

    def test_the_work_is_that_of_the_whole_caseload(self, programme, stratified):
        decision = programme.decision(1)
        assert decision.workload.cases == stratified.weight.sum()
        said = f"sample of {len(stratified):,} from {decision.workload.cases:,} unaudited cases"
        assert said in Path(decision.report).read_text(encoding="utf-8")

    def test_no_feature_seems_corrected_by_the_audits(self, programme):
        assert "caseload" not in [finding.kind for finding in programme.decision(1).findings]

    def test_the_whole_caseload_has_not_drifted(self, programme, everyone):
        assert [alert.message for alert in programme.monitor(everyone).alerts if alert.kind == "drift"] == []

    def test_it_keeps_its_weights_as_a_reference_under_a_later_config(self, programme, stratified, tmp_path):
        weights = reference_weights_after_renaming_their_column(copy_of(programme, tmp_path / "copy"))
        assert list(weights) == list(stratified.weight)

    def test_replays(self, programme):
        assert programme.verify(replay=1).problems == []

    def test_a_follow_up_sample_stands_for_the_whole_caseload(self, programme, stratified, tmp_path):
        programme.sample(1, stratified, audits=500, out=tmp_path / "sheet.csv")
        snapshot = workspace_of(programme).snapshot()
        counts = snapshot.files.get_record(snapshot.state.sample(1).caseload_counts, CellCounts)
        by_flag = counts.to_frame().groupby(FLAG)[CASES].sum()
        assert by_flag.sum() == pytest.approx(stratified.weight.sum() ** 2 / (stratified.weight**2).sum())
        assert by_flag["overpayment"] / by_flag.sum() == pytest.approx(0.1, abs=0.001)
