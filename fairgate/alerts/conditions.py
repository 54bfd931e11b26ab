"""Alerts that depend only on the ledger and the date, so that any run can bring them up to date."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from fairgate.alerts.overdue import missing_offices, overdue_results
from fairgate.alerts.raising import clear_alerts, raise_alerts, update_alerts
from fairgate.alerts.store import Alert, AlertStore, Kind, Problem, Topic
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.promotion import admission, rules
from fairgate.promotion.signatures import waiting_obstacles
from fairgate.promotion.version import ModelVersion
from fairgate.storage.casework_figures import Caseworks
from fairgate.storage.events import Actor
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Snapshot, Workspace

KINDS: tuple[Kind, ...] = ("review_needed", "gate_failed", "stale", "expiry", "suspended", "untested")
KINDS += ("staff_gap", "overturned")
_CRITICAL_DAYS = 14
_APPEAL_DAYS = 180
"""Appeals continue after a version leaves service, so its warnings last this long after its last findings."""


@dataclass(frozen=True)
class Condition:
    problem: Problem
    report: StoredFile | None = None


def champion_subject(version: int | None) -> str:
    return f"champion, version {version}"


def concerns_cases(alert: Alert, champion: int | None) -> bool:
    """Return whether a condition's alert is about the champion, or about cases that have not arrived."""
    return alert.subject == champion_subject(champion) or (
        alert.kind == "stale" and alert.subject != "audits"
    )


def refresh_conditions(workspace: Workspace) -> list[Alert]:
    """Alert on each condition that holds now, clear those that no longer do, and return the changes."""
    snapshot = workspace.snapshot()
    conditions = [
        *_candidates(snapshot),
        *_champion(snapshot),
        *map(Condition, overdue_results(snapshot)),
        *_stale_data(snapshot),
        *_casework_warnings(snapshot),
        *map(Condition, missing_offices(workspace)),
    ]
    news = []
    for condition in conditions:
        news += raise_alerts(workspace, [condition.problem], report=condition.report)
    still_open = {alert.topic for alert in AlertStore(workspace.database).open() if alert.kind in KINDS}
    resolved = still_open - {each.problem.topic for each in conditions}
    for topic, because in _lasting_failures(snapshot, resolved):
        news += clear_alerts(workspace, [topic], because=because)
        resolved = resolved - {topic}
    return news + clear_alerts(workspace, resolved) if resolved else news


def _lasting_failures(snapshot: Snapshot, resolved: set[Topic]) -> Iterator[tuple[Topic, str]]:
    """Explain the alerts that clear because a failed version was replaced, and not because it was fixed."""
    state = snapshot.state
    for number, decision in state.decisions.items():
        if decision.verdict != "fail" and number not in state.block_failures:
            continue
        for subject, change in [
            (f"version {number}", "it is no longer the candidate"),
            (champion_subject(number), "it is no longer the champion"),
        ]:
            if ("gate_failed", subject) in resolved:
                yield ("gate_failed", subject), f"Version {number} still fails, but {change}."


def close_alert(workspace: Workspace, number: int, *, reason: str, actor: Actor) -> None:
    """Clear an alert that no later file can clear. If the problem is seen again, it alerts again."""
    alert = next((each for each in AlertStore(workspace.database).open() if each.number == number), None)
    if alert is None:
        raise UsageError(f"Alert {number} is not open. `fairgate alerts` lists those that are.")
    if alert.kind in KINDS:
        raise UsageError(
            f"Alert {number} says how things stand now, and clears when that changes. Use `ack`."
        )
    because = f"{actor.name} closed it: {reason}"
    update_alerts(workspace, (), [alert.topic], because=because, against=alert.against, place=alert.place)


def _candidates(snapshot: Snapshot) -> Iterator[Condition]:
    state = snapshot.state
    for version, obstacle in waiting_obstacles(snapshot).items():
        subject = f"version {version}"
        message = f"Version {version} awaits a signature. Read its report, then approve or reject it."
        if obstacle:
            # An alert keeps its message, and the obstacle may change while it is open.
            subject += ", blocked"
            message = f"Version {version} cannot be approved as things stand. `fairgate status` says why."
        problem = Problem(kind="review_needed", subject=subject, severity="warning", message=message)
        yield Condition(problem, state.decision(version).report)
    if state.decisions:
        latest = ModelVersion(snapshot, len(state.decisions))
        if latest.standing == "failed":
            yield _failed_candidate(latest)


def _failed_candidate(version: ModelVersion) -> Condition:
    state, decision = version.snapshot.state, version.decision
    serving = rules.serving(state, today())
    meanwhile = f"Version {serving} stays in service." if serving else "No model is scoring."
    report, advice = version.recorded.report, "Read its report."
    if decision.verdict == "fail":
        finding = decision.findings[0]
        cause = f"{finding.title}. {finding.message}"
        if finding.kind == "disparity" and not (decision.mitigation or decision.submitted):
            advice = "Read its report, and try `fairgate retrain --mitigate`."
    else:
        failure = state.block_failures[version.number][-1]
        cause = admission.describe_failure(failure)
        report = failure.report or report
    message = f"Version {version.number} failed the gate and was not promoted. {meanwhile} {cause} {advice}"
    subject = f"version {version.number}"
    return Condition(
        Problem(kind="gate_failed", subject=subject, severity="warning", message=message), report
    )


