"""Whether a version awaits a signature has one answer, wherever it is asked."""

import pytest

from fairgate.audits.closing import withdraw
from fairgate.errors import UsageError
from fairgate.site.metrics import exposition
from fairgate.storage.events import FAIRGATE
from tests.site.support import client_for
from tests.workspaces import WHY, configure, workspace_of


def who_says_it_waits(programme, site):
    status, metrics = programme.status(), exposition(programme).decode().splitlines()
    said = {
        "status": "Awaiting a signature" in str(status),
        "json": status.pending == (1,),
        "decision": "needs a signature" in str(programme.decision(1)),
        "alert": any("awaits a signature" in each.message for each in programme.alerts.open()),
        "metric": any(
            each.startswith("fairgate_pending_reviews") and each.endswith("1.0") for each in metrics
        ),
        "site": "Review version 1" in site.get("/").text,
    }
    return [place for place, says in said.items() if says]


def test_a_config_edit_blocks_it_everywhere_until_it_is_undone(pending):
    site, config = client_for(pending, "reviewer"), pending.root / "fairgate.yaml"
    original = config.read_text()
    assert len(who_says_it_waits(pending, site)) == 6
    configure(pending, gate={"small_group": 0.01})
    assert who_says_it_waits(pending, site) == []
    assert "Version 1 cannot be approved as things stand. The policy has changed" in str(pending.status())
    assert [each.subject for each in pending.alerts.open()] == ["version 1, blocked"]
    config.write_text(original)
    assert len(who_says_it_waits(pending, site)) == 6
    assert [each.subject for each in pending.alerts.open()] == ["version 1"]


def test_so_do_changed_audits(pending):
    withdraw(workspace_of(pending), 3, reason=WHY, actor=FAIRGATE)
    assert who_says_it_waits(pending, client_for(pending, "reviewer")) == []
    assert "The audits have changed" in pending.status().blocked[0].obstacle
    with pytest.raises(UsageError, match="The audits have changed"):
        pending.approve(1, reason=WHY)


def test_a_typo_in_the_config_blocks_it_and_does_not_hide_the_service(pending):
    (pending.root / "fairgate.yaml").write_text("trainng: {}\n")
    assert "until the config is mended" in pending.service().blocked[0].obstacle
    assert [each.subject for each in pending.alerts.open()] == ["version 1, blocked"]


def test_a_lost_file_blocks_it_and_does_not_hide_the_service(pending):
    for path in (pending.root / "store" / "policies").iterdir():
        path.unlink()
    assert "is missing" in pending.service().blocked[0].obstacle
