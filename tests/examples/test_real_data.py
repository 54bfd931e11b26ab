"""The example configs on public data."""

import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fairgate
from fairgate.api.standalone import init_from_files, init_from_preset
from fairgate.config import Config, load_config
from fairgate.core.errors import DataError
from tests.support import ROOT, real_data
from tests.workspaces import configure, copy_of, sign

pytestmark = pytest.mark.slow


def files(name):
    return [str(path) for path in sorted(real_data(name).iterdir())]


def example(root, name, **changes):
    shutil.copy(ROOT / "examples" / f"{name}.yaml", root / "fairgate.yaml")
    return configure(root, **changes) if changes else fairgate.open(root)


def ingest(programme, sources):
    batches = programme.ingest(sources).to_frame()
    assert set(batches.status) == {"accepted"}
    return batches


class Example:
    @pytest.fixture(scope="class")
    @classmethod
    def root(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("example")


class TestCensus(Example):
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, root):
        return example(root, "census")

    @pytest.fixture(scope="class")
    @classmethod
    def batches(cls, programme):
        return ingest(programme, files("census"))

    @pytest.fixture(scope="class")
    @classmethod
    def decision(cls, programme, batches):
        return programme.retrain()

    def test_every_row_is_stored(self, batches):
        assert batches.rows.sum() == 299_285
        assert batches.quarantined.sum() == 0

    def test_a_model_of_1994_ranks_1995_well(self, decision):
        assert decision.train_years == (1994,)
        assert decision.test_year == 1995
        assert decision.classes["high_income"].auc >= 0.945

    def test_it_fails_on_false_positives_by_sex(self, decision):
        assert decision.verdict == "fail"
        assert "sex" in {
            each.attribute for each in decision.failed_blocks if each.test == "false_positive_rate"
        }

    def test_drift_names_the_migration_columns(self, tmp_path):
        programme, people = example(tmp_path, "census"), pd.read_csv(files("census")[0])
        alerts = programme.monitor(people[people.year == 95], reference=people[people.year == 94]).alerts
        assert {alert.subject for alert in alerts} == set(programme.record.config().features.optional)


class TestSeattle(Example):
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, root):
        return example(root, "seattle")

    @pytest.fixture(scope="class")
    @classmethod
    def batches(cls, programme):
        return ingest(programme, files("seattle"))

    def test_a_few_rows_are_quarantined(self, batches):
        assert batches.rows.sum() == 49_831 - 53
        assert batches.quarantined.sum() == 53

    @pytest.mark.parametrize("year", [2019, 2020])
    def test_both_windows_learn(self, programme, batches, year):
        decision = programme.retrain(year=year)
        assert [list(trial.years) for trial in decision.trials] == [[year - 1], list(range(year - 3, year))]
        assert min(trial.trees for trial in decision.trials) > 10
        assert min(each.auc for each in decision.classes.values()) > 0.6

    def test_the_report_leads_with_the_group_that_is_wrongly_flagged_more(self, programme, batches):
        decision = programme.retrain(year=2020)
        (point,) = (each for each in decision.findings if "treatment, in flags for arrest" in each.title)
        assert point.message.endswith("People in “Black or African American” (race) seem worse off.")

    def test_2020_raises_alerts(self, tmp_path):
        reports = ["Arrest", "Offense Report", "Referred for Prosecution", "Citation / Infraction"]
        programme = example(tmp_path, "seattle", classes={"arrest": None, "report": {"values": reports}})
        ingest(programme, files("seattle")[:4])
        sign(programme, programme.retrain(year=2018).version)
        alerts = programme.monitor(files("seattle")[5]).alerts
        assert "Initial Call Type" in {alert.subject for alert in alerts if alert.kind == "missing"}
        assert "field_contact" in {alert.subject for alert in alerts if alert.kind == "recall"}


class TestSnap(Example):
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, root):
        init_from_preset(root, "snap-qc")
        return fairgate.open(root)

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def batches(cls, programme):
        return ingest(programme, files("snap_qc"))

    @pytest.fixture(scope="class")
    @classmethod
    def decision(cls, programme):
        return programme.retrain()

    def test_every_row_is_stored(self, batches):
        assert batches.rows.sum() == 3904
        assert batches.quarantined.sum() == 0

    def test_a_model_of_2007_meets_the_errors_of_2017(self, decision):
        assert decision.train_years == (2007,)
        assert decision.test_year == 2017
        assert [each.errors for each in decision.classes.values()] == [138, 34]

    def test_it_is_not_promoted_and_the_report_says_what_is_lacking(self, decision):
        assert not decision.promoted
        assert "Too few cases" in Path(decision.report).read_text()

    def test_the_report_says_how_far_audits_were_restored(self, decision):
        assert "restored for 920 audits" in Path(decision.report).read_text()

    def test_no_remedy_closes_the_gap_on_so_few_audits(self, programme, tmp_path):
        """Whether the training year even shows the gap depends on which few audits are set aside."""
        decision = copy_of(programme, tmp_path / "copy").retrain(mitigate=True)
        assert [each.name for each in decision.mitigation.remedies if each.chosen] == ["unchanged"]
        assert decision.verdict == "fail"

    def test_the_same_audits_show_weak_recall_against_a_floor_worth_having(self, programme, tmp_path):
        copy = configure(copy_of(programme, tmp_path / "copy"), classes={"overpayment": {"min_recall": 0.3}})
        assert any(finding.detail.startswith("Weak recall") for finding in copy.retrain().findings)


