"""An officer's whole job in a browser. Only the platform team's scoring of a file is done outside it."""

import io
import re
import zipfile

import docx
import pandas as pd
import pytest
from playwright.sync_api import expect

from fairgate.errors import HeldError
from fairgate.ops.simulate import simulate_audits
from tests.markers import files_holding
from tests.scoring.support import month_of_cases, score
from tests.site.support import enter, fill_decision, follow, press, send_twice, served
from tests.workspaces import save, without_outcomes


class Officer:
    def __init__(self, programme, page, look):
        self.programme, self.page, self._look = programme, page, look

    def sees(self, words):
        """Wait for a page with these words, which must tell nobody to type an option."""
        self.page.get_by_text(words).first.wait_for(timeout=120_000)
        self.page.wait_for_load_state()
        assert not re.search(r"(?<![\w-])--[a-z]", self.page.locator("body").text_content())
        self._look()

    def unfolds(self, summary):
        form = self.page.locator("details", has=self.page.locator("summary", has_text=summary))
        form.evaluate("each => each.open = true")
        return form

    def gives_reason(self, summary, reason, button="Continue"):
        form = self.unfolds(summary)
        form.get_by_label("Why, for the record").fill(reason)
        form.get_by_role("button", name=button).click()

    def downloads(self, link):
        with self.page.expect_download() as download:
            follow(self.page, link)
        return io.BytesIO(download.value.path().read_bytes())

    def recorded(self, kind):
        return [entry for entry in self.programme.record.entries() if entry.event.kind == kind]


def whole_job(programme, page, look=lambda: None):
    """`look` is called on each page. The programme's version 1 must await a sample."""
    officer, addresses = Officer(programme, page, look), []
    page.on("request", lambda request: addresses.append(request.url))
    with served(programme) as address:
        enter(page, address)
        settle_and_sign(officer)
        flags = release_a_file(officer)
        person = flags.case_id[0]
        answer_an_appeal(officer, person)
        hold_and_erase(officer, person)
        withdraw_a_list(officer, flags)
        give_evidence(officer)
    assert not [each for each in addresses if person in each]
    assert files_holding(programme.root, person) == []


def settle_and_sign(officer):
    page, programme = officer.page, officer.programme
    truth = simulate_audits(2023, 20_000, seed=7)
    follow(page, "Review version 1")
    press(page, "Settle points with a sample")
    officer.sees("of at most 200 MB")
    page.get_by_label("file of cases").set_input_files(save(programme, without_outcomes(truth), "2023.csv"))
    press(page, "See what a sample would settle")
    officer.sees("Chance that all are cleared")
    assert officer.recorded("sample") == []
    page.get_by_label("Number of audits").fill("1500")
    send_twice(page, "draw")
    press(page, "Draw the sample")
    officer.sees("Sample 1 is drawn")
    sheet = pd.read_excel(officer.downloads("Download the sheet"))
    follow(page, "Go to the sample's page")
    officer.sees("Results outstanding: 1,500")
    pd.testing.assert_frame_equal(pd.read_excel(officer.downloads("Download the sheet")), sheet)
    assert [(each.actor.name, each.event.sample) for each in officer.recorded("lookup")] == [
        ("officer", 1)
    ] * 2

    results = truth.loc[truth.case_id.isin(sheet.case_id), ["case_id", "finding", "amount"]]
    page.get_by_label("results filled in").set_input_files(save(programme, results[:1490], "results.csv"))
    press(page, "Upload results")
    officer.sees("1,490 rows of results.csv matched")
    expect(page.locator("main")).to_contain_text("Results outstanding: 10.")
    assert [each.actor.name for each in officer.recorded("sample") + officer.recorded("findings")] == [
        "officer",
        "officer",
    ]

    follow(page, "Go to version 2")
    follow(page, "Version 1")
    follow(page, "Version 2")
    officer.sees("Version 2 (this one)")
    fill_decision(page, "Approve", "The sample settled it.")
    press(page, "Continue")
    officer.sees("You are about to approve version 2")
    (cleared, *_) = programme.decision(2).follow_up.cleared
    expect(page.locator("main")).to_contain_text(cleared)
    press(page, "Sign and approve")
    officer.sees("Version 2 is in service")