def _champion(snapshot: Snapshot) -> list[Condition]:
    if snapshot.state.champion is None:
        return []
    champion = ModelVersion.champion(snapshot)
    found = [
        _block_failure(champion) or _in_doubt(champion) or _new_question(champion),
        _untested(champion),
        _manual_suspension(champion),
        _expiry(champion),
    ]
    return [condition for condition in found if condition]


def _block_failure(champion: ModelVersion) -> Condition | None:
    state = champion.snapshot.state
    failures = state.block_failures.get(champion.number)
    if not failures:
        return None
    effect = "It is still scoring." if champion.standing == "champion" else "Scoring is suspended."
    problem = Problem(
        kind="gate_failed",
        subject=champion_subject(champion.number),
        severity="critical",
        message=f"The champion failed a block check on newer evidence. {failures[-1].failures[0]} {effect} "
        "Retrain, or roll back.",
        # Each new failure counts as worse, so that one after a resumption is announced too.
        size=2 ** min(len(failures) - 1, 100),
    )
    return Condition(problem, failures[-1].report or state.decision(len(state.decisions)).report)


def _in_doubt(champion: ModelVersion) -> Condition | None:
    why = admission.why_sample_is_needed(champion.snapshot.state, champion.number)
    if why is None:
        return None
    message = f"Another model's failure puts the champion in doubt, but does not suspend it. {why}"
    subject = champion_subject(champion.number)
    return Condition(Problem(kind="review_needed", subject=subject, severity="warning", message=message))


def _new_question(champion: ModelVersion) -> Condition | None:
    latest = champion.snapshot.state.latest.get((champion.number, "corrected_audits"))
    regate = latest.judgements[0] if latest else None
    if not (regate and regate.verdict == "review" and regate.new_points):
        return None
    problem = Problem(
        kind="review_needed",
        subject=champion_subject(champion.number),
        severity="warning",
        message=f"Audits behind the champion changed, and raise a new question: {regate.new_points[0]}. "
        "Read the report.",
        size=len(regate.new_points),
    )
    return Condition(problem, regate.report)


def _untested(champion: ModelVersion) -> Condition | None:
    retest = champion.snapshot.state.latest.get((champion.number, "later_audits"))
    if not (retest and retest.untested):
        return None
    message = (
        f"The champion could not be tested on all stored audits, so it may be unfair unseen. "
        f"{' '.join(retest.untested)} Each run tries again."
    )
    subject = champion_subject(champion.number)
    return Condition(Problem(kind="untested", subject=subject, severity="critical", message=message))


def _manual_suspension(champion: ModelVersion) -> Condition | None:
    stops = champion.snapshot.state.suspensions_of(champion.number)
    names = [each.by.name for each in stops if each.by.identified_by != "fairgate"]
    if not names:
        return None
    problem = Problem(
        kind="suspended",
        subject=champion_subject(champion.number),
        severity="warning",
        message=f"{' and '.join(dict.fromkeys(names))} suspended scoring. `fairgate status` says why. "
        "No model scores until a reviewer resumes it.",
        size=2 ** min(len(names) - 1, 100),
    )
    return Condition(problem)


def _expiry(champion: ModelVersion) -> Condition | None:
    end = champion.snapshot.state.ends(champion.number)
    days_left = (end - today()).days
    if days_left > champion.snapshot.workspace.last_good_config.scoring.warn_days:
        return None
    problem = Problem(
        kind="expiry",
        subject=champion_subject(champion.number),
        severity="critical" if days_left <= _CRITICAL_DAYS else "warning",
        message=f"The champion's promotion {'ended' if days_left < 0 else 'ends'} on {end}. "
        f"After that nothing is scored. Run {champion.recorded.command}, and sign the new decision.",
        size=2 if days_left < 0 else 1,
    )
    return Condition(problem, champion.recorded.report)


def _casework_warnings(snapshot: Snapshot) -> Iterator[Condition]:
    for casework in Caseworks(snapshot.workspace.database).all():
        if casework.version != snapshot.state.champion and (today() - casework.at.date()).days > _APPEAL_DAYS:
            continue
        for each in casework.warnings:
            subject = f"{each.subject}, version {casework.version}"
            message = f"{each.message} It suspends nothing. Tell whoever manages the investigators."
            problem = Problem(
                kind=each.kind, subject=subject, severity="warning", message=message, size=each.size
            )
            yield Condition(problem, casework.report)


def _stale_data(snapshot: Snapshot) -> Iterator[Condition]:
    state, settings = snapshot.state, snapshot.workspace.last_good_config.monitoring
    if limit := settings.audits_every_days:
        days = [entry.at.date() for entry in state.entries if entry.event.kind == "batch"]
        yield from _stale("audits", days, limit)
    if limit := settings.cases_every_days:
        windows = Windows(snapshot.workspace.database).summary()
        # Once there is a champion, a comparison of two files does not show that it is being watched.
        last = windows.last_run if state.champion is None else windows.last_run_with_model
        yield from _stale("cases", [last.date()] if last else list(state.promotions.values())[:1], limit)


def _stale(subject: str, arrivals: list[date], limit: int) -> Iterator[Condition]:
    if arrivals and (waited := (today() - max(arrivals)).days) > limit:
        message = (
            f"No {subject} have arrived for {waited} days, and some were expected every {limit}. "
            "Check the export and the inbox."
        )
        yield Condition(
            Problem(kind="stale", subject=subject, severity="warning", message=message, size=waited)
        )
