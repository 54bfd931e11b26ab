"""The site's wording: versions' standings, ledger entries, and advice for a reader who has no terminal."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairgate.api.results import Review
from fairgate.api.values import Account, Entry, Standing

if TYPE_CHECKING:
    from fairgate.storage.events import Reassessment

Links = Mapping[str, str]
"""The path of each link, by its text."""


@dataclass(frozen=True)
class StandingLabel:
    """How the site names and colours a version's standing."""

    words: str
    tone: str
    open: bool = False
    """Whether a reviewer can still reject it."""


STANDINGS: dict[Standing, StandingLabel] = {
    "champion": StandingLabel("In service", "pass"),
    "suspended": StandingLabel("Suspended", "fail"),
    "expired": StandingLabel("Its time has run out", "fail"),
    "pending": StandingLabel("Awaits a signature", "review", open=True),
    "failed": StandingLabel("Cannot be used", "fail"),
    "rejected": StandingLabel("Rejected", "undefined"),
    "superseded": StandingLabel("Out of date", "undefined", open=True),
    "retired": StandingLabel("No longer in service", "undefined"),
}


def standing_of(review: Review) -> StandingLabel:
    """Return a version's label. A change of config or audits can block one that the ledger calls pending."""
    if review.decision.standing == "pending" and review.blocked:
        return StandingLabel("Cannot be approved as things stand", "undefined", open=True)
    return STANDINGS[review.decision.standing]


def links_of(review: Review, account: Account) -> Links:
    """Return the link to a version's page, which invites a signature if this person can give one."""
    version = review.decision.version
    can_sign = review.decision.standing == "pending" and not review.obstacle and account.role == "reviewer"
    words = f"Approve or reject version {version}" if can_sign else f"Version {version}"
    return {words: f"/decisions/{version}"}


_SENTENCES = {
    "batch": "Stored batch {batch}, {file}: {rows:,} rows, {quarantined:,} quarantined.",
    "withdrawal": "Withdrew batch {batch}.",
    "closure": "Closed {year}.",
    "scores": "Version {version} scored {file}: {rows:,} rows, {flagged:,} flagged.",
    "list_withdrawal": "Withdrew list {list}.",
    "file_release": "Released the held file {file} for version {version}.",
    "lookup": "Looked up the {shown} of one {by}.",
    "hold": "Placed legal hold {hold}.",
    "release": "Lifted legal hold {hold}.",
    "purge": "Erased {erased:,} rows.",
    "readmission": "Let erased cases be sent again.",
    "policy": "Recorded a policy.",
    "decision": "Tested version {version} on {test_year}: {verdict}.",
    "signature": "{outcome} version {version}.",
    "sample": "Drew follow-up sample {sample} for version {version}: {cases:,} cases from {file}.",
    "findings": "Stored findings from {file}: {new:,} new, {corrected:,} changed.",
    "rollback": "Rolled version {version} back, and restored version {restored}.",
    "suspension": "Suspended scoring, with version {version} as the champion.",
    "resumption": "Resumed version {version}.",
}


def describe_entry(entry: Entry) -> str:
    """Describe a ledger entry in a few sentences."""
    if entry.event.kind == "reassessment":
        return " ".join(_describe_reassessment(entry.event))
    if entry.event.kind == "lookup" and entry.event.sample:
        return f"Downloaded the sheet of sample {entry.event.sample}."
    facts = dict(entry.event)
    outcome = "Approved" if facts.get("approved") else "Rejected"
    sentences = [_SENTENCES[entry.event.kind].format(**facts, outcome=outcome)]
    if facts.get("promoted"):
        sentences.append("It was promoted at once.")
    if facts.get("follows"):
        sentences.append(f"It is version {facts['follows']}, with follow-up audits added.")
    if facts.get("small_groups_reason"):
        sentences.append(f"More were drawn from small groups. {facts['small_groups_reason']}")
    if facts.get("lifts"):
        sentences.append(f"This lifts the suspension in entry {' and '.join(map(str, facts['lifts']))}.")
    if facts.get("causes"):
        sentences += ["It was held because:", *(cause.message for cause in facts["causes"])]
    if facts.get("held_back"):
        sentences.append(f"{facts['held_back']:,} were held back, as those people had been sent lately.")
    if facts.get("over_limit"):
        sentences.append(f"{facts['over_limit']:,} were left off, as staff had no room for them.")
    if facts.get("listed") is False:
        sentences.append("It wrote no worklist, so nobody was sent.")
    if facts.get("withdrawn"):
        sentences.append(f"It withdrew {facts['withdrawn']:,} flags of earlier lists.")
    sentences += facts.get("unchecked", ())
    if facts.get("reason"):
        sentences.append(f"Reason: “{facts['reason']}”")
    return " ".join(sentences)


