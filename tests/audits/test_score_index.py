"""`explain` with the index must answer as it does from every file."""

import random
import shutil

import pandas as pd
import pytest

from fairgate.audits import score_index
from fairgate.audits.retention import purge
from fairgate.audits.score_index import files_without, update_index
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.scoring import explain
from fairgate.storage.events import FAIRGATE, CasesScored
from fairgate.storage.files import FileStore
from fairgate.storage.rows import put_rows
from tests.scoring.support import month_of_cases, score
from tests.workspaces import WHY, configure, workspace_of


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr(score_index, "GROUP", 3)


@pytest.fixture
def programme(tmp_path):
    return configure(tmp_path / "programme")


def keep_scores(programme, *parts):
    """Record a run with these ids in each part, as a Fairgate without the index did."""
    with workspace_of(programme).transaction() as ledger:
        stored = []
        for ids in parts:
            rows = pd.DataFrame({ID: pd.array(ids, "str"), YEAR: 2023, PERIOD: pd.Timestamp(2023, 1, 1)})
            rows = rows.assign(row=range(len(ids)), flag=None, problem=None, run=len(ledger.state.entries))
            stored.append(put_rows(ledger.files, "scores", rows))
        run = CasesScored(version=1, file="cases.csv", run_hash="", rows=0, flagged=0, parts=tuple(stored))
        ledger.append(run, FAIRGATE)


@pytest.fixture
def scored(programme):
    """Seven files, of which the first six are indexed."""
    for number in range(7):
        keep_scores(programme, [f"own-{number}", "everywhere"])
    update_index(workspace_of(programme))
    return programme


def segments(programme):
    return sorted((programme.root / "store" / "index").glob("*"))


def erase(programme, case):
    purge(workspace_of(programme), ids=[case], reason=WHY, actor=FAIRGATE)


def opened_for(programme, case):
    opened, get = [], FileStore.get
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FileStore, "get", lambda store, file: opened.append(file.key) or get(store, file))
        programme.explain(case)
    return sum(key.startswith("scores/") for key in opened)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_answers_are_those_from_every_file(programme, seed):
    chance = random.Random(seed)
    ids = ["1", "01", "001", "2", "007|01", "7|1", "0A", "A", "Ä", "a b"]
    answered = 0
    for step in range(14):
        keep_scores(programme, *(chance.sample([*ids, None], 2) for _ in range(chance.randint(1, 2))))
        if step % 5 == 4:
            erase(programme, chance.choice(ids))
        for case in chance.sample([*ids, "0002", "never", ""], 2):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(explain, "files_without", lambda *_: set())
                expected = programme.explain(case)
            assert programme.explain(case) == expected
            answered += bool(expected)
    assert answered > 10
    assert programme.verify().ok


def test_only_a_case_s_own_files_and_the_newest_are_opened(scored):
    assert opened_for(scored, "own-1") == 2
    assert opened_for(scored, "never") == 1
    assert len(scored.explain("everywhere")) == 7


@pytest.mark.slow
def test_scoring_keeps_the_index_up(promoted):
    for month in (1, 2, 3):
        score(promoted, month_of_cases(f"2023-0{month}-15", seed=month))
    assert opened_for(promoted, "2023-2-0000003") == 1
    assert len(promoted.explain("2023-2-0000003")) == 1


@pytest.mark.parametrize("harm", ["absent", "empty", "cut short", "swapped"])
def test_a_segment_that_cannot_be_used_is_made_afresh(scored, harm):
    first, second = segments(scored)
    whole = first.read_bytes()
    first.write_bytes({"cut short": whole[:-30], "swapped": second.read_bytes()}.get(harm, b""))
    if harm == "absent":
        first.unlink()
    assert len(scored.explain("everywhere")) == 7
    assert first.read_bytes() == whole


@pytest.mark.slow
def test_no_damaged_byte_hides_a_file(scored, monkeypatch):
    monkeypatch.setattr(score_index, "_write", lambda *_: None)
    snapshot, path = workspace_of(scored).snapshot(), segments(scored)[0]
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        assert files_without(snapshot, pd.Series(["everywhere"])) == set()


def test_segments_of_another_version_are_not_used(scored, monkeypatch):
    theirs = segments(scored)
    monkeypatch.setattr(score_index, "_method", lambda: "another")
    assert len(scored.explain("everywhere")) == 7
    erase(scored, "never")
    assert len(segments(scored)) == 2
    assert not set(theirs) & set(segments(scored))


def test_a_store_that_cannot_take_an_index_still_answers(scored):
    shutil.rmtree(scored.root / "store" / "index")
    (scored.root / "store" / "index").touch()
    assert len(scored.explain("everywhere")) == 7


def test_a_purge_erases_the_segment_that_knew_the_case(scored):
    before = set(segments(scored))
    erase(scored, "own-1")
    assert len(before - set(segments(scored))) == 1
    assert len(files_without(workspace_of(scored).snapshot(), pd.Series(["own-1"]))) == 6


def test_a_segment_that_was_built_before_a_purge_is_not_stored_after_it(scored, monkeypatch):
    build = score_index._Segment.build

    def build_and_be_overtaken(segment):
        content = build(segment)
        monkeypatch.setattr(score_index._Segment, "build", build)
        erase(scored, "everywhere")
        return content

    before = segments(scored)
    shutil.rmtree(before[0].parent)
    monkeypatch.setattr(score_index._Segment, "build", build_and_be_overtaken)
    update_index(workspace_of(scored))
    assert len(segments(scored)) == 2
    assert not set(before) & set(segments(scored))


def test_verify_finds_and_mends_a_well_formed_segment_that_is_wrong(scored):
    shutil.rmtree(scored.root / "store" / "index")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(score_index, "get_rows", lambda *_: pd.DataFrame())
        update_index(workspace_of(scored))
    assert [("does not match the kept scores" in each) for each in scored.verify().problems] == [True, True]
    assert scored.verify(repair=True).ok
    assert len(scored.explain("everywhere")) == 7


def test_verify_still_opens_the_files_that_explain_skips(scored):
    path = sorted((scored.root / "store" / "scores").iterdir())[0]
    path.write_bytes(path.read_bytes() + b" ")
    (problem,) = scored.verify().problems
    assert "was altered" in problem
