"""The four questions on a report's first screen. The answers restate its checks, and decide nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fairgate.gate import practice
from fairgate.gate.decision import Decision
from fairgate.gate.disparity import sort_by_harm
from fairgate.gate.practice import PracticeComparison
from fairgate.gate.results import SEVERITY, Assessment, Check, ClassResult, Prospect, worst
from fairgate.gate.wording import TEST_NAMES, describe_check, display_name
from fairgate.reports.plots import Plot, counts_plot, ratio_plot, recall_plot, shares_plot

Tone = Literal["pass", "review", "fail", "undefined"]

_PLOTTED_GROUPS = 3
_ABOUT_HARM = ("disparity", "open_question", "agency_test", "all_stored", "coverage")


@dataclass(frozen=True)
class Answer:
    question: str
    tone: Tone
    status: str
    sentence: str
    plot: Plot | None


def answers(result: Assessment, *, public: bool) -> list[Answer]:
    """Answer the four questions. If the model cannot be used, the answer that says why comes first."""
    four = [_finds_errors(result), _who_is_harmed(result), _is_better(result, public), _what_settles(result)]
    if result.verdict == "fail" or (isinstance(result, Decision) and result.obstacle):
        cause = next(each for each in four if each.tone == "fail")
        return [cause, *(each for each in four if each is not cause)]
    return four


def _finds_errors(result: Assessment) -> Answer:
    checks = [check for check in result.checks if check.test in ("min_recall", "better_than_random")]
    lead = max(checks, key=lambda check: (SEVERITY[check.leads_to], _is_adverse(result, check.class_)))
    status = {"pass": "Yes", "review": "Not shown", "fail": "Not enough"}[lead.leads_to]
    sentence = describe_check(lead, result.effects[lead.class_])
    return Answer("Does it find errors?", lead.leads_to, status, sentence, recall_plot(result))


def _is_adverse(result: Assessment, name: str) -> bool:
    return result.effects[name] == "adverse"


def _who_is_harmed(result: Assessment) -> Answer:
    question = "Who could be harmed?"
    between = sort_by_harm([check for check in result.checks if check.between_groups], result.effects)
    finding = next((each for each in result.findings if each.kind in _ABOUT_HARM), None)
    if finding is None:
        sentence = "Every group that is large enough to test is treated within the agency's limits."
        return Answer(question, "pass", "No harm found", sentence, _harm_plot(between, between))
    own = [result.checks[place] for place in finding.checks if result.checks[place].between_groups]
    status = "Harm is shown" if finding.leads_to == "fail" else "Harm is not ruled out"
    sentence = finding.message if finding.checks else f"{finding.title}. {finding.message}"
    return Answer(
        question, finding.leads_to, status, sentence, _harm_plot(sort_by_harm(own, result.effects), between)
    )


def _harm_plot(leading: Sequence[Check], between: Sequence[Check]) -> Plot | None:
    """The first of `leading`, with the next few groups in the same test."""
    if not leading:
        return None
    lead = leading[0]
    alike = (each for each in between if (each.test, each.class_) == (lead.test, lead.class_))
    others = [each for each in alike if each is not lead and each.must_pass]
    key = f"{TEST_NAMES[lead.test]} for {display_name(lead.class_)}. The policy allows the shaded part."
    return ratio_plot([lead, *others][:_PLOTTED_GROUPS], key)


def _is_better(result: Assessment, public: bool) -> Answer:
    question = "Is it better than what we do now?"
    if public:
        sentence = "A public copy leaves comparisons out, since their differences are small counts."
        return Answer(question, "undefined", "Not in this copy", sentence, None)
    comparisons = result.practice if isinstance(result, Decision) else ()
    rivals = [check for check in result.checks if check.test == "champion_recall" and check.value is not None]
    behind = worst(check.leads_to for check in rivals)
    if comparisons and (behind == "pass" or any(each.worse for each in comparisons)):
        lead = max(comparisons, key=lambda each: (each.worse, _is_adverse(result, each.class_)))
        return _against_practice(question, lead, result.classes[lead.class_])
    if rivals:
        rival = max(rivals, key=lambda check: (SEVERITY[check.leads_to], _is_adverse(result, check.class_)))
        return _against_champion(question, result, rival)
    name = max(result.classes, key=lambda name: _is_adverse(result, name))
    figures = result.classes[name]
    shares = {"This model": figures.recall or 0, "Random picks": figures.flagged or 0}
    sentence = "It was compared with no rules and no model in service, only with as many random picks."
    return Answer(question, "undefined", "Not compared", sentence, _found_plot(shares, name))


def _against_practice(question: str, comparison: PracticeComparison, own: ClassResult) -> Answer:
    tone: Tone = "review"
    status = "Not shown"
    if comparison.outcome == "worse":
        tone, status = ("review", "Worse, but fairer") if comparison.fairer else ("fail", "No")
    elif comparison.outcome == "mixed":
        status = "In part"
    elif comparison.outcome == "better":
        tone, status = "pass", "Yes"
    shares = {"This model": comparison.model.recall, "Today's practice": comparison.practice.recall}
    sentence = practice.headline(comparison)
    if own.recall is not None and f"{own.recall:.0%}" != f"{comparison.model.recall:.0%}":
        sentence += (
            f" Here it flags {comparison.model.flagged:.1%} of cases, to match today's practice, and so "
            f"finds {comparison.model.recall:.0%}. In service it would flag {own.flagged:.1%}, and find "
            f"{own.recall:.0%}."
        )
    return Answer(question, tone, status, sentence, _found_plot(shares, comparison.class_))


def _against_champion(question: str, result: Assessment, check: Check) -> Answer:
    status = {"pass": "As good", "review": "Not shown", "fail": "No"}[check.leads_to]
    if (check.low or 0) > 0:
        status = "Yes"
    figures = result.classes[check.class_]
    shares = {"This model": figures.recall or 0, "The model in service": figures.champion_recall or 0}
    sentence = describe_check(check, figures.effect)
    return Answer(question, check.leads_to, status, sentence, _found_plot(shares, check.class_))


def _found_plot(shares: dict[str, float], name: str) -> Plot:
    return shares_plot(
        shares, f"Share of the cases with {display_name(name)} that is found, for the same work."
    )


def _what_settles(result: Assessment) -> Answer:
    question = "What would settle the rest?"
    prospects = result.prospects if isinstance(result, Decision) else ()
    deciding = [
        check
        for check in result.checks
        if check.leads_to != "pass" or (check.role == "block" and check.must_pass and check.status == "pass")
    ]
    plot = _tally(result, deciding)
    if isinstance(result, Decision) and result.obstacle:
        sentence = "Other evidence already keeps this version out of service, whatever its open points."
        return Answer(question, "fail", "Another version", sentence, plot)
    if result.verdict == "pass":
        return Answer(question, "pass", "Nothing is open", "Every test that must pass has passed.", plot)
    if result.verdict == "fail":
        return Answer(question, "fail", "Another model", _after_failure(result), plot)
    if any(each.to_clear for each in prospects):
        open_tests = sum(check.leads_to == "review" for check in deciding)
        return Answer(question, "review", "A follow-up sample", _follow_up(prospects, open_tests), plot)
    return Answer(question, "review", "A person's judgement", _random_audits(deciding), plot)


def _tally(result: Assessment, deciding: Sequence[Check]) -> Plot:
    """Count the tests. Each one that the report marks as failed is counted so, whatever it leads to."""
    failed = [check for check in result.checks if "fail" in (check.status, check.leads_to)]
    others = [check.leads_to for check in deciding if check.status != "fail"]
    counts = {"Cleared": others.count("pass"), "Open": others.count("review"), "Failed": len(failed)}
    key = "The tests on which the verdict rests."
    fatal = sum(check.leads_to == "fail" for check in failed)
    if fatal < len(failed):
        key = (
            f"Of the {len(failed)} that failed, {fatal or 'none'} can rule the model out. A failed test may "
            "also ask for review, or only inform."
        )
    if result.verdict == "fail" and not failed:
        del counts["Failed"]  # The cause is not among this report's tests.
    return counts_plot(counts, key)


def _after_failure(result: Assessment) -> str:
    if isinstance(result, Decision) and result.gaps:
        gap = result.gaps[0]
        feature = display_name(next(iter(gap.drivers)))
        return f"The gap for “{gap.group}” comes mainly from {feature}, so that is what to mend first."
    return "A failure cannot be signed away: its cause must be mended, and a new model tested."


def _follow_up(prospects: Sequence[Prospect], open_tests: int) -> str:
    sizes = [each.to_clear for each in prospects if each.to_clear]
    share = "every open test" if len(sizes) == open_tests else f"{len(sizes)} of the {open_tests} open tests"
    return f"About {max(sizes):,} audits, mostly of cases that it would flag, would probably settle {share}."


def _random_audits(checks: Sequence[Check]) -> str:
    needs = [check.more_audits for check in checks if check.leads_to == "review" and check.more_audits]
    if not needs:
        return "More audits are not expected to settle the open points."
    return f"If the figures hold, about {min(needs):,} more random audits would settle the nearest test."
