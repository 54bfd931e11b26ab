"""Reviewers who act at the same time, or on a broken config, with a shared database."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from fairgate.core.errors import ExitCode, UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.storage.events import ChampionRolledBack, VersionSigned
from tests.site.support import approval, client_for, sign_in
from tests.support import wait_until
from tests.system.production.support import PASSWORD, SIGNED, CommandLine
from tests.workspaces import WHY, add_years, sign


class TestReviewers:
    @pytest.fixture
    def run(self, services, tmp_path):
        return CommandLine(services, tmp_path, f"reviewed-{tmp_path.name}")

    @pytest.fixture
    def officer(self, services, run, monkeypatch):
        """A reviewer who uses the API in this process. Version 1 awaits a signature."""
        for name, value in services.env.items():
            monkeypatch.setenv(name, value)
        run.programme.accounts.set("officer", "reviewer", PASSWORD)
        add_years(run.programme, 2020, 2021, 2022).retrain()
        return run.programme.sign_in("officer", PASSWORD)

    def test_of_two_approvals_at_once_one_wins(self, services, run, officer):
        (refusal,) = errors_of_two_at_once(services, lambda: sign(officer, 1))
        assert isinstance(refusal, UsageError)
        assert len(events_of(officer, VersionSigned)) == 1
        assert services.champion_in_mlflow(run.root.name) == "1"

    def test_of_two_reviewers_who_sign_at_once_on_the_site_one_wins_and_the_other_is_told(
        self, services, run, officer
    ):
        reviewers, answered = [], {}
        for name in ("first", "second"):
            run.programme.accounts.set(name, "reviewer", PASSWORD)
            client = client_for(run.programme)
            sign_in(client, name, PASSWORD)
            reviewers.append((name, client, approval(client, officer)))

        def sign_on_the_site():
            name, client, form = reviewers.pop()
            answered[name] = client.post("/decisions/1/approve", data=form)

        assert errors_of_two_at_once(services, sign_on_the_site) == []
        assert len(events_of(officer, VersionSigned)) == 1
        winner = officer.review(1).signature.actor.name
        assert answered.pop(winner).status_code == 303
        (refusal,) = answered.values()
        assert "Your decision was not recorded" in refusal.text
        assert f"Approved by {winner}" in refusal.text
        assert services.champion_in_mlflow(run.root.name) == "1"

    def test_of_two_rollbacks_at_once_one_wins(self, services, run, officer):
        sign(officer, 1)
        for year in (2023, 2024):
            add_years(officer, year).retrain()
        assert officer.service().champion == 3
        (refusal,) = errors_of_two_at_once(services, lambda: officer.rollback(reason=WHY))
        assert isinstance(refusal, UsageError)
        assert len(events_of(officer, ChampionRolledBack)) == 1
        assert officer.service().champion == 2
        assert services.champion_in_mlflow(run.root.name) == "2"

    def test_a_reviewer_stops_one_programme_despite_a_typo_in_its_config(
        self, services, run, officer, serving, tmp_path
    ):
        sign(officer, 1)
        assert services.champion_in_mlflow(run.root.name) == "1"
        config = run.root / "fairgate.yaml"
        correct = config.read_text()
        config.write_text(correct.replace("\nclasses:", "\nclasses"))
        assert run("status").code == ExitCode.USAGE

        assert "reviewer's account" in run("suspend", "--reason", WHY).err
        assert run("suspend", *SIGNED).json["suspended"]
        assert services.champion_in_mlflow(run.root.name) is None

        config.write_text(correct)
        with pytest.raises(UsageError, match="suspended"):
            officer.score(simulate_audits(2023, 500), out=tmp_path / "scores.csv")
        assert not (tmp_path / "scores.csv").exists()

        other = serving.programme.status()
        assert other.serving
        assert len(other.batches) == 3
        assert services.champion_in_mlflow("serving") == "1"


def events_of(programme, kind):
    return [entry.event for entry in programme.record.entries() if isinstance(entry.event, kind)]


def errors_of_two_at_once(services, action):
    """Do it twice. The ledger takes no entry until both have read it and are waiting to write."""
    engine = sa.create_engine(services.env["FAIRGATE_DATABASE_URL"], poolclass=sa.NullPool)
    waiting = sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")
    with ThreadPoolExecutor() as pool, engine.begin() as connection:
        connection.execute(sa.text("LOCK TABLE ledger IN EXCLUSIVE MODE"))
        attempts = [pool.submit(action) for _ in range(2)]
        wait_until(lambda: connection.scalar(waiting) == 2)
    return [attempt.exception() for attempt in attempts if attempt.exception()]
