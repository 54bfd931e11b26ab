"""What a purge leaves outside the files of rows."""

from fairgate.scoring import holding, run
from fairgate.storage.events import Actor
from tests.databases import agency_database
from tests.scoring.support import month_of_cases, risky
from tests.workspaces import WHY, save, workspace_of

CASES = risky(month_of_cases(), slice(0, 9))


def score(programme, cases, worklist=None):
    source = save(programme, cases)
    run.score_file(workspace_of(programme), source, None, worklist=worklist, actor=Actor.system_user())


def test_it_names_the_tables_that_lists_were_written_to(promoted, tmp_path, monkeypatch):
    agency_database(tmp_path, monkeypatch)
    case = [CASES.case_id.iloc[0]]
    assert promoted.purge(ids=case, reason=WHY, dry_run=True).worklist_tables == ()
    score(promoted, CASES, "sql:work")
    erasure = promoted.purge(ids=case, reason=WHY)
    assert erasure.worklist_tables == ("work",)
    assert "in your database: work." in "\n".join(erasure.lines())


def test_the_counts_of_a_file_with_one_case_do_not_outlive_it(promoted):
    def sizes():
        pools = holding._pools(workspace_of(promoted)).all()
        return sorted(counts.rows for pool in pools for counts in pool.files.values())

    score(promoted, CASES.iloc[[20]])
    score(promoted, CASES.iloc[100:300])
    promoted.purge(ids=[CASES.case_id.iloc[20]], reason=WHY, dry_run=True)
    assert sizes() == [1, 200]
    promoted.purge(ids=[CASES.case_id.iloc[20]], reason=WHY)
    assert sizes() == [200]
