import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairgate.audits.retention import place_hold, purge
from fairgate.core.clock import today
from fairgate.errors import UsageError
from fairgate.promotion.service import rollback
from fairgate.promotion.version import ModelVersion
from fairgate.scoring import notice
from fairgate.storage.events import Actor
from tests.markers import MARKER, files_holding
from tests.scoring.support import beside, month_of_cases, score
from tests.workspaces import HOSTILE, WHY, configure, workspace_of

CASES = month_of_cases(cases=100)
CASES.loc[0, ["job_contacts", "separation", "claim_date"]] = [0, "Quit", "2022-07-20"]
CASES.loc[1, ["job_contacts", "separation", "employers"]] = [5, "Laid off", 1]
FLAGGED, UNFLAGGED = CASES.case_id[:2]
SIGNED = {"reason": WHY, "actor": Actor.system_user()}


def notice_of(programme, case=FLAGGED, **options):
    return Path(programme.notice(case, out=beside(programme, "notice.html"), **options)).read_text()


def test_a_notice_gives_what_an_appeal_needs(promoted):
    scores = pd.read_csv(score(promoted, CASES, reasons=False).out)
    champion = ModelVersion.champion(workspace_of(promoted).snapshot())
    cutoff = next(each for each in champion.bundle.manifest.cutoffs.cutoffs if each.label == 1)
    page = notice_of(promoted)
    assert f"{scores.p_overpayment[0]:.1%}" in page
    assert f"{cutoff.probability:.1%}" in page
    assert f"{CASES.base_period_wage[0]:,.0f}" in page
    assert f"{Actor.system_user().name} signed" in page
    assert promoted.record.config().about.appeal in page


def test_the_sizes_add_up_to_the_difference_between_two_scores(promoted, monkeypatch):
    flagged = pd.read_csv(score(promoted, CASES).out).query("flag == 'overpayment'")[:3]
    sums = []
    monkeypatch.setattr(
        notice, "render", lambda _, factors, **__: sums.append(sum(each.log_factor for each in factors)) or ""
    )
    for case in flagged.case_id:
        notice_of(promoted, case)
    assert np.diff(sums) == pytest.approx(
        np.diff(np.log(flagged.p_overpayment / flagged.p_correct)), abs=1e-5
    )


def test_a_notice_outlasts_its_champion_and_its_config(succeeded):
    score(configure(succeeded, labels={"job_contacts": {"label": "jobs applied for"}}), CASES)
    before = notice_of(succeeded)
    rollback(workspace_of(succeeded), None, **SIGNED)
    configure(succeeded, labels=None, about={"owner": "Another office"}, data={"id": "claim"})
    assert "jobs applied for" in before
    assert notice_of(succeeded) == before


def test_a_notice_also_gives_a_newer_way_to_appeal(promoted):
    score(promoted, CASES)
    assert "Write to the tribunal." in notice_of(
        configure(promoted, about={"appeal": "Write to the tribunal."})
    )


def test_a_notice_is_for_the_flag_that_was_sent_unless_a_period_is_named(promoted):
    score(promoted, pd.concat([CASES, CASES.assign(key_week="2023-01-22")]), worklist="list.csv")
    assert "2023-01-15" in notice_of(promoted)
    assert "left off the list" in notice_of(promoted, period="2023-01-22")


def test_a_notice_says_when_a_mended_file_dropped_the_flag(promoted):
    score(promoted, CASES, worklist="list.csv")
    mended = CASES[:1].assign(job_contacts=5, separation="Laid off")
    assert score(promoted, mended, worklist="list.csv").withdrawn == 1
    assert "was not picked that time" in notice_of(promoted)
    assert "was taken off it on" in notice_of(promoted)


def test_a_notice_says_when_its_flag_was_never_on_a_list(promoted):
    score(promoted, CASES)
    assert "was not put on a list" in notice_of(promoted)


@pytest.mark.parametrize(
    ("case", "cause"), [(UNFLAGGED, "was not flagged"), ("never scored", "never scored")]
)
def test_there_is_no_notice_without_a_flag(promoted, case, cause):
    score(promoted, CASES)
    with pytest.raises(UsageError, match=cause):
        notice_of(promoted, case)


def test_text_stays_text_in_a_notice(promoted):
    programme = configure(promoted, about={"appeal": HOSTILE}, labels={"job_contacts": {"label": HOSTILE}})
    score(programme, CASES[:1].assign(case_id=HOSTILE, filing_method=HOSTILE))
    page = notice_of(programme, HOSTILE)
    assert HOSTILE not in page
    assert len(re.findall("&lt;/script&gt;", page)) == 4


def with_marker(case):
    return CASES.assign(filing_method=CASES.filing_method.mask(CASES.case_id == case, MARKER))


def test_no_value_of_an_unflagged_case_is_kept(promoted):
    score(promoted, with_marker(UNFLAGGED))
    assert files_holding(promoted.root) == []


def test_a_purge_erases_what_was_kept_for_a_notice(promoted):
    score(promoted, with_marker(FLAGGED))
    assert files_holding(promoted.root)
    purge(workspace_of(promoted), ids=[FLAGGED], **SIGNED)
    assert files_holding(promoted.root) == []
    assert files_holding(promoted.root, FLAGGED) == []


def test_a_legal_hold_keeps_a_notice_possible(promoted):
    score(promoted, with_marker(FLAGGED))
    place_hold(workspace_of(promoted), ids=[FLAGGED], years=[], **SIGNED)
    purge(workspace_of(promoted), before=today(), **SIGNED)
    assert MARKER in notice_of(promoted)
