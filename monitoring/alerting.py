"""Turn measurements into alerts. Only newer evidence against the same reference clears one."""

from collections.abc import Iterable

from filelock import FileLock

from fairgate.alerts.raising import clear_alerts, update_alerts
from fairgate.alerts.store import Alert, AlertStore, Sighting, Topic
from fairgate.monitoring.results import COLUMN_KINDS, KINDS, Measured
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace

_SAME_END = 0.1
"""A file that ends this share of a period's length before it still covers it, as a mended one may."""


def alert_on(
    workspace: Workspace,
    measured: Measured,
    seen: Sighting,
    *,
    source: str,
    against: str | None = None,
    report: StoredFile | None = None,
) -> list[Alert]:
    """Raise what `measured` shows, clear what it disproves, and return the news.

    `source` names the cases, for the messages. `against` is the hash of a `--reference` file.
    """
    store = AlertStore(workspace.database)
    with FileLock(workspace.store / "monitoring.lock"):
        own = [alert for alert in store.open() if alert.kind in KINDS and alert.against == against]
        open_alerts = {alert.topic: alert for alert in own}
        last_seen = {topic: _last_seen(alert, workspace) for topic, alert in open_alerts.items()}
        outdated = {topic for topic, then in last_seen.items() if is_as_recent(seen, then)}
        of_another_version = {topic for topic, then in last_seen.items() if then.version != seen.version}
        eased = {
            each.topic
            for each in measured.alarms
            if each.fewer_blanks and each.topic in outdated and open_alerts[each.topic].severity == "critical"
        }
        problems = []
        for problem in measured.problems:
            then = last_seen.get(problem.topic)
            message = f"{problem.message} Seen in {source}."
            problems.append(problem.model_copy(update={"message": message, "seen": _latest(seen, then)}))
        alarmed = {problem.topic for problem in problems}
        afresh = (of_another_version & alarmed) | eased
        news = update_alerts(
            workspace,
            problems,
            outdated.intersection(measured.resolved) - of_another_version,
            because=f"It is not seen in {source}. If a faulty file was scored, score it again once it is "
            "mended.",
            report=report,
            against=against,
            afresh=afresh,
        )
        for problem in problems:
            if problem.topic in open_alerts:
                store.update(open_alerts[problem.topic].number, seen=problem.seen)
        inherited = outdated & of_another_version
        retired = inherited.intersection(measured.resolved) | _columns_gone(inherited, measured)
        because = f"It was raised against another reference, and is not seen in {source}."
        news += clear_alerts(workspace, retired, because=because, against=against)
        if against:
            untraced = _of_an_unrecorded_file(workspace, seen).intersection(measured.resolved)
            news += clear_alerts(workspace, untraced, because=f"It is not seen in {source}.")
        return news


def is_as_recent(evidence: Sighting, problem: Sighting) -> bool:
    """Whether the evidence covers the end of the problem's period, or lies after it.

    Undated evidence cannot show that. For an undated problem, the order of the runs is all there is.
    """
    if problem.first_day is None or problem.last_day is None:
        return True
    if evidence.last_day is None:
        return False
    return problem.last_day - evidence.last_day <= _SAME_END * (problem.last_day - problem.first_day)


def _latest(seen: Sighting, then: Sighting | None) -> Sighting:
    """A back-filled or undated file does not move a problem back in time."""
    if then is None or is_as_recent(seen, then):
        return seen
    return then.model_copy(update={"version": seen.version})


def _last_seen(alert: Alert, workspace: Workspace) -> Sighting:
    """An alert that was stored without this is traced to its window by its report."""
    if alert.seen:
        return alert.seen
    for window in Windows(workspace.database).all():
        if alert.report and alert.report in (window.report, window.audits_report):
            return Sighting(version=window.version, first_day=window.first_day, last_day=window.last_day)
    return Sighting(version=workspace.state().champion)


def _of_an_unrecorded_file(workspace: Workspace, seen: Sighting) -> set[Topic]:
    """Older alerts of runs with `--reference` that do not record which file it was. Any may be the one."""
    topics = set()
    for alert in AlertStore(workspace.database).open():
        if alert.kind in COLUMN_KINDS and alert.seen is None:
            then = _last_seen(alert, workspace)
            if then.version is None and is_as_recent(seen, then):
                topics.add(alert.topic)
    return topics


def _columns_gone(topics: Iterable[Topic], measured: Measured) -> set[Topic]:
    """The topics about columns that this model does not have."""
    columns = {each.subject for each in measured.measurements if each.kind in COLUMN_KINDS}
    if not columns:
        return set()
    return {(kind, subject) for kind, subject in topics if kind in COLUMN_KINDS and subject not in columns}
