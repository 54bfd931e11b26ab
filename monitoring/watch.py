"""Compare a window of cases with the champion's reference year, or with another file."""

import logging
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pandas as pd
from filelock import FileLock

from fairgate.alerts.conditions import refresh_standing_alerts
from fairgate.alerts.delivery import raise_alerts
from fairgate.alerts.store import Alert, Alerts, Problem
from fairgate.audits.caseload import Unaudited, known_groups, read_unaudited
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.config.features import Features
from fairgate.core.errors import DataError, UsageError
from fairgate.core.hashes import digest
from fairgate.core.years import year_span
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.intake.codes import matches
from fairgate.intake.header import Kind
from fairgate.intake.prepare import class_positions, id_array, is_pending, is_random, outcomes_of
from fairgate.intake.read import PERIOD, YEAR
from fairgate.intake.recipe import Recipe
from fairgate.intake.requests import case_request, group_kinds
from fairgate.intake.sources import file_name, sha256_of
from fairgate.model.bundle import Bundle
from fairgate.monitoring.disparity import measure_disparity
from fairgate.monitoring.drift import measure_drift, measure_flag_rates
from fairgate.monitoring.evidently_report import add_to_dashboard, build_snapshot, snapshot_html
from fairgate.monitoring.realised import Realised, Span, assess_audits, audits_within
from fairgate.monitoring.recall import expected_recall
from fairgate.monitoring.results import Measured, Period
from fairgate.promotion.version import (
    config_in_service,
    load_bundle,
    load_config_of,
    load_dossier,
    signed_policy,
)
from fairgate.reports.pages import render
from fairgate.storage.rows import get_rows
from fairgate.storage.state import State
from fairgate.storage.windows import Window, Windows
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class MonitorResult:
    window: Window
    alerts: list[Alert]
    """Raised, worsened or cleared by this run."""
    ongoing: list[Alert]
    """Still open: this window shows the same, or has too few cases to show that it is gone."""
    untested: list[str]


@dataclass(repr=False)
class _Watch:
    cases: Unaudited
    window: Period
    reference: Period
    against: str
    version: int | None = None
    measured: Measured = field(default_factory=Measured)
    counts: Evidence | None = None
    expected: dict[str, float] = field(default_factory=dict)
    realised: Realised | None = None


def monitor_file(workspace: Workspace, source: str, *, reference: str | None = None) -> MonitorResult:
    state, name = workspace.state(), file_name(source)
    if reference is None and state.champion is None:
        raise UsageError("There is no champion to monitor. For drift alone, give --reference FILE.")
    log.info("Monitoring %s", name)
    try:
        key = digest(
            [sha256_of(source), reference and sha256_of(reference), None if reference else state.champion]
        )[:32]
        watch = (
            _against_file(workspace, source, reference)
            if reference
            else _against_champion(workspace, state, source, key)
        )
    except DataError as error:
        raise_alerts(
            workspace, [Problem(kind="data_refused", subject=name, severity="critical", message=str(error))]
        )
        raise
    window = _report(workspace, watch, name, key)
    measured, where = (
        watch.measured,
        f"Seen in {name}" + (f", with version {watch.version}" if watch.version else ""),
    )
    problems = [each.model_copy(update={"message": f"{each.message} {where}."}) for each in measured.problems]
    alerts = raise_alerts(
        workspace,
        problems,
        sound=measured.resolved,
        because=f"{name} does not show it. If a faulty file was scored, score it again once it is mended.",
        report=window.report,
    )
    alerts += raise_alerts(workspace, [], sound=[("data_refused", name)])
    alerts += [alert for alert in refresh_standing_alerts(workspace) if alert.subject.startswith("champion")]
    seen = {(each.kind, each.subject) for each in measured.measurements} - {alert.topic for alert in alerts}
    ongoing = [alert for alert in Alerts(workspace.database).open() if alert.topic in seen]
    return MonitorResult(window, alerts, ongoing, measured.untested)


def _read(source: str, config: Config, features: Features) -> Unaudited:
    """A feature that has vanished is a thing to alert on, so here no column is required."""
    data = config.data
    extra: dict[str, Kind] = dict.fromkeys(
        filter(None, [data.outcome, data.selection.column if data.selection else None]), "code"
    )
    extra |= dict.fromkeys(filter(None, [data.weight, data.amount]), "number")
    extra |= group_kinds(config.groups)
    request = case_request(
        data, config.serves, features, extra=extra, lenient=[*features.columns, *data.id, data.period]
    )
    cases = read_unaudited(source, config, request)
    if set(features.columns) <= set(cases.absent):
        raise DataError(f"{file_name(source)} has none of the features. Check that it is the right file.")
    lacking = [name for name in features.columns if name in cases.absent and name not in features.optional]
    notes = [
        f"Scoring: the file lacks {', '.join(lacking)}, so `score` refuses it. Here that counts as blank."
    ]
    return replace(
        cases,
        frame=cases.frame.assign(**{n: np.nan for n in features.columns if n not in cases.frame}),
        notes=(*cases.notes, *notes * bool(lacking)),
    )


