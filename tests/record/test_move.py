"""`migrate --copy`, to SQLite and a folder. `tests/system/production/test_move.py` has the real services."""

from contextlib import contextmanager

import mlflow
import pytest

from fairgate.errors import RecordError, UsageError
from fairgate.record import move
from fairgate.registry.client import local_uri
from fairgate.storage.files import FileStore
from tests.scoring.support import month_of_cases, score
from tests.site.support import PASSWORD
from tests.support import command
from tests.workspaces import WHY, configure, small_config, state_of


@pytest.fixture
def shared(tmp_path):
    @contextmanager
    def variables(name="shared"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FAIRGATE_DATABASE_URL", f"sqlite:///{tmp_path}/{name}.db")
            patch.setenv("FAIRGATE_FILES_URL", str(tmp_path / name))
            yield

    return variables


def scores(programme):
    try:
        return bool(score(programme, month_of_cases(), reasons=False).rows)
    except UsageError:
        return False


def test_a_record_that_is_not_copied_yet_is_not_called_broken(promoted, shared):
    with shared():
        assert "--copy" in command(promoted.root, "migrate").err
        said = command(promoted.root, "verify")
    assert "fairgate migrate --copy" in said.err
    assert "BROKEN" not in said.out + said.err


def test_everything_arrives_and_only_the_shared_record_serves(promoted, shared):
    promoted.accounts.set("officer", "reviewer", PASSWORD)
    head, cases = promoted.record.head(), month_of_cases()
    client = mlflow.MlflowClient(*[local_uri(promoted.root / "store")] * 2)
    assert promoted.verify().ok  # This also points the copied MLflow at its own files.
    model = client.get_model_version_download_uri(small_config()["name"], "1")
    loaded = mlflow.pyfunc.load_model(model)
    with shared():
        copied = command(promoted.root, "migrate", "--copy", "--json").json["copied"]
        assert (copied["head"], copied["accounts"], copied["models"]) == (head, 1, 1)
        assert promoted.verify(replay=1).ok
        assert scores(promoted)
        assert len(mlflow.pyfunc.load_model(model).predict(cases)) == len(cases)
        promoted.sign_in("officer", PASSWORD).suspend(reason=WHY)
    with pytest.raises(UsageError, match="moved to shared services"):
        promoted.score(cases)
    with pytest.raises(UsageError, match="moved to shared services"):
        loaded.predict(cases)


@pytest.mark.parametrize(
    ("owner", "step"), [(FileStore, "put_copy"), (move, "_insert_documents"), (move, "mark_head")]
)
def test_after_a_crash_at_most_one_record_serves_and_a_rerun_finishes(promoted, shared, owner, step):
    with shared(), pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(owner, step, lambda *_: 1 / 0)
        promoted.operations.copy_to_services()
    here = scores(promoted)
    with shared():
        assert (here, scores(promoted)) == (step == "put_copy", step == "mark_head")
        promoted.operations.copy_to_services()
        assert len(state_of(promoted).runs) == (step != "_insert_documents")
        assert scores(promoted)
    assert not scores(promoted)


def test_a_rerun_brings_back_nothing_that_was_erased_and_makes_no_second_copy(stored, shared, tmp_path):
    stored.accounts.set("officer", "reviewer", PASSWORD)
    with shared():
        stored.operations.copy_to_services()
        stored.sign_in("officer", PASSWORD).purge(before=state_of(stored).entries[0].at.date(), reason=WHY)
        stored.accounts.remove("officer")
        stored.operations.copy_to_services()
        assert (list(tmp_path.glob("shared/*/rows/*")), stored.accounts.all()) == ([], [])
    with shared("another"), pytest.raises(UsageError, match="may have gone on there"):
        stored.operations.copy_to_services()


def test_another_record_of_that_name_is_not_overwritten(stored, shared, tmp_path):
    with shared():
        other = configure(tmp_path / "other")
        other.operations.migrate()
        other.accounts.set("officer", "reviewer", PASSWORD)
        other.sign_in("officer", PASSWORD).hold(years=[2020], reason=WHY)
        with pytest.raises(UsageError, match="another record"):
            stored.operations.copy_to_services()
    assert stored.verify().ok


def test_a_damaged_record_is_not_copied_or_closed(stored, shared):
    next((stored.root / "store/rows").iterdir()).write_bytes(b"x")
    with shared(), pytest.raises(RecordError, match="Nothing was copied"):
        stored.operations.copy_to_services()
    assert state_of(stored).batches
