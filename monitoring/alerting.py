"""Turn measurements into alerts. Only enough newer evidence about the same places clears one."""

from collections.abc import Collection, Sequence
from functools import partial

from filelock import FileLock

from fairgate.alerts.raising import update_alerts
from fairgate.alerts.store import Alert, AlertStore, Sighting, Topic
from fairgate.monitoring.results import COLUMN_KINDS, KINDS, Results
from fairgate.scoring.histograms import NEARLY_ALL, Counts
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace

_SAME_END = 0.1
"""A file that ends this share of a period's length before it still covers it, as a mended one may."""
_RESCORE = "If a faulty file was scored, score it again once it is mended."
_OTHER_REFERENCE = "It was raised against another reference."


def sighting_of(counts: Counts, version: int | None) -> Sighting:
    span = counts.scope.span
    months = max((span.last_day - span.first_day).days / 31, 1) if span else 1
    scale = counts.effective_size(1) / counts.cases / months
    places = {name: round(cases * scale, 1) for name, cases in counts.by_place(1).items()}
    return Sighting(version=version, places=places, **dict(span or {}))


def alert_on(
    workspace: Workspace,
    findings: Sequence[tuple[str, Results, Sighting]],
    *,
    source: str,
    against: str | None = None,
    report: StoredFile | None = None,
    standing: Collection[tuple[str, Topic]] = (),
) -> list[Alert]:
    """Raise what the findings show, clear what they disprove, and return the news.

    Args:
        findings: For each set of cases that was tested: its place or "", its results and its scope.
        source: Names the cases, for the messages.
        against: The hash of a `--reference` file.
        standing: Places and topics whose alerts must stay open.
    """
    store, news = AlertStore(workspace.database), []
    update = partial(update_alerts, workspace)
    kept = {*standing, *((place, each.topic) for place, measured, _ in findings for each in measured.alarms)}
    with FileLock(workspace.store / "monitoring.lock"):
        known = [(each, _last_seen(each, workspace)) for each in store.open() if each.kind in KINDS]
        for place, measured, seen in findings:
            where = f"{place}, in {source}" if place else source
            alarms = {each.topic: each for each in measured.alarms}
            problems, afresh = {topic: each.problem(where, seen) for topic, each in alarms.items()}, set()
            for alert, then in known:
                is_own = (alert.against, alert.place) == (against, place)
                is_enough, is_inherited = covers(seen, then), then.version != seen.version
                if is_own and (alarm := alarms.get(alert.topic)):
                    latest = seen if is_enough else then.model_copy(update={"version": seen.version})
                    problems[alert.topic] = alarm.problem(where, latest)
                    store.update(alert.number, seen=latest)
                    if is_inherited or (is_enough and alarm.fewer_blanks and alert.severity == "critical"):
                        afresh.add(alert.topic)
                can_clear = is_enough and (alert.place, alert.topic) not in kept
                if (
                    can_clear
                    and (is_own or _may_be_own(alert, then, against))
                    and _is_gone(alert, measured, is_inherited)
                ):
                    because = f"It is not seen in {where}. {_OTHER_REFERENCE if is_inherited else _RESCORE}"
                    news += update(
                        (), [alert.topic], because=because, against=alert.against, place=alert.place
                    )
            if problems:
                news += update(
                    problems.values(), (), report=report, against=against, place=place, afresh=afresh
                )
    return news


def _is_gone(alert: Alert, measured: Results, is_inherited: bool) -> bool:
    """Return whether the results disprove an alert, or it is about a column that only an older model had."""
    if any(each.topic == alert.topic and each.disproves(alert.size) for each in measured.measurements):
        return True
    columns = {each.subject for each in measured.measurements if each.kind in COLUMN_KINDS}
    return bool(is_inherited and columns and alert.kind in COLUMN_KINDS and alert.subject not in columns)


def _may_be_own(alert: Alert, then: Sighting, against: str | None) -> bool:
    """Format 2 kept no alert's place, nor format 1 its `--reference` file, so any may be the one."""
    lacks_reference = alert.seen is None and then.version is None and against is not None
    return not then.places and (alert.against == against or lacks_reference)


def covers(evidence: Sighting, problem: Sighting) -> bool:
    """Return whether evidence is as recent as a problem, and has half as many people from its places."""
    found = dict(evidence.places) | {"": sum(evidence.places.values())}
    covered = sum(min(2 * found.get(name, 0), people) for name, people in problem.places.items())
    if evidence.places and covered < NEARLY_ALL * sum(problem.places.values()):
        return False
    if problem.first_day is None or problem.last_day is None:
        return True  # The order of the runs is all there is.
    if evidence.last_day is None:
        return False
    return problem.last_day - evidence.last_day <= _SAME_END * (problem.last_day - problem.first_day)


def _last_seen(alert: Alert, workspace: Workspace) -> Sighting:
    """An alert that was stored without this is traced to its window by its report."""
    if alert.seen:
        return alert.seen
    for window in Windows(workspace.database).all():
        if alert.report and alert.report in (window.report, window.audits_report):
            return Sighting(version=window.version, first_day=window.first_day, last_day=window.last_day)
    return Sighting(version=workspace.state().champion)
