"""Exit codes, and where an error is written."""

import socket
from importlib.metadata import version

import pytest

from fairgate.ops.simulate import simulate_audits
from tests.support import command, fairgate
from tests.workspaces import configure, save


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ingest", "absent.csv"], "does not exist"),
        (["approve", 9, "--reason", "x"], "no version 9"),
        (["rollback", "--reason", "x"], "no champion yet"),
        (["init", "--preset", "bam"], "exists already"),
        (["close-year", 1999], "No audit of 1999"),
    ],
)
def test_a_wrong_call_exits_with_2_and_one_json_object(stored, arguments, cause):
    finished = command(stored.root, *arguments, "--json")
    assert finished.code == 2
    assert cause in finished.json["error"]
    assert finished.json["error"] in finished.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["approve", 1], "--reason"),
        (["approve", "one"], "VERSION"),
        (["statsu"], "statsu"),
        (["status", "-x"], "-x"),
    ],
)
def test_a_call_that_cannot_be_parsed_gives_json_too(tmp_path, arguments, cause):
    finished = command(tmp_path, *arguments, "--json")
    assert finished.code == 2
    assert cause in finished.json["error"]


def test_the_version_needs_no_workspace(tmp_path):
    finished = command(tmp_path, "--version")
    assert (finished.code, finished.out) == (0, f"fairgate {version('fairgate')}\n")


def test_the_demo_refuses_a_folder_that_is_in_use(stored):
    """In a process of its own, since the demo changes its environment."""
    finished = fairgate(stored.root, "demo", "--json")
    assert finished.code == 2
    assert "is not empty" in finished.json["error"]
    assert finished.json["error"] in finished.err


def test_retraining_without_audits_is_refused_before_prefect_is_needed(empty, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/api")
        finished = command(empty.root, "retrain")
    assert finished.code == 3
    assert "No audits are stored" in finished.err


def test_a_mistyped_key_is_named(empty):
    finished = command(configure(empty, trainng={}).root, "status")
    assert finished.code == 2
    assert "Did you mean 'training'" in finished.err


def test_a_broken_record_exits_with_5(stored):
    next((stored.root / "store" / "rows").iterdir()).write_bytes(b"")
    finished = command(stored.root, "verify", "--json")
    assert finished.code == 5
    assert finished.json["ok"] is False


class TestARunOnRefusedData:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        return programme_at("stored")

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def finished(cls, programme):
        file = save(programme, simulate_audits(2023, 50).drop(columns="finding"))
        return command(programme.root, "run", file, "--json")

    def test_exits_with_3_and_says_why(self, finished):
        assert finished.code == 3
        assert finished.json["batches"][0]["status"] == "refused"
        assert "lacks the column 'finding'" in finished.err

    def test_stores_and_trains_nothing(self, programme, templates):
        assert programme.record.head() == templates["stored"].record.head()

    def test_raises_an_alert(self, programme):
        alerts = command(programme.root, "alerts", "--json").json["alerts"]
        assert [each["kind"] for each in alerts] == ["data_refused"]
