"""Test versions on the audits that their decisions have not seen. All of it is safe to repeat."""

from fairgate.core.clock import today
from fairgate.core.progress import say
from fairgate.promotion import rules
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import FAIRGATE, Retested
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace


def retest_versions(workspace: Workspace) -> None:
    """Test the champion, and each version that awaits a signature, where that is due."""
    state = workspace.state()
    for number in [*state.lineage[-1:], *rules.waiting(state, today())]:
        retest(workspace, number)


def retest(workspace: Workspace, number: int) -> None:
    """Test one version if its audits or terms have changed, or if it could not meet them all last time."""
    version = ModelVersion(workspace.snapshot(), number)
    if not _is_due(version):
        return
    # Only now, as these import the model's libraries.
    from fairgate.promotion.failures import record_failed_test, record_failure
    from fairgate.promotion.regate import regate

    say(f"Testing version {number} on the audits that have come in since")
    regating = regate(version)
    result = version.model.meet_later_audits(version.recorded.test_year)
    event = Retested(
        version=number,
        years=tuple(result.years),
        entries_seen=len(version.snapshot.state.entries),
        terms_hash=version.terms_hash,
        failed=bool(result.failures or regating.failure),
        untested=tuple(dict.fromkeys([*regating.untested, *result.untested])),
    )
    with workspace.transaction() as ledger:
        if regating.event and ledger.state.gated_at[number] == version.snapshot.state.gated_at[number]:
            ledger.append(regating.event, FAIRGATE)
            if regating.failure:
                record_failure(ledger, regating.failure)
        for test in result.failures:
            record_failed_test(ledger, number, test)
        if _is_news(ledger, event):
            ledger.append(event, FAIRGATE)


def _is_due(version: ModelVersion) -> bool:
    state = version.snapshot.state
    if rules.why_untested(state, version.number):
        return True
    last = state.retests.get(version.number)
    return last is not None and bool(last.years) and last.terms_hash != version.terms_hash


def _is_news(snapshot: Snapshot, event: Retested) -> bool:
    """Whether the ledger lacks this result. Another run may have recorded it, or a newer one, meanwhile."""
    state = snapshot.state
    last = state.retests.get(event.version)
    if last is None:
        return True
    if last.entries_seen > event.entries_seen:
        return False
    stale = rules.has_unmet_audits(state, event.version) or rules.needs_regating(state, event.version)
    return stale or last.untested != event.untested or last.terms_hash != event.terms_hash
