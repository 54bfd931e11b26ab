"""A reviewer in a real browser, with markup in a group's name."""

import re
from datetime import UTC, datetime

import pytest
import time_machine
from playwright.sync_api import expect

from fairgate.ops.simulate import simulate_audits
from fairgate.storage.accounts import SESSION_LASTS
from tests.site.support import (
    PASSWORD,
    enter,
    fill_decision,
    follow,
    press,
    send_twice,
    served,
    type_password,
)
from tests.workspaces import HOSTILE, WHY, add, configure, copy_of, sign, unaudited

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def in_review(programme_at):
    groups = {"sex": {"values": {"women": None, HOSTILE: ["F"]}}}
    programme = programme_at("stored", gate={"limits": None}, groups=groups)
    assert programme.retrain().verdict == "review"
    return programme


@pytest.fixture
def waiting(in_review, tmp_path, page):
    """The programme, with the browser on the page of its waiting version."""
    programme = copy_of(in_review, tmp_path / "programme")
    with served(programme) as address:
        enter(page, f"{address}/decisions/1")
        yield programme


@pytest.fixture(scope="module")
def monitored(in_review, tmp_path_factory):
    programme = copy_of(in_review, tmp_path_factory.mktemp("monitored") / "programme")
    sign(programme, 1)
    programme.monitor(unaudited(2023, 1000).assign(state=HOSTILE))
    return programme


@pytest.fixture(scope="module")
def monitored_site(monitored):
    with served(monitored) as address:
        yield address


def test_a_reviewer_reads_confirms_and_finds_each_point_whole(waiting, page):
    press(page, "Read the report")
    page.get_by_text("Review: a person must decide").wait_for()
    follow(page, "Approve or reject version 1")
    expect(page.locator("label", has_text=HOSTILE).first).to_be_visible()

    page.get_by_role("radio", name="Approve").check()
    page.get_by_label("Your reason").fill(f"Accepted {HOSTILE}")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("tick every open point")

    fill_decision(page, "Approve", f"Accepted {HOSTILE}")
    press(page, "Continue")
    decision = waiting.decision(1)
    expect(page.locator("main li")).to_have_text(decision.to_acknowledge)
    expect(page.locator("blockquote")).to_have_text(f"Accepted {HOSTILE}")
    assert decision.standing == "pending"

    press(page, "Change something")
    press(page, "Continue")
    send_twice(page, "approve")
    press(page, "Sign and approve version 1")
    expect(page.get_by_role("status")).to_contain_text(
        f"Approved version 1. Reason: “Accepted {HOSTILE}”", timeout=30_000
    )
    expect(page.get_by_role("alert")).to_have_count(0)

    follow(page, "See its decision")
    expect(page.locator("main li")).to_have_text(decision.to_acknowledge)
    recorded = " ".join(waiting.review(1).signature.event.acknowledged)
    assert any(finding.detail for finding in decision.findings)
    assert all(each.message in recorded and each.detail in recorded for each in decision.findings)


def test_enter_signs_nothing_and_a_rejection_is_confirmed_as_one(waiting, page):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    fill_decision(page, "Approve", "I reject this")
    page.get_by_role("checkbox").last.press("Enter")
    page.get_by_role("radio", name="Reject").check()
    press(page, "Continue")
    page.get_by_text("You are about to reject version 1").wait_for()
    page.keyboard.press("Enter")
    assert waiting.decision(1).standing == "pending"
    press(page, "Sign and reject")
    page.get_by_text("Rejected version 1. Reason: “I reject this").wait_for()
    assert [url.rpartition("/")[2] for url in posts] == ["confirm", "reject"]


def test_an_ended_session_says_so_and_keeps_what_was_typed(waiting, page):
    fill_decision(page, "Approve", "A long story.")
    press(page, "Continue")
    page.get_by_text("You are about to approve").wait_for()
    with time_machine.travel(datetime.now(UTC) + SESSION_LASTS):
        press(page, "Sign and approve")
        page.get_by_text("nothing was recorded").wait_for()
        type_password(page)
        expect(page.get_by_label("Your reason")).to_have_value("A long story.", timeout=30_000)
    expect(page.get_by_role("alert")).to_contain_text("nothing was recorded")
    assert all(box.is_checked() for box in page.get_by_role("checkbox").all())
    assert waiting.decision(1).standing == "pending"


