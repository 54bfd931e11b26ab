"""Turn measurements into alerts. Only enough newer evidence about the same places clears one."""

from collections.abc import Sequence

from filelock import FileLock

from fairgate.alerts.raising import update_alerts
from fairgate.alerts.store import Alert, AlertStore, Sighting
from fairgate.monitoring.results import COLUMN_KINDS, KINDS, Measured
from fairgate.scoring.histograms import NEARLY_ALL, Counts
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace

_SAME_END = 0.1
"""A file that ends this share of a period's length before it still covers it, as a mended one may."""


def sighting_of(counts: Counts, version: int | None) -> Sighting:
    span = counts.scope.span
    months = max((span.last_day - span.first_day).days / 31, 1) if span else 1
    scale = counts.effective_size(1) / counts.cases / months
    places = {name: round(cases * scale, 1) for name, cases in counts.by_place(1).items()}
    return Sighting(version=version, places=places, **dict(span or {}))


def alert_on(
    workspace: Workspace,
    findings: Sequence[tuple[str, Measured, Sighting]],
    *,
    source: str,
    against: str | None = None,
    report: StoredFile | None = None,
) -> list[Alert]:
    """Raise what the findings show, clear what they disprove, and return the news.

    Args:
        findings: For each set of cases that was tested: its place or "", its results and its scope.
        source: Names the cases, for the messages.
        against: The hash of a `--reference` file.
    """
    store, news = AlertStore(workspace.database), []
    alarmed = {(place, each.topic) for place, measured, _ in findings for each in measured.alarms}
    with FileLock(workspace.store / "monitoring.lock"):
        known = [alert for alert in store.open() if alert.kind in KINDS and alert.against == against]
        untraced = [each for each in store.open() if against and each.kind in COLUMN_KINDS and not each.seen]
        # Format 1 did not record the `--reference` file of an alert, so any may be the one.
        known += [each for each in untraced if _last_seen(each, workspace).version is None]
        for place, measured, seen in findings:
            # An alert of format 2 names no place, and any may be the one.
            own = [each for each in known if each.place == place or not (each.seen and each.seen.places)]
            if not (own or measured.alarms):
                continue
            by_topic = {each.topic: each for each in measured.measurements}
            has_columns = any(kind in COLUMN_KINDS for kind, _ in by_topic)
            subjects = {subject for _, subject in by_topic}
            where = f"{place}, in {source}" if place else source
            problems = {each.topic: each.problem(where, seen) for each in measured.alarms}
            afresh = set()
            for alert in own:
                then, now = _last_seen(alert, workspace), by_topic.get(alert.topic)
                is_enough, is_inherited = covers(seen, then), then.version != seen.version
                if alert.topic in problems and now and alert.place == place:
                    latest = seen if is_enough else then.model_copy(update={"version": seen.version})
                    problems[alert.topic] = now.problem(where, latest)
                    store.update(alert.number, seen=latest)
                    if is_inherited or (is_enough and now.fewer_blanks and alert.severity == "critical"):
                        afresh.add(alert.topic)
                elif is_enough and (alert.place, alert.topic) not in alarmed:
                    is_gone = (
                        is_inherited
                        and has_columns
                        and alert.kind in COLUMN_KINDS
                        and alert.subject not in subjects
                    )
                    if is_gone or (now and now.disproves(alert.size)):
                        because = f"It is not seen in {where}. If a faulty file was scored, score it once it is mended."
                        if is_inherited:
                            because = f"It was raised against another reference, and is not seen in {source}."
                        news += update_alerts(
                            workspace,
                            (),
                            [alert.topic],
                            because=because,
                            against=alert.against,
                            place=alert.place,
                        )
            if problems:
                news += update_alerts(
                    workspace,
                    problems.values(),
                    (),
                    report=report,
                    against=against,
                    place=place,
                    afresh=afresh,
                )
    return news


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
