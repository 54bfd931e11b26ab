"""The ledger as a reviewer reads it."""

import pytest

from fairgate.ops.simulate import simulate_audits
from fairgate.site.history import describe_entry
from tests.site.support import client_for
from tests.support import command
from tests.workspaces import add


def test_a_persons_reason_is_set_apart_from_the_records_own_words(promoted):
    promoted.suspend(reason="a complaint")
    assert describe_entry(promoted.record.entries()[-1]).endswith("champion. Reason: “a complaint”")


@pytest.mark.slow
def test_the_history_and_the_command_say_what_a_retest_found(promoted):
    assert "No audit later than its test year is stored" in command(promoted.root, "retest").out
    add(promoted, simulate_audits(2023, 500))
    history = client_for(promoted, "viewer").get("/history").text
    assert "version 1 on the audits of 2023. It failed no block check." in history
    assert "Fairgate (fairgate)" not in history
    assert "It has met the audits of 2023, and failed no block check." in command(promoted.root, "retest").out
