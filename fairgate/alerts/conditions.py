"""Alerts that follow from the ledger and the calendar alone, so any run can bring them up to date."""

from collections.abc import Iterator
from datetime import date

from fairgate.alerts.delivery import raise_alerts
from fairgate.alerts.store import Alert, Alerts, Problem
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.promotion.service import check_signer
from fairgate.promotion.version import load_decision
from fairgate.storage.data_events import BatchStored
from fairgate.storage.events import Actor
from fairgate.storage.files import StoredFile
from fairgate.storage.state import State
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace

_KINDS = ("review_needed", "gate_failed", "stale", "expiry", "suspended")


def refresh_standing_alerts(workspace: Workspace) -> list[Alert]:
    state = workspace.state()
    current = [*_decisions(workspace, state), *_champion(workspace, state), *_silences(workspace, state)]
    raised = [
        alert for problem, report in current for alert in raise_alerts(workspace, [problem], report=report)
    ]
    gone = {alert.topic for alert in Alerts(workspace.database).open() if alert.kind in _KINDS}
    return raised + raise_alerts(workspace, [], sound=gone - {problem.topic for problem, _ in current})


def close_alert(workspace: Workspace, number: int, *, reason: str, actor: Actor) -> None:
    """For a cause that no later file can show to be gone. If it is seen again, it alerts again."""
    check_signer(workspace, actor, reason)
    alert = next((each for each in Alerts(workspace.database).open() if each.number == number), None)
    if alert is None:
        raise UsageError(f"Alert {number} is not open. `fairgate alerts` lists those that are.")
    if alert.kind in _KINDS:
        raise UsageError(
            f"Alert {number} says how things stand now, and clears when that changes. Use `ack`."
        )
    raise_alerts(workspace, [], sound=[alert.topic], because=f"{actor.name} closed it: {reason}")


def _decisions(workspace: Workspace, state: State) -> Iterator[tuple[Problem, StoredFile | None]]:
    for version in state.pending:
        message = f"Version {version} awaits a signature. Read its report, then approve or reject it."
        problem = Problem(
            kind="review_needed", subject=f"version {version}", severity="warning", message=message
        )
        yield problem, state.decision(version).report
    latest = len(state.decisions)
    if latest and state.standing(latest) == "failed":
        decision = load_decision(workspace, state, latest)
        finding = decision.findings[0]
        remedy = ", and try `fairgate retrain --mitigate`" * (
            finding.kind == "disparity" and not decision.mitigation
        )
        meanwhile = f"Version {state.serving} stays in service." if state.serving else "No model is scoring."
        message = (
            f"Version {latest} failed the gate and was not promoted. {meanwhile} "
            f"{finding.title}. {finding.message} Read its report{remedy}."
        )
        problem = Problem(
            kind="gate_failed", subject=f"version {latest}", severity="warning", message=message
        )
        yield problem, state.decision(latest).report


def _champion(workspace: Workspace, state: State) -> Iterator[tuple[Problem, StoredFile | None]]:
    if (version := state.champion) is None:
        return
    subject, made, regate = (
        f"champion, version {version}",
        state.decision(version),
        state.regates.get(version),
    )
    if failure := state.block_failures.get(version):
        effect = "Scoring is suspended." if state.suspended else "It is still scoring."
        message = (
            "The champion failed a block check on newer audits. "
            f"{failure.checks[0]} {effect} Retrain, or roll back."
        )
        report = failure.report or state.decision(len(state.decisions)).report
        yield Problem(kind="gate_failed", subject=subject, severity="critical", message=message), report
    elif regate and regate.verdict == "review" and regate.new_findings:
        message = (
            "Audits behind the champion changed, and raise a new question: "
            f"{regate.new_findings[0]}. Read the report."
        )
        yield (
            Problem(
                kind="review_needed",
                subject=subject,
                severity="warning",
                message=message,
                size=len(regate.new_findings),
            ),
            regate.report,
        )
    if (entry := state.suspension) and not failure:
        message = (
            f"{entry.actor.name} suspended the champion, so nothing is scored. `fairgate status` says why. "
            "Resume it, roll back or retrain."
        )
        yield Problem(kind="suspended", subject=subject, severity="warning", message=message), None
    days_left = (state.ends(version) - today()).days
    if days_left <= workspace.config.scoring.warn_days:
        tense = "ended" if days_left < 0 else "ends"
        message = (
            f"The champion's promotion {tense} on {state.ends(version)}. "
            "After that nothing is scored. Retrain and sign a new decision."
        )
        problem = Problem(
            kind="expiry",
            subject=subject,
            severity="critical" if days_left <= 14 else "warning",
            message=message,
            size=2 if days_left < 0 else 1,
        )
        yield problem, made.report


def _silences(workspace: Workspace, state: State) -> Iterator[tuple[Problem, None]]:
    settings = workspace.config.monitoring
    batches = [entry.at.date() for entry in state.entries if isinstance(entry.event, BatchStored)]
    windows = [window.at.date() for window in Windows(workspace.database).all()]
    expected: list[tuple[str, int | None, list[date]]] = [
        ("audits", settings.audits_every_days, batches),
        ("cases", settings.cases_every_days, windows or [*state.promotions.values()][:1]),
    ]
    for subject, limit, days in expected:
        if limit and days and (waited := (today() - max(days)).days) > limit:
            message = (
                f"No {subject} have arrived for {waited} days, and some were expected every {limit}. "
                "Check the export and the inbox."
            )
            yield (
                Problem(kind="stale", subject=subject, severity="warning", message=message, size=waited),
                None,
            )