def _period(frame: pd.DataFrame, config: Config, recipe: Recipe, bundle: Bundle | None = None) -> Period:
    weights = np.ones(len(frame))
    if config.data.weight in frame and (frame[config.data.weight] > 0).all():
        weights = frame[config.data.weight].to_numpy(float)
    period = Period(recipe.build(frame), known_groups(frame, config), weights)
    if bundle is None:
        return period
    chances = bundle.probabilities(period.features)
    scores = pd.DataFrame(chances, columns=list(bundle.manifest.classes))[list(bundle.manifest.capacities)]
    return replace(period, scores=scores, flags=bundle.flags(chances, id_array(frame)))


def _against_file(workspace: Workspace, source: str, reference: str) -> _Watch:
    config, recipe = workspace.config, Recipe.of(workspace.config, workspace.root)
    cases = _read(source, config, config.features)
    before = _period(_read(reference, config, config.features).frame, config, recipe)
    watch = _Watch(cases, _period(cases.frame, config, recipe), before, file_name(reference))
    watch.measured += measure_drift(before, watch.window, config.monitoring, {})
    return watch


def _reference_rows(
    workspace: Workspace, state: State, version: int, features: Features
) -> tuple[pd.DataFrame | None, str]:
    made, signed = state.decision(version), load_config_of(workspace, state, version)
    if caseload := state.after_purges(made.caseload):
        return get_rows(workspace.files, caseload), f"the caseload on which version {version} was cut"
    against = f"the audits of {made.test_year}, on which version {version} was tested"
    audits = StoredAudits(workspace, state, config=signed, batches=made.batches)
    if not audits.year(made.test_year).rows.served:
        return None, against
    columns = [
        *features.columns,
        *group_kinds(signed.groups),
        *signed.serves,
        *filter(None, [signed.data.weight]),
    ]
    frame = audits.frame([made.test_year], columns, features.optional)
    return frame[matches(frame, signed.serves)].reset_index(drop=True), against


def _against_champion(workspace: Workspace, state: State, source: str, key: str) -> _Watch:
    version = state.lineage[-1]
    bundle, config = load_bundle(workspace, state, version), config_in_service(workspace, state, version)
    manifest = bundle.manifest
    cases = _read(source, config, manifest.recipe.features)
    window = _period(cases.frame, config, manifest.recipe, bundle)
    rows, against = _reference_rows(workspace, state, version, manifest.recipe.features)
    watch = _Watch(
        cases,
        window,
        window if rows is None else _period(rows, config, manifest.recipe, bundle),
        against,
        version,
    )
    if rows is None:
        watch.measured.untested.append(
            "Drift and flag rates: the reference's rows were purged. Retrain for a new one."
        )
    else:
        watch.measured += measure_drift(watch.reference, window, config.monitoring, manifest.importances)
        watch.measured += measure_flag_rates(
            watch.reference, window, config.monitoring, manifest.classes, manifest.capacities
        )

    assert window.flags is not None
    unaudited = np.full(len(window.flags), manifest.classes.index(correct_class(config.classes)))
    watch.counts = count_cases(
        actual=unaudited,
        flagged=window.flags,
        groups=window.groups,
        classes=config.classes,
        weights=window.weights,
    )
    first_day, last_day = _span(cases.frame, config)
    # Windows that overlap in time share cases, which would count twice.
    earlier: list[Evidence] = []
    taken = [(first_day, last_day)]
    for each in reversed(Windows(workspace.database).in_order()):
        overlaps = (
            each.first_day
            and each.last_day
            and any(a and b and a <= each.last_day and each.first_day <= b for a, b in taken)
        )
        if (
            each.version == version
            and each.counts
            and each.key != key
            and not overlaps
            and len(taken) < config.monitoring.windows
        ):
            earlier.insert(0, Evidence.model_validate(each.counts))
            taken.append((each.first_day, each.last_day))
    policy = signed_policy(workspace, state, version, config)
    accepted = load_dossier(workspace, state, version).evidence
    references = state.decision(version).references
    watch.measured += measure_disparity(
        watch.counts, earlier, accepted, policy=policy, references=references, settings=config.monitoring
    )
    watch.expected = expected_recall(window, manifest.classes)
    _add_outcomes(workspace, state, watch, config, file_name(source))
    return watch


