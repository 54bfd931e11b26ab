"""Ledger entries as sentences."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairgate.storage.events import Entry, Reassessment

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
    "findings": "Stored findings from {file}: {new:,} new, {corrected:,} corrected.",
    "rollback": "Rolled version {version} back, and restored version {restored}.",
    "suspension": "Suspended scoring, with version {version} as the champion.",
    "resumption": "Resumed version {version}.",
}


def describe_entry(entry: "Entry") -> str:
    if entry.event.kind == "reassessment":
        return " ".join(_describe_reassessment(entry.event))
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