def test_a_draft_from_an_ended_session_goes_to_nobody_else(waiting, page):
    waiting.accounts.set("colleague", "reviewer", PASSWORD)
    fill_decision(page, "Approve", "A long story.")
    page.context.clear_cookies()
    press(page, "Continue")
    type_password(page, name="colleague")
    expect(page.get_by_label("Your reason")).to_have_value("", timeout=30_000)
    assert not any(box.is_checked() for box in page.get_by_role("checkbox").all())
    assert "A long story" not in page.content()


@pytest.mark.parametrize("name", ["officer", "colleague"])
def test_signing_in_from_another_tab_gives_the_form_back_to_the_same_person(waiting, page, name):
    waiting.accounts.set("colleague", "reviewer", PASSWORD)
    fill_decision(page, "Approve", "A long story.")
    # The request shares the page's cookies, as another tab would.
    login = page.url.replace("/decisions/1", "/login")
    (csrf,) = re.findall(r'name="csrf" value="(\w+)"', page.request.get(login).text())
    page.request.post(login, form={"name": name, "password": PASSWORD, "csrf": csrf}, max_redirects=0)
    press(page, "Continue")
    if name == "officer":
        expect(page.get_by_role("alert")).to_contain_text("nothing was recorded", timeout=30_000)
        press(page, "Continue")
        expect(page.locator("blockquote")).to_have_text("A long story.", timeout=30_000)
    else:
        expect(page.get_by_role("alert")).to_contain_text("Someone else was signed in")
        assert "A long story" not in page.content()


def test_reading_the_report_in_the_middle_of_the_form_keeps_it(waiting, page):
    fill_decision(page, "Approve", "Half a story")
    press(page, "Read the report")
    follow(page, "Approve or reject version 1")
    expect(page.get_by_label("Your reason")).to_have_value("Half a story", timeout=30_000)
    assert all(box.is_checked() for box in page.get_by_role("checkbox").all())
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("ended", [True, False], ids=["an ended session", "a double click"])
def test_a_password_form_says_truly_whether_it_changed_the_password(waiting, page, ended):
    new = "another long password"
    follow(page, "officer (reviewer)")
    for label, text in {"Current password": PASSWORD, "New password": new, "The new one again": new}.items():
        page.get_by_label(label).fill(text)
    if ended:
        page.context.clear_cookies()
    else:
        send_twice(page, "account")
    press(page, "Change password")
    said = "password is not changed" if ended else "password has been changed"
    expect(page.get_by_role("status")).to_contain_text(said, timeout=30_000)
    assert waiting.accounts.authenticate("officer", PASSWORD if ended else new)


def test_a_waiting_version_prints_its_open_points_and_no_navigation(waiting, page):
    page.emulate_media(media="print")
    printed = page.inner_text("body")
    assert all(finding.message in printed for finding in waiting.decision(1).findings)
    assert "History" not in printed
    assert "Read the report" not in printed


def test_a_version_that_cannot_be_approved_does_not_await_a_signature(waiting, page):
    configure(waiting, gate={"small_group": 0.01})
    for link in ("Front page", "Alerts", "Version 1"):
        follow(page, link)
        expect(page.locator("main")).to_contain_text("The policy has changed")
        current, _, _ = page.inner_text("main").partition("\nEarlier\n")
        assert "awaits a signature" not in current.lower()


def test_a_typo_in_the_config_leaves_the_history_and_the_suspend_button(waiting, page):
    def mistype():
        config.write_text(correct + "trainng: {}\n")

    config = waiting.root / "fairgate.yaml"
    correct = config.read_text()
    mistype()
    follow(page, "Front page")
    page.get_by_text("Nothing can be approved until the config is mended").wait_for()
    config.write_text(correct)
    sign(waiting, 1)
    mistype()
    follow(page, "History")
    page.get_by_text("Approved version 1").wait_for()
    follow(page, "Front page")
    page.get_by_text("Suspend the champion").click()
    page.get_by_label("Why, for the record").fill("A complaint.")
    send_twice(page, "suspend")
    press(page, "Suspend scoring")
    page.get_by_text("Version 1 is suspended").wait_for()
    assert len(waiting.service().suspensions) == 1


