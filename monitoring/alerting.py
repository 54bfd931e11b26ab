"""Turn measurements into alerts. An alert clears only on enough newer evidence about the same places."""

from collections.abc import Collection, Sequence
from functools import partial

from filelock import FileLock

from fairgate.alerts.raising import update_alerts
from fairgate.alerts.store import Alert, AlertStore, Sighting, Topic
from fairgate.monitoring.results import COLUMN_KINDS, KINDS, Results
from fairgate.scoring.histograms import NEARLY_ALL, Counts
from fairgate.scoring.scope import Span
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace

_SAME_END = 0.1
"""A file still covers a period if it ends this share of the period early, as a corrected file may."""
_RESCORE = "If a faulty file was scored, score it again once it is mended."
_OTHER_REFERENCE = "It was raised against another reference."


def sighting_of(counts: Counts, version: int | None) -> Sighting:
    """Return the days that some cases cover, and about how many people a month are from each place."""
    span = counts.scope.span
    months = max((span.last_day - span.first_day).days / 31, 1) if span else 1
    scale = counts.effective_size(1) / counts.cases / months
    places = {name: round(cases * scale, 1) for name, cases in counts.by_place(1).items()}
    return Sighting(version=version, places=places, **dict(span or {}))


def alert_on(
    workspace: Workspace,
    tested: Sequence[tuple[str, Results, Sighting]],
    *,
    source: str,
    against: str | None = None,
    report: StoredFile | None = None,
    standing: Collection[tuple[str, Topic]] = (),
    larger_periods: Collection[str] = (),
) -> list[Alert]:
    """Raise the alerts that the results show, clear those that they disprove, and return the changes.

    Args:
        tested: For each set of cases: its place or "", its results, and the days and places that it covers.
        source: Names the cases, for the messages.
        against: The hash of a `--reference` file.
        standing: Places and topics whose alerts must stay open.
        larger_periods: Periods whose alerts must stay open, as the office at fault may not have sent again.
    """
    store, news = AlertStore(workspace.database), []
    update = partial(update_alerts, workspace)
    kept = {*standing, *((place, each.topic) for place, results, _ in tested for each in results.alarms)}
    with FileLock(workspace.store / "monitoring.lock"):
        known = [(each, _last_seen(each, workspace)) for each in store.open() if each.kind in KINDS]
        kept |= {(alert.place, alert.topic) for alert, then in known if _unplaced_in(then, larger_periods)}
        for place, results, seen in tested:
            where = f"{place}, in {source}" if place else source
            alarms = {each.topic: each for each in results.alarms}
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
                is_same = is_own or _may_be_own(alert, then, against)
                if can_clear and is_same and _is_gone(alert, results, is_inherited):
                    because = f"It is not seen in {where}. {_OTHER_REFERENCE if is_inherited else _RESCORE}"
                    news += update(
                        (), [alert.topic], because=because, against=alert.against, place=alert.place
                    )
            if problems:
                news += update(
                    problems.values(), (), report=report, against=against, place=place, afresh=afresh
                )
    return news


def _unplaced_in(seen: Sighting, periods: Collection[str]) -> bool:
    """Return whether a problem was last seen in one of these periods, in cases that name no place."""
    if set(seen.places) != {""} or not (seen.first_day and seen.last_day):
        return False
    return Span(first_day=seen.first_day, last_day=seen.last_day).period in periods


def _is_gone(alert: Alert, results: Results, is_inherited: bool) -> bool:
    """Return whether the results disprove an alert, or its column belonged only to an older model."""
    if any(each.topic == alert.topic and each.disproves(alert.size) for each in results.measurements):
        return True
    columns = {each.subject for each in results.measurements if each.kind in COLUMN_KINDS}
    return bool(is_inherited and columns and alert.kind in COLUMN_KINDS and alert.subject not in columns)


def _may_be_own(alert: Alert, then: Sighting, against: str | None) -> bool:
    """Return whether an old alert may match. Format 2 stored no place, and format 1 no `--reference`."""
    lacks_reference = alert.seen is None and then.version is None and against is not None
    return not then.places and (alert.against == against or lacks_reference)


def covers(evidence: Sighting, problem: Sighting) -> bool:
    """Return whether evidence is as recent as a problem, and has half as many people from its places."""
    found = dict(evidence.places) | {"": sum(evidence.places.values())}
    covered = sum(min(2 * found.get(name, 0), people) for name, people in problem.places.items())
    if evidence.places and covered < NEARLY_ALL * sum(problem.places.values()):
        return False
    if problem.first_day is None or problem.last_day is None:
        return True  # Without dates, a later run counts as newer.
    if evidence.last_day is None:
        return False
    return problem.last_day - evidence.last_day <= _SAME_END * (problem.last_day - problem.first_day)


def _last_seen(alert: Alert, workspace: Workspace) -> Sighting:
    """Return where an alert's problem was last seen. An old alert is traced through its report."""
    if alert.seen:
        return alert.seen
    for window in Windows(workspace.database).all():
        if alert.report and alert.report in (window.report, window.audits_report):
            return Sighting(version=window.version, first_day=window.first_day, last_day=window.last_day)
    return Sighting(version=workspace.state().champion)
