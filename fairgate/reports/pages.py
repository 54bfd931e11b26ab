"""Pages from templates. Everything that a user wrote is escaped."""

import re
from collections.abc import Callable, Sequence
from functools import cache

import jinja2
from markupsafe import Markup, escape

from fairgate.config import Config
from fairgate.config.audit import AuditConfig
from fairgate.config.fairness_tests import GROUP_TESTS
from fairgate.config.workspace import About
from fairgate.gate import practice, wording
from fairgate.gate.audit_results import OutsideAssessment, ProcessAssessment, StageCheck
from fairgate.gate.decision import Decision
from fairgate.gate.results import Assessment, Check
from fairgate.intake.results import BatchResult
from fairgate.model.submitted import describe_rule
from fairgate.reports import plots
from fairgate.reports.answers import answers
from fairgate.reports.hiding import MIN_COUNT, rate_to_show, rough_count
from fairgate.reports.public import public_assessment, public_decision
from fairgate.reports.stages import stage_pictures
from fairgate.storage.events import Entry

BLANK = "\u2013"


def _figure(pattern: str) -> Callable[[float | None], str]:
    return lambda value: BLANK if value is None else format(value, pattern)


def _percent(value: float | None) -> str:
    if value is None:
        return BLANK
    return f"{value:.2%}" if 0 < abs(value) < 0.0095 else f"{value:.1%}"


def _money(value: float | None) -> str:
    """Write an amount in the data's own unit, to three digits: no estimate is surer than that."""
    if value is None:
        return BLANK
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 or rounded == 0 else f"{rounded:.3g}"


def _span(check: Check | StageCheck, shown: Callable[[float | None], str] | None = None) -> str:
    shown = shown or _figure(".2f")
    if check.low is None:
        return ""
    if check.high is None:
        return f"{shown(check.low)} or more"
    return " to ".join(map(shown, check.shown_range if isinstance(check, Check) else (check.low, check.high)))


def _with_code(message: str) -> Markup:
    """Messages mark commands and settings with backticks, as a terminal shows them."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def _where(checks: Sequence[Check], **wanted: object) -> list[Check]:
    return [check for check in checks if all(getattr(check, key) == value for key, value in wanted.items())]


def new_environment(loader: jinja2.BaseLoader | None = None) -> jinja2.Environment:
    """Make a Jinja environment with the reports' filters. `loader` adds templates to theirs."""
    own = jinja2.PackageLoader("fairgate.reports")
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([loader, own]) if loader else own,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=_percent,
        money=_money,
        count=_figure(",.0f"),
        rough_count=rough_count,
        rough_percent=lambda rate, among: _figure(".0%")(rate_to_show(rate, among)),
        ratio=_figure(".2f"),
        fine=_figure(".3f"),
        span=_span,
        percent_span=lambda check: _span(check, _percent),
        spoken=wording.display_name,
        where=_where,
        with_code=_with_code,
        index_checks=lambda checks: {(c.test, c.class_, c.attribute, c.group): c for c in checks},
        day=lambda moment: f"{moment.day} {moment:%B %Y}",
    )
    environment.globals.update(
        TEST_NAMES=wording.TEST_NAMES,
        ROLE_NAMES=wording.ROLE_NAMES,
        plots=plots,
        GROUP_TESTS=GROUP_TESTS,
        MIN_COUNT=MIN_COUNT,
        BLANK=BLANK,
        describe=wording.describe_check,
        practice_headline=practice.headline,
        describe_practice=practice.describe_comparison,
        cleared=wording.describe_cleared,
        describe_coverage=wording.describe_coverage,
    )
    return environment


@cache
def _environment() -> jinja2.Environment:
    return new_environment()


def render(template: str, **facts: object) -> str:
    return _environment().get_template(template).render(facts)


def promotion_report(decision: Decision, *, public: bool = False, signature: Entry | None = None) -> str:
    """Render the page for a decision. A `public` copy hides small counts."""
    from fairgate.reports import charts

    shown = public_decision(decision) if public else decision
    return render(
        "promotion.html",
        result=shown,
        name=shown.name,
        about=shown.about,
        public=public,
        signature=signature,
        answers=answers(shown, public=public),
        charts=charts,
        describe_rule=describe_rule,
    )


def audit_report(
    assessment: Assessment,
    config: Config | AuditConfig,
    *,
    subject: str,
    public: bool = False,
    in_service: bool = False,
) -> str:
    """Render the page for a test of an outside model, or of the champion if `in_service`."""
    from fairgate.reports import charts
    from fairgate.reports.threshold_chart import threshold_chart

    shown = public_assessment(assessment) if public else assessment
    return render(
        "audit.html",
        result=shown,
        name=config.name,
        about=config.about,
        subject=subject,
        answers=answers(shown, public=public),
        in_service=in_service,
        thresholds=shown.thresholds if isinstance(shown, OutsideAssessment) else {},
        threshold_chart=threshold_chart,
        public=public,
        charts=charts,
    )


def process_report(result: ProcessAssessment, name: str, about: About, *, subject: str, public: bool) -> str:
    """Render the page for the test of a process. If it is `public`, the result must be a public copy."""
    pictures = stage_pictures(result.checks, result.limits)
    return render(
        "process.html",
        result=result,
        name=name,
        about=about,
        subject=subject,
        public=public,
        pictures=pictures,
    )


def batch_report(config: Config, result: BatchResult, quarantine: str | None = None) -> str:
    """Render the page on what became of one ingested file. `quarantine` is that file's key in the store."""
    return render("batch.html", result=result, quarantine=quarantine, name=config.name, about=config.about)
