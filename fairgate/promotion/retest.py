"""Test a version on the stored random audits that its decision has not seen. It is safe to repeat."""

from dataclasses import replace

from fairgate.core.clock import today
from fairgate.core.errors import DataError, UsageError
from fairgate.core.progress import say
from fairgate.promotion import rules
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import Judgement, Reassessment
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

# The model's libraries are slow to import and a retest is seldom due, so they are imported where needed.


def retest_versions(workspace: Workspace) -> None:
    """Test the champion, and each version that awaits a signature, where that is due."""
    state = workspace.state()
    for number in [*state.lineage[-1:], *rules.waiting(state, today())]:
        retest(workspace, number)


def retest(workspace: Workspace, number: int) -> None:
    """Test a version if its audits or terms have changed, or if some audits could not be used last time."""
    version = ModelVersion(workspace.snapshot(), number)
    if not _is_due(version):
        return
    from fairgate.promotion.reassess import reassess, record_reassessment

    say(f"Testing version {number} on the audits that have come in since")
    try:
        regating, untested = _regate(version) if _needs_regating(version) else (None, [])
    except (DataError, UsageError) as error:
        regating, untested = None, [str(error)]
    model = version.model
    if regating:
        from fairgate.gate.verdict import GateInputs

        stored = regating.judgements[0].evidence
        model = replace(
            model, random=workspace.files.get_record(stored, GateInputs).evidence if stored else None
        )
    later = model.test_on_later_audits()
    event = reassess(
        version.snapshot,
        number,
        "later_audits",
        later.tests,
        years=tuple(later.years),
        terms_hash=version.terms_hash,
        failed=bool(later.failures or (regating and regating.failed)),
        untested=tuple(dict.fromkeys([*untested, *later.untested])),
    )
    with workspace.transaction() as ledger:
        if regating and ledger.state.gated_at[number] == version.snapshot.state.gated_at[number]:
            record_reassessment(ledger, regating)
        if _is_new_result(ledger.state, event):
            record_reassessment(ledger, event)


def _is_due(version: ModelVersion) -> bool:
    state, number = version.snapshot.state, version.number
    if rules.has_untested_audits(state, number) or rules.needs_regating(state, number):
        return True
    last = state.latest.get((number, "later_audits"))
    return last is not None and bool(last.untested or (last.years and last.terms_hash != version.terms_hash))


def _is_new_result(state: State, event: Reassessment) -> bool:
    """Return whether to record this result. Another run may have recorded it, or a newer one, meanwhile."""
    last = state.latest.get((event.version, "later_audits"))
    if last is None:
        return True
    if last.entries_seen > event.entries_seen:
        return False
    stale = rules.has_untested_audits(state, event.version) or rules.needs_regating(state, event.version)
    differs = (last.untested, last.terms_hash, last.failed) != (
        event.untested,
        event.terms_hash,
        event.failed,
    )
    return stale or differs


def _needs_regating(version: ModelVersion) -> bool:
    state, number = version.snapshot.state, version.number
    last_change = max(state.audits_changed_at.get(year, 0) for year in version.years)
    last = state.latest.get((number, "later_audits"))
    left_untested = bool(last and last.untested) and last_change > state.gated_at[number]
    return number in state.promotions and (rules.needs_regating(state, number) or left_untested)


def _regate(version: ModelVersion) -> tuple[Reassessment | None, list[str]]:
    """Repeat the whole gate on the version's test year. Return the event, or the reasons why that is
    impossible.
    """
    from fairgate.evaluation.gate_inputs import gather_gate_inputs
    from fairgate.evaluation.predictions import StoredModel
    from fairgate.gate.alpha_spending import allocate_look
    from fairgate.promotion.evidence_tests import EvidenceTest
    from fairgate.promotion.reassess import reassess

    snapshot, recorded, number = version.snapshot, version.recorded, version.number
    state, year, audits = snapshot.state, recorded.test_year, version.model.audits()
    readable = audits.readable([year], version.bundle.manifest.recipe)
    data_hash = None if readable.left_out else audits.data_hash(version.years)
    if data_hash in (None, state.latest.get((number, "corrected_audits"), recorded).data_hash):
        return None, list(readable.left_out)
    say(f"Audits behind version {number} changed, so it goes through the gate again")
    facts: dict[str, object] = {"data_hash": data_hash, "years": (year,)}
    if readable.cases is None or not readable.cases.served.any():
        why = (f"No audit of its test year, {year}, is left.",)
        files = (f"{data_hash:.16}",)
        nothing = Judgement(verdict="fail", failures=why, failed_checks=why, files=files, new_failure=True)
        facts |= {"judgements": (nothing,), "failed": True}
        return reassess(snapshot, number, "corrected_audits", [], **facts), []

    model = StoredModel(version.bundle, version.model.terms)
    flagged = model.flag(readable.cases, snapshot.rows(recorded.caseload))
    inputs = gather_gate_inputs(model, flagged, references=recorded.references, today=today())
    earlier = sum(state.times_reassessed[each, "corrected_audits"] for each in state.same_trees(number))
    test = EvidenceTest(
        "corrected_audits",
        f"Version {number}, tested again on {year} after its audits changed",
        inputs.model_copy(update={"look": allocate_look("corrected audits", earlier + 1)}),
        version.policy,
        [batch.file_hash for batch in readable.batches],
    )
    if not test.failures and (untested := version.model.blind_spots(flagged.only_served(), str(year))):
        return None, untested
    return reassess(snapshot, number, "corrected_audits", [test], **facts), []
