"""The ledger as a reviewer reads it."""

import re

import pytest

from fairgate.ops.simulate import simulate_audits
from fairgate.site.wording import describe_entry
from fairgate.storage.events import FAIRGATE, YearClosed
from tests.site.support import client_for
from tests.support import command
from tests.workspaces import WHY, add, workspace_of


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


@pytest.fixture(scope="module")
def long_history(programme_at):
    """A viewer of 250 entries."""
    programme = programme_at("empty")
    with workspace_of(programme).transaction() as ledger:
        for _ in range(250):
            ledger.append(YearClosed(year=2020, reason=WHY), FAIRGATE)
    return client_for(programme, "viewer")


def numbers_on(page):
    return [int(number) for number in re.findall(r'id="entry-(\d+)"', page)]


def link_on(page, words):
    found = re.search(f'<a href="([^"]+)">{words}</a>', page)
    return found and found[1]


def test_older_pages_show_every_entry_once_and_newer_ones_lead_back(long_history):
    pages = [long_history.get("/history").text]
    while older := link_on(pages[-1], "Older"):
        pages.append(long_history.get(older).text)
    assert [len(numbers_on(page)) for page in pages] == [100, 100, 50]
    assert numbers_on("".join(pages)) == list(range(250, 0, -1))
    assert link_on(pages[0], "Newer") is None
    assert numbers_on(long_history.get(link_on(pages[2], "Newer")).text) == numbers_on(pages[1])


def test_a_page_can_start_at_any_entry(long_history):
    page = long_history.get("/history?entry=220").text
    assert numbers_on(page)[0] == 220
    assert numbers_on(long_history.get(link_on(page, "Newer")).text)[0] == 250


def test_the_front_page_links_to_an_entry_however_old(long_history):
    link = link_on(long_history.get("/?recorded=7").text, "entry 7")
    assert 7 in numbers_on(long_history.get(link).text)


@pytest.mark.parametrize("entry", [0, -1, 251, "one"])
def test_an_entry_that_does_not_exist_is_not_found(long_history, entry):
    assert long_history.get(f"/history?entry={entry}").status_code == 404


def test_an_empty_history_has_a_page(empty):
    assert "Nothing has been recorded yet" in client_for(empty, "viewer").get("/history").text