def test_a_model_of_two_states_in_2017_finds_overpayments_in_34_in_2018(tmp_path):
    run = runpy.run_path(str(ROOT / "examples" / "snap_2018.py"))["run"]
    later = real_data("snap_national/fy2018_34states.csv")
    decision = run(tmp_path, later, [real_data(f"snap_qc/{state}17.csv") for state in ("ne", "nm")])
    assert (decision.train_years, decision.test_year) == ((2017,), 2018)
    assert [each.errors for each in decision.classes.values()] == [2039, 728]
    assert decision.classes["overpayment"].recall > 0.17
    assert decision.classes["overpayment"].auc > 0.74
    assert "optimistic" in Path(decision.report).read_text()


def test_a_guess_at_snap_files_leaves_out_what_is_protected_or_written_by_the_audit(tmp_path):
    audits = pd.read_csv(real_data("snap_qc/nm17.csv"), dtype=str).drop(columns="RENT")
    audits.to_csv(tmp_path / "audits.csv", index=False)
    drafted = init_from_files(tmp_path, [str(tmp_path / "audits.csv")], reading={}, columns={})
    config = load_config(drafted.config, Config)
    assert "it needs RENT" in drafted.advice
    assert (config.data.amount, config.data.year_starts) == ("AMTERR", 10)
    protected = {"FSNONCIT", "FSDIS", "FSNDIS", "FSNELDER", "FSELDER", "NONCIT_HEAD", "SEX2"}
    assert not {*protected, "ELEMENT1", "AMOUNT2", "FSBEN"} & set(config.features.names)


SNAP_LEAKS = {
    "data": {"amount": None, "tolerance": None, "tolerance_until": None},
    "features": {
        "numeric": ["AMTERR", "RAWBEN", "FSBEN", "CERTMTH"],
        "categorical": ["ELEMENT1", "STATE"],
        "built": None,
        "optional": None,
    },
}
SEATTLE_LEAKS = {"features": {"categorical": ["Arrest Flag", "Final Call Type"]}}


@pytest.mark.parametrize(
    ("name", "data", "changes", "named"),
    [
        ("snap-qc", "snap_qc", SNAP_LEAKS, ["'AMTERR'", "'ELEMENT1'", "'RAWBEN' minus 'FSBEN'"]),
        ("seattle", "seattle", SEATTLE_LEAKS, ["'Arrest Flag'"]),
    ],
    ids=["snap", "seattle"],
)
def test_the_leak_check_catches_what_the_audit_wrote(tmp_path, name, data, changes, named):
    programme = example(tmp_path, name, **changes)
    ingest(programme, files(data))
    with pytest.raises(DataError) as refusal:
        programme.retrain()
    found = [line for line in str(refusal.value).splitlines() if line.startswith("- ")]
    assert sorted(each for each in named for line in found if line.startswith(f"- {each}")) == sorted(named)
    assert len(found) == len(named)


@pytest.mark.parametrize(
    ("name", "roles", "left_out", "year"),
    [
        (
            "snap_qc",
            {"period": "YRMONTH", "outcome": "STATUS", "amount": "AMTERR"},
            {"FSNONCIT", "FSDIS", "FSNELDER", "ELEMENT1", "RAWBEN", "FSBEN"},
            2017,
        ),
        (
            "seattle",
            {"period": "Reported Date", "outcome": "Stop Resolution", "year_starts": 1},
            {"Arrest Flag", "Subject Age Group"},
            2021,
        ),
        (
            "census",
            {"period": "year", "outcome": "income_gt_50k", "year_starts": 1},
            {"hispanic_origin", "instance_weight"},
            1995,
        ),
    ],
    ids=["snap", "seattle", "census"],
)
def test_a_drafted_config_runs(tmp_path, name, roles, left_out, year):
    init_from_files(tmp_path / name, files(name), reading={}, columns={})
    programme = configure(tmp_path / name, training={"iterations": 15, "earlier_years": 0})
    config = programme.record.config()
    assert config.data.model_dump(include=set(roles)) == roles
    assert not left_out & set(config.features.names)
    ingest(programme, files(name))
    assert programme.retrain().test_year == year
