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
from fairgate.record.looks import looks_at, recompute_look
from fairgate.record.replay import recompute
from fairgate.record.verify import Verification
from fairgate.reports.pages import promotion_report
from fairgate.reports.public import public_decision
from fairgate.reports.workbook import checks_workbook
from fairgate.storage.files import StoredFile
from fairgate.storage.ledger import Link, replay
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
looks/ENTRY/    The report and count tables of each later look at the version, on follow-up
                audits or investigators' findings. ENTRY is its number in the ledger.
ledger.json     The hash chain. Each entry's hash is the SHA-256 of its body.

To check the hashes and recompute the verdict, install Fairgate and run:

    fairgate verify --pack THIS_FILE.zip

There are no claimants' rows here, but the tables hold small counts. Do not publish them.
"""
_MAX_BYTES = 2**30


def _members(state: State, version: int) -> dict[str, StoredFile]:
    recorded = state.decision(version)
    members = {
        "report.html": recorded.report,
        "decision.json": recorded.facts,
        "evidence.json": recorded.evidence,
        "policy.json": recorded.policy,
        "config.json": recorded.config,
    }
    for entry, look in looks_at(state, version).items():
        members |= {f"looks/{entry}/report.html": look.report, f"looks/{entry}/evidence.json": look.evidence}
    return members


def report_copy(version: ModelVersion, *, public: bool) -> bytes:
    """The report as it was signed, or a public copy that hides small counts and shows the signature."""
    if not public:
        return version.snapshot.files.get(version.recorded.report)
    signature = version.snapshot.state.signature_of(version.number)
    return promotion_report(version.decision, public=True, signature=signature).encode()


def workbook_copy(version: ModelVersion, *, public: bool) -> bytes:
    """Every check as a spreadsheet."""
    return checks_workbook(public_decision(version.decision) if public else version.decision)


def evidence_pack(version: ModelVersion) -> bytes:
    """A zip file from which an outsider can recompute the verdict."""
    workspace = version.snapshot.workspace
    links = workspace.ledger.links()[: len(version.snapshot.state.entries)]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as pack:
        pack.writestr("README.txt", _READ_ME)
        for name, stored in _members(version.snapshot.state, version.number).items():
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
            for name, stored in _members(state, decision.version).items():
                if hashlib.sha256(pack.read(name)).hexdigest() != stored.sha256:
                    raise RecordError(f"{name} is not the file that the ledger names.")
            inputs = GateInputs.model_validate_json(pack.read("evidence.json"))
            policy = Policy.model_validate_json(pack.read("policy.json"))
            recompute(inputs, policy, decision)
            looks = looks_at(state, decision.version)
            for entry, look in looks.items():
                followed = GateInputs.model_validate_json(pack.read(f"looks/{entry}/evidence.json"))
                recompute_look(entry, look, followed, policy, decision)
            result.head = state.numbered_head
            result.notes.append(
                f"The count tables of version {decision.version} give the same verdict: {decision.verdict}."
            )
            if looks:
                result.notes.append(f"Later looks whose count tables give their verdicts: {len(looks)}.")
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, TypeError):
        raise UsageError(f"{path} is not a whole evidence pack. Make one with `fairgate export`.") from None
    return result