def release_a_file(officer):
    page, programme = officer.page, officer.programme
    cases = month_of_cases("2024-01-15", cases=100).assign(job_contacts=0)
    file = save(programme, cases.assign(case_id=cases.case_id.str.replace("2023", "2024")), "january.csv")
    for held in (file, save(programme, month_of_cases("2024-02-15").assign(job_contacts=0), "trial.csv")):
        with pytest.raises(HeldError):
            score(programme, held, worklist="list.csv")
    follow(page, "Alerts")
    officer.sees("january.csv is held")
    (alert,) = (each for each in programme.alerts.open() if each.subject == "trial.csv")
    send_twice(page, "close")
    officer.gives_reason(f"Close alert {alert.number}", "That file was only a trial.", "Close the alert")
    officer.sees("officer closed it: That file was only a trial.")

    follow(page, "Held files")
    officer.sees("No list has been sent")
    officer.gives_reason("Release january.csv", "Job search was waived that month.")
    officer.sees("You are about to release january.csv")
    send_twice(page, "release")
    press(page, "Release january.csv")
    officer.sees("Released by officer, and not scored yet")
    assert len(officer.recorded("file_release")) == 1
    return pd.read_csv(score(programme, file, worklist="list.csv").worklist)


def answer_an_appeal(officer, person):
    page = officer.page
    follow(page, "Look up")
    officer.sees("The history records each look-up")
    page.get_by_label("The id").fill(person)
    page.get_by_label("Why, for the record").fill("Appeal 12.")
    press(page, "Look up")
    officer.sees("sent on list 1, and still open")
    press(page, "Open the notice to print")
    officer.sees("officer let it through")
    lookups = [(each.actor.name, each.event.shown, each.event.reason) for each in officer.recorded("lookup")]
    assert lookups[2:] == [("officer", "scores", "Appeal 12."), ("officer", "notice", "Appeal 12.")]
    follow(page, "Front page")


def hold_and_erase(officer, person):
    page = officer.page

    def preview(summary, button):
        follow(page, "Holds and erasure")
        officer.unfolds(summary).get_by_label("The id").fill(person)
        officer.gives_reason(summary, "Request 12.", button)

    preview("Place a hold", "Preview the hold")
    officer.sees("Stored rows that it covers")
    send_twice(page, "hold")
    press(page, "Place the hold")
    officer.sees("Hold 1 is in force")
    assert len(officer.recorded("hold")) == 1
    preview("Erase a person", "Preview the erasure")
    officer.sees("Rows that would be erased: 0")
    expect(page.locator("main")).to_contain_text("lift the hold first")
    press(page, "Change something")
    officer.sees("An id is never kept with a form")
    officer.gives_reason("Lift hold 1", "The appeal is over.")
    press(page, "Lift hold 1")
    officer.sees("No hold is in force")

    preview("Erase a person", "Preview the erasure")
    officer.sees("Kept scores")
    (rows,) = re.findall(r"would be erased: ([1-9]\d*)", page.inner_text("main"))
    assert officer.recorded("purge") == []
    previewed = page.url
    send_twice(page, "erase")
    press(page, "Erase for good")
    officer.sees(f"Rows erased: {rows}")
    assert len(officer.recorded("purge")) == 1
    assert page.request.get(previewed).status == 404
    assert officer.programme.explain(person=person) == []


def withdraw_a_list(officer, flags):
    page = officer.page
    follow(page, "Files and lists")
    officer.gives_reason("Withdraw list 1", "It was the wrong month.")
    officer.sees("You are about to withdraw list 1")
    send_twice(page, "withdraw")
    press(page, "Withdraw list 1")
    officer.sees("List 1 is withdrawn")
    dropped = pd.read_excel(officer.downloads("Download the cases to drop"))
    assert set(dropped.case_id) == set(flags.case_id[1:])
    follow(page, "Back")
    officer.sees("Get the cases to drop")


def give_evidence(officer):
    page = officer.page

    def document(choice, name):
        follow(page, "Evidence")
        page.get_by_role("radio", name=choice).check()
        press(page, "Make the document")
        officer.sees("It is ready")
        return officer.downloads(f"Download {name}")

    assert zipfile.ZipFile(document("evidence pack", "evidence-v2.zip")).namelist()
    assert docx.Document(document("EU regulator", "assessment-eu-v2.docx")).tables
    follow(page, "Back")
    officer.sees("A ledger head")
    page.get_by_label("A ledger head").fill("not a head")
    press(page, "Check the record")
    officer.sees("Copy it whole from the report")
    follow(page, "Back")
    page.get_by_label("work out a verdict again").select_option("2")
    press(page, "Check the record")
    officer.sees("The record holds")
    follow(page, "Your tasks")
    officer.sees("did not work")
    follow(page, "History")
    officer.sees("Looked up the notice of one case")
    officer.sees("Downloaded the sheet of sample 1")