def test_going_back_warns_of_a_suspension_and_enter_does_not_lift_it(succeeded, page):
    succeeded.suspend(reason=WHY)
    with served(succeeded) as address:
        enter(page, address)
        page.locator("summary", has_text="Go back to version 1").click()
        expect(page.get_by_text("Version 1 is suspended too")).to_be_visible()

        page.get_by_text("Resume the champion").click()
        page.get_by_label("Why, for the record").first.fill("Not yet.")
        page.get_by_role("checkbox").check()
        page.get_by_role("checkbox").press("Enter")
        page.get_by_role("checkbox").uncheck()
    assert succeeded.service().suspended


def test_going_back_asks_first_and_says_that_it_is_for_good(succeeded, page):
    with served(succeeded) as address:
        enter(page, address)
        page.locator("summary", has_text="Go back to version 1").click()
        page.get_by_label("Why, for the record").last.fill("It flags too many.")
        press(page, "Go back to version 1")
        page.get_by_text("Version 2 is retired for good").wait_for()
        press(page, "Change something")
        press(page, "Go back to version 1")
        expect(page.locator("blockquote")).to_have_text("It flags too many.")
        assert succeeded.service().champion == 2
        send_twice(page, "rollback")
        press(page, "Retire version 2")
        page.get_by_text("Version 1 is in service").wait_for()


def test_a_reviewer_acknowledges_an_alert(monitored_site, page):
    enter(page, f"{monitored_site}/alerts")
    page.get_by_role("button", name="Acknowledge").first.click()
    page.get_by_text("Acknowledged by officer").wait_for()


def test_the_front_page_sets_flags_against_capacity(monitored, monitored_site, page):
    enter(page, monitored_site)
    rate = monitored.record.windows()[-1].flag_rates["overpayment"]
    expect(page.locator(".answer", has_text="within capacity?")).to_contain_text(
        f"{rate:.1%}, room for 10.0%"
    )
    expect(page.locator(".answer", has_text="Are its flags right?")).to_contain_text("Not known yet")
    expect(page.locator(".answer", has_text="awaits you")).to_contain_text("open alert")


def test_each_group_has_its_own_chart_with_a_range(monitored, monitored_site, page):
    enter(page, f"{monitored_site}/trends")
    window = monitored.record.windows()[-1]
    assert len(window.ratios) == 2
    for subject, ratio in window.ratios.items():
        chart, interval = (
            page.locator(".charts > div", has_text=subject.partition(": ")[2]),
            window.ratio_ranges[subject],
        )
        expect(chart).to_contain_text(f"{ratio:.2f} times ({interval.low:.2f} to {interval.high:.2f})")
        expect(chart.locator("svg")).to_have_count(1)


def test_a_flag_rates_range_is_the_binomial_one(monitored):
    from statsmodels.stats.proportion import proportion_confint

    window = monitored.record.windows()[-1]
    people = window.cases / 12  # The file covers a year, and names no person.
    interval = window.flag_rate_ranges["overpayment"]
    expected = proportion_confint(window.flag_rates["overpayment"] * people, people, method="jeffreys")
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0.001)


def test_an_alert_leads_to_its_monitoring_page_to_evidently_and_back(monitored_site, page):
    enter(page, f"{monitored_site}/alerts")
    follow(page, "Monitoring page")
    follow(page, "Evidently")
    page.locator(".xtick text", has_text=HOSTILE).first.wait_for()
    follow(page, "Version 1")
    follow(page, "Read the report")
    follow(page, "Front page")
    page.get_by_text("Version 1 is in service").wait_for()


def test_a_monitoring_page_says_its_days_its_writing_and_later_audits(monitored, tmp_path, page):
    programme = copy_of(monitored, tmp_path / "programme")
    (window,) = programme.record.windows()
    assert re.fullmatch(
        rf"reports/monitoring-{window.first_day}-to-{window.last_day}-.+html", window.report.key
    )
    with served(programme) as address:
        enter(page, f"{address}/windows/{window.key}/report")
        expect(page.locator("header")).to_contain_text(f"to {window.last_day.day} {window.last_day:%B %Y}")
        expect(page.locator("header")).to_contain_text(f"{window.at:%B %Y}, before any random audits")
        expect(page.get_by_role("navigation")).to_contain_text("no random audits")
        add(programme, simulate_audits(2023, 1000))
        page.reload()
        expect(page.get_by_role("navigation")).to_contain_text("tested on 1,000 random audits")
        follow(page, "Audits of these days")
        follow(page, "Monitoring page")
