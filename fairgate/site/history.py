"""Ledger entries as sentences."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairgate.storage.events import Entry

_SENTENCES = {
    "batch": "Stored batch {batch}, {file}: {rows:,} rows, {quarantined:,} quarantined.",
    "withdrawal": "Withdrew batch {batch}.",
    "closure": "Closed {year}.",
    "scores": "Version {version} scored {file}: {rows:,} rows, {flagged:,} flagged.",
    "list_withdrawal": "Withdrew list {list}.",
    "file_release": "Released the held file {file} for version {version}.",
    "hold": "Placed legal hold {hold}.",
    "release": "Lifted legal hold {hold}.",
    "purge": "Erased {erased:,} rows.",
    "readmission": "Let erased cases be sent again.",
    "policy": "Recorded a policy.",
    "decision": "Tested version {version} on {test_year}: {verdict}.",
    "regate": "Tested version {version} again, after its audits changed: {verdict}.",
    "retest": "Tested version {version} on the audits of {later_years}.",
    "signature": "{outcome} version {version}.",
    "block_failure": "Version {version} failed a block check. {checks[0]}",
    "sample": "Drew follow-up sample {sample} for version {version}: {cases:,} cases from {file}.",
    "findings": "Stored findings from {file}: {new:,} new, {corrected:,} corrected.",
    "look": "Judged version {version} again, on {results:,} results of cases that it flags: {verdict}.",
    "rollback": "Rolled version {version} back, and restored version {restored}.",
    "suspension": "Suspended scoring, with version {version} as the champion.",
    "resumption": "Resumed version {version}.",
}


def describe_entry(entry: "Entry") -> str:
    facts = dict(entry.event)
    outcome = "Approved" if facts.get("approved") else "Rejected"
    years = ", ".join(map(str, facts.get("years") or ()))
    sentences = [
        _SENTENCES[entry.event.kind].format(**facts, outcome=outcome, later_years=years or "any later year")
    ]
    if entry.event.kind == "retest" and (facts["failed"] or years):
        sentences.append("It failed." if facts["failed"] else "It failed no block check.")
    if facts.get("promoted"):
        sentences.append("It was promoted at once.")
    if facts.get("follows"):
        sentences.append(f"It is version {facts['follows']}, with follow-up audits added.")
    if facts.get("small_groups_reason"):
        sentences.append(f"More were drawn from small groups. {facts['small_groups_reason']}")
    if facts.get("lifts"):
        sentences.append(f"This lifts the suspension in entry {' and '.join(map(str, facts['lifts']))}.")
    if facts.get("untested"):
        sentences += ["It could not meet them all.", *facts["untested"]]
    if facts.get("causes"):
        sentences += ["It was held because:", *(cause.message for cause in facts["causes"])]
    if facts.get("held_back"):
        sentences.append(f"{facts['held_back']:,} were held back, as those people had been sent lately.")
    if facts.get("listed") is False:
        sentences.append("It wrote no worklist, so nobody was sent.")
    if facts.get("withdrawn"):
        sentences.append(f"It withdrew {facts['withdrawn']:,} flags of earlier lists.")
    sentences += facts.get("unchecked", ())
    if facts.get("reason"):
        sentences.append(f"Reason: “{facts['reason']}”")
    return " ".join(sentences)
