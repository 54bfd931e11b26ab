"""Keep the description of a version's findings: its page, Evidently's, and its figures."""

from filelock import FileLock

from fairgate.followup.casework import describe_casework
from fairgate.followup.investigators import Taken
from fairgate.followup.results import FindingsResult
from fairgate.followup.sent_flags import VersionFlags
from fairgate.gate.verdict import describe_failures
from fairgate.gate.wording import describe_newly_cleared, describe_still_open, display_name
from fairgate.monitoring.evidently_findings import findings_html, show_on_dashboard
from fairgate.promotion.version import ModelVersion
from fairgate.reports.pages import render
from fairgate.reports.stages import stage_pictures
from fairgate.storage.casework_figures import Casework, Caseworks, FlagFigures
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace


def report_casework(workspace: Workspace, number: int) -> Casework:
    """Describe a version's flags as they stand, and write the pages."""
    # The state is read under the lock, so that older figures never overwrite newer ones.
    with FileLock(workspace.store / "evidently.lock"):
        snapshot, caseworks = workspace.snapshot(), Caseworks(workspace.database)
        earlier = caseworks.get(str(number))
        standing = [each.subject for each in earlier.warnings] if earlier else []
        casework = describe_casework(VersionFlags(ModelVersion(snapshot, number)), standing)
        show_on_dashboard(workspace.store / "evidently", snapshot.config.name, casework, earlier)
        evidently = earlier.evidently if earlier and earlier.months == casework.months else None
        pages = {
            "report": workspace.files.put("reports", _page(snapshot, casework).encode(), ".html"),
            "evidently": evidently
            or workspace.files.put("reports", findings_html(casework).encode(), ".html"),
        }
        casework = casework.model_copy(update=pages)
        with caseworks.write() as transaction:
            transaction.put(str(number), casework)
    return casework


def _page(snapshot: Snapshot, casework: Casework) -> str:
    latest = snapshot.state.latest.get((casework.version, "investigators")) if casework.basis else None
    look = latest.judgements[0] if latest else None
    assessment = ModelVersion(snapshot, casework.version).latest_assessment("investigators") if look else None
    return render(
        "findings.html",
        name=snapshot.config.name,
        about=snapshot.config.about,
        casework=casework,
        pictures={each.flag: stage_pictures(each.checks, each.limits) for each in casework.steps},
        look=look,
        failures=describe_failures(assessment) if assessment else [],
        checks=assessment.checks if assessment else (),
    )


def findings_result(workspace: Workspace, taken: Taken, caseworks: list[Casework]) -> FindingsResult:
    """The answer is about the champion if the file has any of its flags, or else the latest version there."""
    champion = workspace.state().champion
    main = max(caseworks, key=lambda each: (each.version == champion, each.version))
    assert main.report is not None
    outstanding = sum(total.outstanding for each in caseworks for total in each.totals)
    figures = [_in_words(each.version, total) for each in caseworks for total in each.totals]
    warnings = [f"Version {each.version}: {own.message}" for each in caseworks for own in each.warnings]
    result = taken.received.as_result(taken.file, sample=None, outstanding=outstanding).model_copy(
        update={
            "version": main.version,
            "casework": tuple(caseworks),
            "notes": (*figures, *warnings, main.use),
            "report": workspace.files.locate(main.report),
        }
    )
    assessment = taken.judged[main.version]
    if assessment is None:
        return result
    signed = ModelVersion(workspace.snapshot(), main.version).decision
    notes = [] if assessment.failed_blocks else ["No test that suspends a champion has failed."]
    return result.model_copy(
        update={
            "verdict": assessment.verdict,
            "checks": assessment.checks,
            # The open questions were put to the signer already, and ask for random audits.
            "findings": tuple(each for each in assessment.findings if each.kind != "open_question"),
            "cleared": tuple(describe_newly_cleared(signed, assessment)),
            "still_open": tuple(describe_still_open(signed, assessment)),
            "notes": (*result.notes, *notes),
        }
    )


def _in_words(version: int, total: FlagFigures) -> str:
    sentence = (
        f"Version {version}, {display_name(total.flag)}: {total.worked:,} of {total.sent:,} flags worked"
    )
    if total.hit_rate is not None:
        sentence += (
            f", {total.hit_rate:.1%} of {'those with a response' if total.no_response else 'them'} right"
        )
    if total.hit_rate is not None and total.promised is not None:
        sentence += f" (its report said {total.promised:.1%})"
    return f"{sentence}."
