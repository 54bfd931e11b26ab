"""Copies of a decision: its report, and an evidence pack for an auditor. None holds a claimant's row."""

import hashlib
import io
import json
import zipfile
from dataclasses import asdict
from pathlib import Path

from fairgate.core.errors import RecordError, UsageError
from fairgate.gate.decision import Decision
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import GateInputs
from fairgate.promotion.version import ModelVersion
from fairgate.record.replay import judgements_of, recompute, recompute_judgement
from fairgate.record.verify import Verification
from fairgate.reports.pages import promotion_report
from fairgate.reports.public import public_decision
from fairgate.reports.workbook import checks_workbook
from fairgate.storage.events import DecisionMade, Judgement, Reassessment
from fairgate.storage.files import StoredFile
from fairgate.storage.ledger import Link, replay
from fairgate.storage.old_formats import may_be_absent_from_pack
from fairgate.storage.state import State

_READ_ME = """Evidence for one decision of Fairgate's promotion gate.

report.html     The report that the signer saw.
decision.json   The same facts as data.
checks.xlsx     Every check, as a spreadsheet.
evidence.json   The count tables: cases, sum of weights and sum of squared weights,
                by group, true class and flag. Every check is computed from these.
                Follow-up audits, if there are any, are counted apart, under "followed".
policy.json     Classes, groups, roles, limits and waivers.
config.json     The whole config.
looks/ENTRY/    The count tables, policy and any report of each later test of the version, such
                as on later audits or investigators' findings. ENTRY is its number in the ledger.
ledger.json     The hash chain. Each entry's hash is the SHA-256 of its body.

To check the hashes and recompute the verdict, install Fairgate and run:

    fairgate verify --pack THIS_FILE.zip

There are no claimants' rows here, but the tables hold small counts. Do not publish them.
"""
_MAX_BYTES = 2**30


_Looks = dict[str, tuple[int, Reassessment, Judgement]]
"""A version's later judgements, each with its entry and event, by their folder in the pack."""


def _members(recorded: DecisionMade, looks: _Looks) -> dict[str, StoredFile]:
    members = {
        "report.html": recorded.report,
        "decision.json": recorded.facts,
        "evidence.json": recorded.evidence,
        "policy.json": recorded.policy,
        "config.json": recorded.config,
    }
    for folder, (_, _, judgement) in looks.items():
        files = {
            "report.html": judgement.report,
            "evidence.json": judgement.evidence,
            "policy.json": judgement.policy,
        }
        members |= {f"{folder}/{name}": stored for name, stored in files.items() if stored}
    return members


def _looks(state: State, version: int) -> _Looks:
    looks = {}
    for entry, event, judgement in judgements_of(state, version):
        place = f"-{event.judgements.index(judgement) + 1}" if len(event.judgements) > 1 else ""
        looks[f"looks/{entry}{place}"] = entry, event, judgement
    return looks


def report_copy(version: ModelVersion, *, public: bool) -> bytes:
    """Return the signed report, or a public copy that hides small counts and shows the signature."""
    if not public:
        return version.snapshot.files.get(version.recorded.report)
    signature = version.snapshot.state.signature_of(version.number)
    return promotion_report(version.decision, public=True, signature=signature).encode()


def workbook_copy(version: ModelVersion, *, public: bool) -> bytes:
    """Return every check as a spreadsheet."""
    return checks_workbook(public_decision(version.decision) if public else version.decision)


def evidence_pack(version: ModelVersion) -> bytes:
    """Return a zip file from which an outsider can recompute the verdict."""
    workspace = version.snapshot.workspace
    links = workspace.ledger.links()[: len(version.snapshot.state.entries)]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as pack:
        pack.writestr("README.txt", _READ_ME)
        for name, stored in _members(
            version.recorded, _looks(version.snapshot.state, version.number)
        ).items():
            pack.writestr(name, workspace.files.get(stored))
        pack.writestr("checks.xlsx", workbook_copy(version, public=False))
        pack.writestr("ledger.json", json.dumps([asdict(link) for link in links], indent=1))
    return buffer.getvalue()


def verify_pack(path: Path) -> Verification:
    """Check a pack's ledger and hashes, and recompute its verdict from its count tables."""
    result = Verification()
    try:
        with zipfile.ZipFile(path) as pack, result.noting_problems():
            if sum(member.file_size for member in pack.infolist()) > _MAX_BYTES:
                raise zipfile.BadZipFile
            state = replay([Link(**link) for link in json.loads(pack.read("ledger.json"))])
            decision = Decision.model_validate_json(pack.read("decision.json"))
            looks = {
                folder: (entry, event, judgement)
                for folder, (entry, event, judgement) in _looks(state, decision.version).items()
                if f"{folder}/evidence.json" in pack.namelist()
                or not may_be_absent_from_pack(event, judgement)
            }
            for name, stored in _members(state.decision(decision.version), looks).items():
                if hashlib.sha256(pack.read(name)).hexdigest() != stored.sha256:
                    raise RecordError(f"{name} is not the file that the ledger names.")
            inputs = GateInputs.model_validate_json(pack.read("evidence.json"))
            policy = Policy.model_validate_json(pack.read("policy.json"))
            recompute(inputs, policy, decision)
            for folder, (entry, event, judgement) in looks.items():
                later = GateInputs.model_validate_json(pack.read(f"{folder}/evidence.json"))
                rules = (
                    Policy.model_validate_json(pack.read(f"{folder}/policy.json"))
                    if judgement.policy
                    else policy
                )
                recompute_judgement(entry, event, judgement, later, rules, decision)
            result.head = state.numbered_head
            result.notes.append(
                f"The count tables of version {decision.version} give the same verdict: {decision.verdict}."
            )
            if looks:
                result.notes.append(f"Later looks whose count tables give their verdicts: {len(looks)}.")
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, TypeError):
        raise UsageError(f"{path} is not a whole evidence pack. Make one with `fairgate export`.") from None
    return result
