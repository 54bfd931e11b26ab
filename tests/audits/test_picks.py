"""A model's own picks are never taken for random audits."""

import numpy as np
import pandas as pd
import pytest

from fairgate.audits import batch, ingest
from fairgate.audits.stored import MissingColumns
from fairgate.errors import DataError
from fairgate.ops.simulate import simulate_audits
from fairgate.storage.events import BatchStored
from tests.support import command
from tests.workspaces import WHY, add, add_years, configure, copy_of, rows_by_year, save, unfair_year

SELECTION = {"selection": {"column": "how", "random": ["at random"]}}
CASES = simulate_audits(2023, 6000)


@pytest.fixture(scope="module")
def scoring(programme_at):
    """A programme that has scored CASES, and which of them it flagged."""
    programme = programme_at("promoted")
    out = programme.root.with_name("scores.csv")
    programme.score(save(programme, CASES.drop(columns=["finding", "amount"])), out=out)
    return programme, pd.read_csv(out).flag.notna().to_numpy()


@pytest.fixture
def scored(scoring, tmp_path):
    return copy_of(scoring[0], tmp_path / "scored")


@pytest.fixture
def flagged(scoring):
    return scoring[1]


@pytest.fixture
def picks(flagged):
    return CASES[flagged]


@pytest.mark.slow
def test_ingest_refuses_them_and_points_to_findings(scored, picks):
    result = add(scored, picks)
    assert result.status == "refused"
    assert f"Version 1 flagged 100% of {len(picks):,} of these cases" in result.problems[0]
    assert "`fairgate findings FILE`" in result.problems[0]
    assert 2023 not in rows_by_year(scored)


@pytest.mark.slow
def test_validate_refuses_them(scored, picks):
    done = command(scored.root, "validate", save(scored, picks))
    assert done.code
    assert "not random audits" in done.out + done.err


@pytest.mark.slow
def test_monitor_refuses_them(scored, picks):
    with pytest.raises(DataError, match="fairgate findings"):
        scored.monitor(picks)
    assert not scored.record.windows()


@pytest.mark.slow
def test_a_random_sample_of_the_scored_cases_is_taken(scored):
    sample = CASES.sample(1000, random_state=0)
    assert scored.monitor(sample).reports
    result = add(scored, sample)
    assert result.status == "accepted"
    assert "random" not in " ".join(result.notes)


@pytest.mark.slow
def test_random_audits_do_not_hide_them(scored, picks):
    both = pd.concat([CASES.sample(1500, random_state=0), picks[:500]]).drop_duplicates("case_id")
    assert add(scored, both).status == "refused"


@pytest.mark.slow
def test_pending_cases_do_not_hide_them(scored, flagged):
    assert add(scored, CASES.assign(finding=CASES.finding.where(flagged, "pending"))).status == "refused"


@pytest.mark.slow
def test_stored_audits_that_are_sent_again_do_not_hide_them(scored, picks):
    add(scored, CASES[:4000], "first.csv")
    assert add(scored, pd.concat([CASES[:4000], picks[-60:]])).status == "refused"


@pytest.mark.slow
def test_a_few_at_a_time_are_refused_together(scored, picks):
    picks = picks.assign(weight=1)
    results = [add(scored, picks[start : start + 3], f"{start}.csv") for start in (0, 3, 6)]
    assert results[0].status == "accepted"
    assert "should be withdrawn too: 4" in results[-1].problems[0]


@pytest.mark.slow
def test_a_correction_of_flagged_audits_is_taken(scored, picks):
    add(scored, CASES[:2000], "first.csv")
    assert add(scored, picks[:50].assign(finding="Wrong issue"), replace=True).status == "accepted"


@pytest.mark.slow
def test_a_sample_whose_weights_undo_the_choice_is_taken(scored, picks, flagged):
    others = CASES[~flagged][::10]
    assert add(scored, pd.concat([picks.assign(weight=1), others.assign(weight=10)])).status == "accepted"


@pytest.mark.slow
def test_they_are_refused_where_no_scores_were_kept(promoted, picks):
    assert "would flag" in add(promoted, picks).problems[0]


@pytest.mark.slow
def test_a_year_in_which_far_more_is_flagged_is_taken(promoted):
    assert add(promoted, unfair_year(2023, 2000)).status == "accepted"


@pytest.mark.slow
def test_calling_them_random_does_not_help(scored, picks):
    result = add(configure(scored, data=SELECTION), picks.assign(how="at random"))
    assert "though `data.selection` marks them so" in result.problems[0]


@pytest.mark.slow
def test_adding_selection_takes_one_step_and_loosens_nothing(scored, flagged):
    programme = configure(scored, data=SELECTION)
    how = np.where(CASES.index < 4000, "at random", "flagged")
    result = add(programme, CASES.assign(how=how)[(how == "at random") | flagged])
    assert result.not_random == flagged[4000:].sum()
    decision = programme.retrain()
    assert decision.promoted
    assert "count as random: 1, 2, 3" in " ".join(decision.notes)
    assert programme.retest().untested == ()


@pytest.mark.slow
def test_naming_another_column_does_not_make_stored_picks_random(scored, picks):
    add(configure(scored, data=SELECTION), picks.assign(how="flagged"))
    with pytest.raises(MissingColumns, match="Batch 4"):
        configure(scored, data={"selection": {"column": "chosen"}}).retrain(year=2023)


@pytest.mark.slow
def test_picks_that_an_earlier_release_stored_train_no_model(scored, picks, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(batch, "check_batch_is_random", lambda *_, **__: [])
        earlier.setattr(
            ingest, "BatchStored", lambda **fields: BatchStored(**fields | {"checked_for_picks": False})
        )
        add(scored, picks)
    add_years(scored, 2024)
    with pytest.raises(DataError, match="fairgate withdraw 4"):
        scored.retrain()
    scored.withdraw(4, reason=WHY)
    assert scored.retrain().version == 2


@pytest.fixture(scope="module")
def sampled(programme_at):
    """A programme that has drawn a follow-up sample from CASES, and its cases with their outcomes."""
    programme = programme_at("promoted")
    out = programme.root.with_name("sheet.csv")
    programme.sample(1, save(programme, CASES.drop(columns=["finding", "amount"])), audits=300, out=out)
    return programme, CASES[CASES.case_id.isin(pd.read_csv(out).case_id)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "send",
    [
        lambda drawn: drawn,
        lambda drawn: drawn[["case_id", "key_week", "finding", "amount"]],
        lambda drawn: drawn[["case_id", "finding"]],
        lambda drawn: pd.concat([CASES.sample(1000, random_state=0), drawn]).drop_duplicates("case_id"),
    ],
    ids=["whole rows", "its sheet", "id and outcome", "among random audits"],
)
def test_a_follow_up_sample_is_refused_and_named(sampled, send):
    programme, drawn = sampled
    result = add(programme, send(drawn))
    assert result.status == "refused"
    assert "`fairgate findings FILE --sample 1`" in result.problems[0]


@pytest.mark.slow
def test_a_follow_up_sample_is_not_monitored_as_random_audits(sampled):
    programme, drawn = sampled
    with pytest.raises(DataError, match="--sample 1"):
        programme.monitor(drawn)


@pytest.mark.slow
def test_random_audits_may_share_cases_with_a_follow_up_sample(sampled):
    programme, drawn = sampled
    audits = CASES.sample(1000, random_state=0)
    assert audits.case_id.isin(drawn.case_id).sum() > 30
    (result,) = programme.validate(audits)
    assert result.status == "accepted"