def _add_outcomes(workspace: Workspace, state: State, watch: _Watch, config: Config, name: str) -> None:
    """From the file if its outcomes are a random sample, or else from stored audits of the same period."""
    frame, window, version = watch.cases.frame, watch.window, state.lineage[-1]
    subject = f"Version {version} in service, on random audits of {name}"
    labels = np.full(len(frame), -1)
    if config.data.outcome in frame and (
        not config.data.tolerance or {config.data.amount, YEAR} <= set(frame)
    ):
        labels = class_positions(frame[config.data.outcome], config.classes)
        marked = config.data.selection is not None and config.data.selection.column in frame
        random = is_random(frame, config) if marked else np.full(len(frame), config.data.selection is None)
        # Outcomes for only some rows are most likely those of flagged cases, which would flatter the model.
        if (labels >= 0).any() and (
            not random.any() or (labels[random] >= 0).mean() < (0 if marked else 0.95)
        ):
            watch.measured.untested.append(
                "The file's own outcomes: they are not shown to be a random sample. Set `data.selection`."
            )
            random = np.zeros(len(frame), dtype=bool)
        usable = (
            random
            & ~is_pending(frame, config)
            & ~frame[YEAR].isin(state.decision(version).train_years).to_numpy()
        )
        labels = np.where(usable, outcomes_of(frame, config), -1)
    audited = labels >= 0
    if audited.any() and window.flags is not None and window.groups.shape[1] == len(config.groups):
        found = (labels[audited], window.flags[audited], window.groups[audited], window.weights[audited])
        watch.realised = assess_audits(workspace, state, config, *found, subject=subject)
    else:
        watch.realised = audits_within(workspace, state, _span(frame, config), subject=subject)
    if watch.realised:
        watch.measured += watch.realised.measured
    else:
        watch.measured.untested.append(
            "Realised recall and the gate's tests: no random audits of this window, with their groups, "
            "have come in yet."
        )


def _span(frame: pd.DataFrame, config: Config) -> Span:
    if frame[PERIOD].notna().any():
        first, last = frame[PERIOD].min(), frame[PERIOD].max()
        whole_months = (frame[PERIOD].dropna().dt.day == 1).all()
        return first.date(), (last + pd.offsets.MonthEnd() if whole_months else last).date()
    if frame[YEAR].isna().all():
        return None, None
    spans = [year_span(int(year), config.data.year_starts) for year in (frame[YEAR].min(), frame[YEAR].max())]
    return spans[0][0], spans[1][1] - timedelta(1)


def _report(workspace: Workspace, watch: _Watch, name: str, key: str) -> Window:
    config, files, measured, realised = workspace.config, workspace.files, watch.measured, watch.realised
    first_day, last_day = _span(watch.cases.frame, config)
    measured.untested += watch.cases.notes
    now = datetime.now(UTC)
    snapshot = build_snapshot(
        measured,
        watch.reference,
        watch.window,
        expected=watch.expected,
        audited=realised.pairs if realised else None,
        label=name,
        at=datetime.combine(last_day, time(), UTC) if last_day else now,
    )
    page = render(
        "window.html",
        name=config.name,
        about=config.about,
        file=name,
        cases=len(watch.window.weights),
        against=watch.against,
        measured=measured,
        expected=watch.expected,
        realised=realised.assessment if realised else None,
    )

    def values(kind: str) -> dict[str, float]:
        return {
            each.subject: each.value
            for each in measured.measurements
            if each.kind == kind and each.whole_group
        }

    window = Window(
        key=key,
        label=name,
        version=watch.version,
        at=now,
        first_day=first_day,
        last_day=last_day,
        cases=len(watch.window.weights),
        drifted=len({each.subject for each in measured.alarms if each.subject in watch.window.features}),
        flag_rates=values("flag_rate"),
        expected_recall=watch.expected,
        realised_recall=values("recall"),
        audits=realised.assessment.cases if realised else 0,
        ratios=values("disparity"),
        counts=watch.counts.model_dump() if watch.counts else None,
        report=files.put("reports", page.encode(), ".html"),
        evidently=files.put(
            "reports", snapshot_html(snapshot).encode(), ".html", stem=f"evidently-{key}-{now:%Y%m%dT%H%M%S}"
        ),
        audits_report=realised.report if realised else None,
    )
    with FileLock(workspace.store / "evidently.lock"):
        add_to_dashboard(workspace.store / "evidently", config.name, snapshot, key)
    with Windows(workspace.database).write() as transaction:
        transaction.put(key, window)
    return window
