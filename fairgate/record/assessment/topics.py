"""The text of an assessment, topic by topic. Every figure comes from the version's public report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from fairgate.core.clock import today
from fairgate.gate import practice
from fairgate.gate.audit_results import StageCheck
from fairgate.gate.results import Check
from fairgate.gate.wording import TEST_NAMES, display_name
from fairgate.model.submitted import Submitted, describe_rule
from fairgate.promotion.version import ModelVersion
from fairgate.record.assessment.in_service import (
    SOURCES,
    later_failures,
    monitored_months,
    open_alerts,
    service_history,
)
from fairgate.reports.hiding import MIN_COUNT, rough_count
from fairgate.reports.public import public_decision
from fairgate.reports.stages import stage_pictures
from fairgate.storage.casework_figures import Casework, Caseworks
from fairgate.storage.events import RESULT_SOURCES
from fairgate.storage.windows import Windows

_HIDDEN = "hidden"
_STATUSES = {"pass": "pass", "fail": "fail", "inconclusive": "not settled", "undefined": "no figure"}
_TERMS = {
    "Audit": "an auditor's full check of a case that was chosen at random.",
    "Flag": "the model's request that a person look at a case.",
    "Gate": "the tests that a model meets before it may be used: that it finds enough errors, and that it "
    "treats groups of people alike. Its verdict is pass, review or fail.",
    "Review": "the verdict when the audits neither clear a model nor fail it. The model may then be used "
    "only if a named person, the reviewer, accepts each open point and signs.",
    "Champion": "the version that is in service. To promote a version is to make it the champion. While it "
    "is suspended, no case is scored.",
    "Reference group": "the group with which the others are compared. A ratio of 1 means the same treatment.",
}
_EFFECTS = {
    "adverse": "leads to an investigation",
    "helpful": "finds money owed",
    "neutral": "moves no money",
}


@dataclass(frozen=True)
class Bullet:
    text: str


@dataclass(frozen=True)
class DocumentTable:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    png: bytes
    description: str


Block = str | Bullet | DocumentTable | Picture


class Topics:
    """Each method yields the paragraphs, tables and pictures of one topic for one version."""

    def __init__(self, version: ModelVersion) -> None:
        self.version, self.state = version, version.snapshot.state
        self.config, self.decision = version.signed_config, public_decision(version.decision)
        self.failures = list(later_failures(version))

    def preamble(self) -> Iterator[Block]:
        yield (
            f"Fairgate drafted this on {today()} from its record, whose head is {self.state.numbered_head}. "
            "It makes no claim of compliance with any law, and is not legal advice. The agency must check "
            "it, and write each highlighted part."
        )
        yield f"Counts under {MIN_COUNT} are hidden, with the figures from which one could be worked out."
        if self.decision.about.simulated:
            yield "The data is simulated. No figure here describes a real person or agency."
        yield (
            f"The gate's verdict is “{self.decision.verdict}”. Its standing today is "
            f"“{self.version.standing}”."
        )
        if self.failures:
            yield f"It has failed since that verdict. {self.failures[0].sentence}"

    def terms(self) -> Iterator[Block]:
        yield from (Bullet(f"{term}: {meaning}") for term, meaning in _TERMS.items())

    def purpose(self) -> Iterator[Block]:
        about = self.decision.about
        yield "The model flags cases for a person to review. A flag is not a finding."
        yield Bullet(f"Purpose: {about.purpose or 'not recorded'}")
        yield Bullet(f"Owner: {about.owner or 'not recorded'}")
        for column, codes in self.decision.serves.items():
            yield Bullet(f"It is used only where {column} is {' or '.join(codes)}.")

    def software(self) -> Iterator[Block]:
        source = self.decision.provenance
        libraries = ", ".join(f"{name} {number}" for name, number in source.libraries.items())
        yield f"This is version {self.decision.version}, whose file has the SHA-256 {source.model_hash}."
        yield f"It was {'tested' if self.decision.submitted else 'made'} with {libraries}."

    def method(self) -> Iterator[Block]:
        if submitted := self.decision.submitted:
            yield (
                f"The model was made outside Fairgate, and submitted as {submitted.summary}. The record does "
                "not show how it was made, or on what data, so the agency must describe that."
            )
            return
        chosen = next(trial for trial in self.decision.trials if trial.chosen)
        yield (
            "Gradient-boosted decision trees (CatBoost) were trained on the audits of "
            f"{_years(chosen.years)}, with no pre-trained model. Part of the last year was kept back, to "
            "choose the number of trees and the years, and to calibrate the probabilities."
        )

    def design(self) -> Iterator[Block]:
        if self.decision.submitted:
            yield from self._submitted_design(self.decision.submitted)
            return
        yield (
            "For each kind of error, cases are ranked, and those above a cut-off are flagged. The cut-off "
            "is set to fill the reviewers' capacity. The model is not given a person's group."
        )
        rows = [
            [
                display_name(name),
                _EFFECTS[result.effect],
                "expected money" if self.config.classes[name].rank_by == "money" else "probability",
                _percent(result.flagged),
            ]
            for name, result in self.decision.classes.items()
        ]
        yield DocumentTable("How cases are flagged", ["Error", "A flag", "Ranked by", "Cases flagged"], rows)
        features = (
            f"{display_name(name)} ({share:.0f}%)"
            for name, share in self.decision.quality.importances.items()
        )
        yield f"Its features, each with its share of the model's reliance on them: {', '.join(features)}."

    def _submitted_design(self, submitted: Submitted) -> Iterator[Block]:
        yield submitted.how_it_flags
        for rule in submitted.rules:
            yield Bullet(f"Flag for {display_name(rule.flag)} if {describe_rule(rule)}.")
        rows = [
            [display_name(name), _EFFECTS[result.effect], _percent(result.flagged)]
            for name, result in self.decision.classes.items()
        ]
        yield DocumentTable("How cases are flagged", ["Error", "A flag", "Cases flagged"], rows)
        if submitted.column:
            yield "The record does not show what the score is made from, or whether that includes a group."
            return
        yield f"Its inputs: {', '.join(map(display_name, self.decision.quality.importances))}."
        used = [
            name for name, each in self.config.groups.items() if each.column in submitted.features.columns
        ]
        if used:
            yield f"It is given these protected attributes: {', '.join(map(display_name, used))}."

    def data(self) -> Iterator[Block]:
        yield (
            "The data is the agency's audits, which it gave as a random sample. Each file was validated, "
            "and bad rows were set aside. Audits that were pending or were not chosen at random were left "
            "out."
        )
        rows = [
            [
                str(year.year),
                "test" if year.year == self.decision.test_year else "training",
                f"about {round(year.rows, -2):,}" if year.rows >= 100 else "under 100",
            ]
            for year in self.decision.provenance.years
        ]
        yield DocumentTable("The audits of each year", ["Year", "Used for", "Audits"], rows)
        yield f"The data's hash is {self.decision.provenance.data_hash}."

    def testing(self) -> Iterator[Block]:
        decision = self.decision
        unseen = "which it had not been trained on"
        if decision.submitted:
            unseen = "on which a signer must confirm that it was not fitted"
        yield (
            f"On {decision.decided_at:%Y-%m-%d} it was tested on {decision.cases:,} audits of "
            f"{decision.test_year}, {unseen}, by gate method {decision.method}. The "
            f"verdict is “{decision.verdict}”. Candidates tested on that year, with this one: "
            f"{decision.tries}."
        )
        if decision.follow_up:
            yield (
                "Blind follow-up audits, mostly of cases that it would flag, count in its tests of wrong "
                "flags."
            )
        yield f"The full report has the SHA-256 {self.version.recorded.report.sha256}."

    def metrics(self) -> Iterator[Block]:
        yield (
            "Each kind of error has a floor for the share of it that is found. Each group is compared with "
            "a reference group. Where a flag leads to an investigation, the harm is a wrong flag; where it "
            "finds money owed, the harm is a missed error. These tests between groups can fail the model:"
        )
        limits = {
            (check.test, check.class_): f"{check.limit_low:.2f} to {check.limit_high:.2f}"
            for check in self._block_checks()
            if not check.waived
        }
        for (test, name), allowed in limits.items():
            yield Bullet(
                f"{TEST_NAMES[test]} for {display_name(name)}: {allowed} times the reference group's rate."
            )
        for waiver in self.decision.waivers:
            yield Bullet(
                f"Until {waiver.expires}, a waiver allows {waiver.limits[0]:.2f} to {waiver.limits[1]:.2f} "
                f"for “{waiver.group}”, in {TEST_NAMES[waiver.test].lower()}. Reason: {waiver.reason}"
            )

    def accuracy(self) -> Iterator[Block]:
        floors = {check.class_: check for check in self.decision.checks if check.test == "min_recall"}
        rows = [
            [
                display_name(name),
                _with_range(floors[name], ".1%"),
                _percent(floors[name].limit_low),
                _percent(result.precision),
                _STATUSES[floors[name].status],
            ]
            for name, result in self.decision.classes.items()
        ]
        yield DocumentTable(
            f"Errors found, on the audits of {self.decision.test_year}",
            ["Error", "Found (95% range)", "Floor", "Flags that are right", "Result"],
            rows,
        )

    def groups(self) -> Iterator[Block]:
        if self.failures:
            yield "It has failed on evidence that the gate did not see. That outweighs the gate's results."
            yield DocumentTable(
                "Tests that it has failed since the gate",
                ["Test", "Group", "Ratio (95% range)", "Evidence"],
                [[*_compared(each.check), each.evidence] for each in self.failures if each.check]
                + [[each.subject, "", _HIDDEN, each.evidence] for each in self.failures if not each.check],
            )
        failed = {each.name for each in self.failures}
        rows = [
            [
                *_compared(check),
                f"failed since (then: {_STATUSES[check.status]})"
                if check.name in failed
                else _STATUSES[check.status],
            ]
            for check in self._block_checks()
        ]
        caption = f"Tests between groups at the gate, on the audits of {self.decision.test_year}"
        yield DocumentTable(caption, ["Test", "Group", "Ratio (95% range)", "Result"], rows)

    def alternatives(self) -> Iterator[Block]:
        search, recorded = self.decision.mitigation, self.version.decision.mitigation
        if search is None or recorded is None:
            yield "No search for a less discriminatory alternative is recorded for this version."
            return
        yield f"The training years were searched for a less discriminatory alternative. {search.summary}"
        if any(each.chosen and (each.costs or each.reweighted) for each in recorded.remedies):
            yield "Groups were used to weight the training audits. The model is not given a person's group."
        for name in search.charted_classes:
            from fairgate.reports import charts, drawing  # Matplotlib is slow to import.

            yield Picture(drawing.as_png(partial(charts.mitigation_figure, search, name)), charts.MITIGATION)
            rows = [
                [
                    each.name,
                    f"{each.disparity:.2f}",
                    _percent(each.flagged[name]),
                    _percent(each.recall[name]),
                    _percent(each.money[name]) if name in each.money else "no figure",
                    "chosen" if each.chosen else each.objection or "",
                ]
                for each in search.tried
                if name in each.recall
            ]
            yield DocumentTable(
                f"The alternatives that were tried, for {display_name(name)}",
                ["Model", "Worst disparity", "Flagged", "Errors found", "Money found", "Outcome"],
                rows,
            )

    def limits(self) -> Iterator[Block]:
        yield (
            "Only the groups that the agency named were tested, and only against what its audits found, so a "
            "bias in the audits would not show. A test that is not settled is no evidence of equal treatment."
        )
        for proxy in self.decision.screening.proxies:
            yield Bullet(
                f"The feature {display_name(proxy.feature)} largely reveals the group “{proxy.group}”."
            )

    def people(self) -> Iterator[Block]:
        yield "These groups are recorded, to test the model. Their shares of the cases are:"
        for attribute in self.decision.attributes:
            shares = ", ".join(f"{group.group} ({_percent(group.share)})" for group in attribute.groups)
            yield Bullet(f"{display_name(attribute.attribute)}: {shares}")

    def risks(self) -> Iterator[Block]:
        yield (
            "A wrong flag can put a person under investigation. A missed error can leave one short of money."
        )
        if self.failures:
            yield "Later evidence has shown these failures:"
            yield from (Bullet(each.sentence) for each in self.failures)
        if self._casework and self._casework.warnings:
            yield "What follows a flag has raised these concerns:"
            yield from (Bullet(each.message) for each in self._casework.warnings)
        if self.decision.findings:
            yield "At the gate, the tests failed or left open these points:"
        else:
            yield "At the gate, no test was left open."
        for finding in self.decision.findings:
            yield Bullet(f"{finding.title}. {finding.message} {finding.detail}".strip())

    def benefit(self) -> Iterator[Block]:
        for name, result in self.decision.classes.items():
            found = f"{_percent(result.recall)} of the cases with {display_name(name)}"
            money = "" if result.money_found is None else f", and {result.money_found:.1%} of their money"
            if result.recall is not None:
                yield Bullet(f"By flagging {_percent(result.flagged)} of cases, it finds {found}{money}.")
        # These sentences hold no figure.
        yield from (Bullet(practice.headline(each)) for each in self.version.decision.practice)

    def oversight(self) -> Iterator[Block]:
        signatures = self.config.signatures
        yield Bullet("A model that fails the gate cannot be put into service by anyone.")
        needs = "Every model" if signatures.always else "A first model, and any that the audits do not clear,"
        yield Bullet(f"{needs} needs the signature of a reviewer, who accepts each open point.")
        if signatures.second_person:
            yield Bullet("Whoever trained a model may not sign for it.")
        if self.decision.submitted:
            yield Bullet("A submitted model, such as this one, always needs that signature.")
        given = "its score, but no reasons" if self._is_opaque else "its reasons"
        yield Bullet(f"Each flag comes with {given}, and a reviewer can stop all scoring at once.")

    def signature(self) -> Iterator[Block]:
        entry = self.state.signature_of(self.version.number)
        if entry:
            outcome = "approved" if self.state.signatures[self.version.number].approved else "rejected"
            yield (
                f"{entry.actor.name} {outcome} it on {entry.at:%Y-%m-%d}, in entry {entry.number} of the "
                "record."
            )
        elif self.version.recorded.promoted:
            yield "It passed, and was promoted without a signature."
        else:
            yield "Nobody has signed for it."

    def period(self) -> Iterator[Block]:
        if promoted := self.state.promotions.get(self.version.number):
            yield (
                f"It was promoted on {promoted}, and may not be used after "
                f"{self.state.ends(self.version.number)}."
            )
        else:
            yield f"It has not been promoted. A promotion lasts at most {self.decision.months} months."

    def reassessment(self) -> Iterator[Block]:
        learns = (
            "Its supplier can change it in service"
            if self._is_opaque
            else "The model does not learn in service"
        )
        yield (
            f"{learns}. It is tested again whenever later audits are stored. A "
            "retrained model is a new version, and meets the whole gate. Loosening the policy takes a "
            "signature."
        )

    def stopping(self) -> Iterator[Block]:
        suspends = self.config.gate.on_champion_failure == "suspend"
        yield (
            "If later evidence shows that it treats a group unequally, "
            f"{'it is suspended at once' if suspends else 'an alert is raised, but it stays in service'}. A "
            "reviewer can suspend it, or restore the version before. A file of cases that looks broken is "
            "held, unscored."
        )

    def appeal(self) -> Iterator[Block]:
        content = (
            "its score. It cannot say which facts counted" if self._is_opaque else "the reasons for its flag"
        )
        yield f"A notice can be written for any flagged case, with {content}."
        yield Bullet(f"How to appeal: {self.decision.about.appeal or 'not recorded'}")

    def monitoring(self) -> Iterator[Block]:
        number = self.version.number
        windows = [
            each for each in Windows(self.version.snapshot.workspace.database).all() if each.version == number
        ]
        yield (
            "Monitoring compares new cases with those that it was tested on, and looks for drift, for gaps "
            f"between groups and for a fall in the errors found. {monitored_months(windows)}"
        )
        yield from map(Bullet, open_alerts(self.version))
        yield from (Bullet(each.sentence) for each in self.failures)
        retest = self.state.latest.get((number, "later_audits"))
        if retest and (retest.years or retest.failed or retest.untested):
            result = "failed" if retest.failed else "not completed" if retest.untested else "no test failed"
            years = f" of {_years(retest.years)}" if retest.years else ""
            yield Bullet(f"Its latest test on the later random audits{years} alone: {result}.")
        else:
            yield Bullet("It has not been tested on a later year's random audits.")
        for source in RESULT_SOURCES:
            if latest := self.state.latest.get((number, source)):
                yield Bullet(f"Its latest verdict with {SOURCES[source]}: {latest.judgements[0].verdict}.")

    def from_flag_to_appeal(self) -> Iterator[Block]:
        casework = self._casework
        if casework is None:
            yield "No investigators' findings are on record, so what follows a flag has not been tested."
            return
        yield (
            f"What follows a flag was last measured on {casework.at:%Y-%m-%d}. A gap that staff's choices "
            "open, or a high or rising share of findings overturned, raises an alert. Counts are rounded to "
            "tens."
        )
        yield from (Bullet(each.message) for each in casework.warnings)
        counted = ("sent", "worked", "not_worked", "no_response", "appealed", "overturned")
        yield DocumentTable(
            "What became of the flags",
            ["Flags", *(f"For {display_name(each.flag)}" for each in casework.totals)],
            [
                [
                    display_name(name).capitalize(),
                    *(rough_count(getattr(each, name)) for each in casework.totals),
                ]
                for name in counted
            ],
        )
        for steps in casework.steps:
            flag = display_name(steps.flag)
            yield f"In flags for {flag}, each group's rate at a step over its reference group's:"
            yield from map(Bullet, steps.gaps)
            rows = [
                [
                    picture.title,
                    row.label,
                    _ratio(row.step.check),
                    _ratio(row.so_far.check) if row.so_far else "",
                ]
                for picture in stage_pictures(steps.checks, steps.limits)
                for row in picture.rows
            ]
            yield DocumentTable(
                f"From flag to appeal, for {display_name(steps.flag)}",
                ["Group", "Step", "This step (95% range)", "So far (95% range)"],
                rows,
            )

    def changes(self) -> Iterator[Block]:
        yield DocumentTable(
            "Changes of model and of service",
            ["Day", "Change"],
            [[str(day), change] for day, change in service_history(self.state)],
        )
        for change in self.decision.policy_changes:
            before, after = change.before or "not set", change.after or "not set"
            yield Bullet(f"Before this version, {change.setting} was changed from {before} to {after}.")

    @cached_property
    def _casework(self) -> Casework | None:
        return Caseworks(self.version.snapshot.workspace.database).get(str(self.version.number))

    @property
    def _is_opaque(self) -> bool:
        return self.version.recorded.submitted == "score"

    def _block_checks(self) -> list[Check]:
        return [check for check in self.decision.checks if check.between_groups and check.role == "block"]


def _compared(check: Check) -> list[str]:
    return [
        f"{TEST_NAMES[check.test]}, {display_name(check.class_)}",
        f"{display_name(check.attribute or '')}: {check.group} against {check.reference}"
        if check.group
        else "all",
        _with_range(check, ".2f"),
    ]


def _years(years: Sequence[int]) -> str:
    return ", ".join(map(str, years))


def _percent(share: float | None) -> str:
    return _HIDDEN if share is None else f"{share:.1%}"


def _with_range(check: Check, pattern: str) -> str:
    if check.value is None or check.low is None:
        return _HIDDEN
    high = "no limit" if check.high is None else format(check.high, pattern)
    return f"{check.value:{pattern}} ({check.low:{pattern}} to {high})"


def _ratio(check: StageCheck) -> str:
    if check.value is None or check.low is None or check.high is None:
        return _HIDDEN
    return f"{check.value:.2f} ({check.low:.2f} to {check.high:.2f})"
