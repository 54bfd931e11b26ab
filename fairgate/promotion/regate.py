"""Put a promoted version through the whole gate again, when audits that it rests on have changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairgate.audits.cases import Cases
from fairgate.core.clock import today
from fairgate.core.errors import DataError, UsageError
from fairgate.core.progress import say
from fairgate.evaluation.gate_inputs import gather_gate_inputs
from fairgate.evaluation.predictions import StoredModel
from fairgate.promotion import rules
from fairgate.promotion.failures import block_failure
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import audit_report
from fairgate.storage.events import BlockCheckFailed, Regated


@dataclass(frozen=True)
class Regating:
    """What to record. With `untested`, the version is tried again at the next run."""

    event: Regated | None = None
    failure: BlockCheckFailed | None = None
    untested: Sequence[str] = ()


def regate(version: ModelVersion) -> Regating:
    """Gate it on its signed terms, if audits of its own years were added, corrected or withdrawn."""
    if not _is_due(version):
        return Regating()
    try:
        return _regate(version)
    except (DataError, UsageError) as error:
        return Regating(untested=[str(error)])


def _is_due(version: ModelVersion) -> bool:
    state, number = version.snapshot.state, version.number
    last_change = max(state.audits_changed_at.get(year, 0) for year in version.years)
    last_retest = state.retests.get(number)
    left_untested = bool(last_retest and last_retest.untested) and last_change > state.gated_at[number]
    return number in state.promotions and (rules.needs_regating(state, number) or left_untested)


def _regate(version: ModelVersion) -> Regating:
    state, test_year = version.snapshot.state, version.recorded.test_year
    audits = version.model.audits()
    readable = audits.readable([test_year], version.bundle.manifest.recipe)
    if readable.left_out:
        return Regating(untested=readable.left_out)
    data_hash = audits.data_hash(version.years)
    if data_hash == state.regates.get(version.number, version.recorded).data_hash:
        return Regating()
    say(f"Audits behind version {version.number} changed, so it goes through the gate again")
    event = Regated(
        version=version.number,
        verdict="fail",
        data_hash=data_hash,
        evidence=None,
        report=None,
        entries_seen=len(state.entries),
    )
    if readable.cases is None or not readable.cases.served.any():
        nothing_left = f"No audit of its test year, {test_year}, is left."
        return Regating(event, block_failure(version.number, [nothing_left], [], [data_hash]))
    return _judge_again(version, readable.cases, event, [batch.file_hash for batch in readable.batches])


def _judge_again(version: ModelVersion, cases: Cases, event: Regated, file_hashes: list[str]) -> Regating:
    snapshot, recorded = version.snapshot, version.recorded
    model = StoredModel(version.bundle, version.model.terms)
    flagged = model.flag(cases, snapshot.rows(recorded.caseload))
    inputs = gather_gate_inputs(model, flagged, references=recorded.references, today=today())
    result, _ = inputs.judge(version.policy)
    failing = [finding for finding in result.findings if finding.leads_to == "fail"]
    if not failing and (
        untested := version.model.blind_spots(flagged.only_served(), str(recorded.test_year))
    ):
        return Regating(untested=untested)
    subject = f"Version {version.number}, tested again on {recorded.test_year} after its audits changed"
    page = audit_report(result, snapshot.config, subject=subject)
    accepted = {finding.title for finding in version.decision.findings}
    event = event.model_copy(
        update={
            "verdict": result.verdict,
            "evidence": snapshot.files.put_record("evidence", inputs),
            "report": snapshot.files.put("reports", page.encode(), ".html"),
            "new_findings": tuple(each.title for each in result.findings if each.title not in accepted),
        }
    )
    if not failing:
        return Regating(event)
    sentences = [f"{finding.title}. {finding.message}" for finding in failing]
    checks = [check for check in result.checks if check.leads_to == "fail"]
    return Regating(event, block_failure(version.number, sentences, checks, file_hashes, event.report))