def _describe_reassessment(event: "Reassessment") -> list[str]:
    version, judgements = event.version, event.judgements
    failures = [f"Version {version} failed a block check. {each.failures[0]}" for each in event.new_failures]
    match event.source:
        case "unrecorded":
            return failures
        case "corrected_audits":
            return [
                f"Tested version {version} again, after its audits changed: {judgements[0].verdict}.",
                *failures,
            ]
        case "sample" | "investigators" if judgements:
            results = f"{judgements[0].results:,} results of cases that it flags"
            return [f"Judged version {version} again, on {results}: {judgements[0].verdict}.", *failures]
        case "sample" | "investigators":
            return [f"Those findings give no evidence to judge version {version} on."]
        case "other_versions":
            evidence = "the evidence of other versions"
        case "monitored_file" | "monitored_window":
            evidence = "the audits of a monitored period"
        case _:
            evidence = f"the audits of {', '.join(map(str, event.years)) or 'any later year'}"
    sentences = [f"Tested version {version} on {evidence}.", *failures, *event.obstacles]
    if not (failures or event.obstacles) and (event.failed or event.years or judgements):
        sentences.append("It failed." if event.failed else "It failed no block check.")
    return [*sentences, "It could not meet them all.", *event.untested] if event.untested else sentences


# Messages are written for the command line, and stored alerts never change, so they are reworded here.
_ON_THE_SITE = {
    r"a reviewer can add `--release --reason`": "a reviewer can release it under Files and lists",
    r"run `fairgate withdraw --list (\d+)[^`]*`": r"withdraw list \1 under Files and lists",
    r"(?:with|to) `fairgate findings FILE --sample (\d+)`": r"as the results of sample \1, on its page",
    r" For its sheet, ask again for .*": " Its sheet is on the same page.",
    r"See `fairgate sample (\d+) CASELOAD`": r"Choose Follow-up samples on the page of version \1",
    r"Those drawn with `fairgate sample`": "Those drawn",
    r" Without --audits, sizes are compared\.": "",
    r": `fairgate approve \d+ --reason \.\.\.`, or `reject`": "",
    r"consider `fairgate suspend`": "consider suspending the champion on the front page",
    r"`fairgate status` (says why|lists the versions)": r"The front page \1",
    r"(See|which) `fairgate status`": r"\1 the front page",
    r" `fairgate status` (?:shows|lists) [^.]*\.": "",
    r"`fairgate alerts` lists": "The Alerts page lists",
    r"Use `ack`": "Acknowledge it instead",
    r"try `fairgate retrain --mitigate`": "ask the platform team to look for a fairer model",
    r"set new cut-offs with `retrain --caseload`": "ask the platform team to set new cut-offs",
    r"give it to `fairgate retrain --caseload` first": "ask the platform team to set cut-offs on it",
    r"Run `fairgate \w+` with --caseload": "Ask the platform team to test it again with a caseload",
    r"Run `fairgate retrain`, then `fairgate approve`": "Ask the platform team to train a model",
    r"Run `fairgate (retrain|submit)`": r"Ask the platform team to \1 the model",
    r"run `fairgate (retrain|submit)`": r"ask the platform team to \1 the model",
    r"`fairgate retest` tests it": "The platform team can test it",
    r"ingest (them|those rows) with --replace": "have the platform team store them again",
    r"give the file to `fairgate ingest --replace`": "ask the platform team to replace the stored audits",
    r"Open the run in Prefect, and run `fairgate doctor`": "Ask the platform team to look into it",
    r" `fairgate alerts --all` shows it\.": "",
    r"Random audits go to `fairgate ingest`": "Random audits go to the platform team",
    r" To draw, add --audits N and --out FILE\.": "",
    r"Run `fairgate verify --repair`": "Ask the platform team to repair it",
    r"`verify --repair`": "a repair by the platform team",
    r"give the results with `fairgate findings FILE`": "give the results to the platform team",
}
_SENTENCE_END = re.compile(r"(?<=[.?!] )(?=[A-Z`])")
_COMMAND = re.compile(r"`fairgate [a-z]|[ `]--[a-z]|\b(?:[Ss]et|under) `\w+\.\w+`")


def reword_for_site(message: str) -> str:
    """Replace the commands in a message with what an officer can do: use a page, or ask the platform team.

    A sentence that still names a command or a setting is labelled as being for the platform team.
    """
    for pattern, words in _ON_THE_SITE.items():
        message = re.sub(pattern, words, message)
    return "".join(
        f"For the platform team: {each}" if _COMMAND.search(each) and "platform team" not in each else each
        for each in _SENTENCE_END.split(message)
    )
