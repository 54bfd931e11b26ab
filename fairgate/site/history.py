"""Ledger entries as sentences."""

from fairgate.storage.events import Entry

_SENTENCES = {
    "batch": "Stored batch {batch}, {file}: {rows:,} rows, {quarantined:,} quarantined.",
    "withdrawal": "Withdrew batch {batch}. {reason}",
    "closure": "Closed {year}. {reason}",
    "scores": "Version {version} scored {file}: {rows:,} rows, {flagged:,} flagged.",
    "hold": "Placed legal hold {hold}. {reason}",
    "release": "Lifted legal hold {hold}. {reason}",
    "purge": "Erased {erased:,} rows. {reason}",
    "policy": "Recorded a policy.",
    "decision": "Tested version {version} on {test_year}: {verdict}.",
    "regate": "Tested version {version} again, after its audits changed: {verdict}.",
    "signature": "{outcome} version {version}. {reason}",
    "block_failure": "Version {version} failed a block check. {checks[0]}",
    "rollback": "Rolled version {version} back, and restored version {restored}. {reason}",
    "suspension": "Suspended version {version}. {reason}",
    "resumption": "Resumed version {version}. {reason}",
}


def describe_entry(entry: Entry) -> str:
    facts = dict(entry.event)
    sentence = _SENTENCES[entry.event.kind].format(
        **facts, outcome="Approved" if facts.get("approved") else "Rejected"
    )
    return sentence + " It was promoted at once." * bool(facts.get("promoted"))
