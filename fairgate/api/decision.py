"""A decision as the API gives it: its recorded facts, and where its version stands now."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairgate.core.records import Displayable
from fairgate.gate.decision import Decision
from fairgate.gate.practice import describe_comparison, headline
from fairgate.promotion import signatures
from fairgate.promotion.rules import Standing
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.trial_results import Trial, kept_trials
from fairgate.storage.events import Actor, Entry

if TYPE_CHECKING:
    import pandas as pd


class DecisionResult(Displayable, Decision):
    """`promoted` and `obstacle` are as they are now, not as they were when the report was written."""

    standing: Standing
    report: str
    report_hash: str

    @classmethod
    def of(cls, version: ModelVersion) -> "DecisionResult":
        state, report = version.snapshot.state, version.recorded.report
        unsettled = (
            version.standing in ("pending", "superseded", "failed") and version.recorded.verdict != "fail"
        )
        now = {
            "promoted": version.number in state.promotions,
            "obstacle": signatures.why_nobody_can_sign(version) if unsettled else None,
            "standing": version.standing,
            "report": version.snapshot.files.locate(report),
            "report_hash": report.sha256,
        }
        return cls.model_validate(dict(version.decision) | now)

    def lines(self) -> Iterator[str]:
        years = f"{self.origin}, tested on {self.test_year}"
        yield f"Version {self.version}: {self.verdict.upper()} ({years})"
        yield from (f"- [{each.leads_to}] {each.title}. {each.message}" for each in self.findings)
        yield from (f"- {headline(each)} {describe_comparison(each)}" for each in self.practice)
        yield from (f"- {line}" for line in (*self.signature_reasons, *self.notes))
        for gap in self.gaps:
            yield f"- The gap for “{gap.group}” comes mainly from {next(iter(gap.drivers))}."
        if self.mitigation:
            yield f"- {self.mitigation.summary}"
        elif self.failed_blocks and not self.submitted:
            yield "- To look for a fairer model, run `fairgate retrain --mitigate`."
        if self.champion and self.champion.suspended:
            yield "- The champion is suspended."
        for name, each in self.classes.items():
            found = f"{each.recall:.1%} of these errors found"
            if each.money_found is not None:
                found += f", {each.money_found:.1%} of their money"
            yield f"  {name}: {each.flagged:.1%} flagged, {found}, AUC {each.auc:.3f}"
        within_reach = any(each.to_clear or each.to_show_doubling for each in self.prospects)
        if within_reach and self.standing == "pending":
            yield f"More audits can settle its wrong flags: see `fairgate sample {self.version} CASELOAD`."
        yield self._outcome()
        yield f"Report: {self.report}"

    def _outcome(self) -> str:
        if self.obstacle:
            return self.obstacle
        outcomes = {
            "pending": f"It needs a signature: `fairgate approve {self.version} --reason ...`, or `reject`.",
            "failed": "It was not promoted, and cannot be approved.",
            "champion": "It is the champion.",
        }
        return outcomes.get(self.standing, f"It is {self.standing}.")

    def _table(self) -> "pd.DataFrame":
        """The checks that kept the verdict from being `pass`."""
        checks = self.to_frame()
        columns = ["test", "class", "attribute", "group", "value", "low", "high", "status", "leads_to"]
        return checks.loc[checks["leads_to"] != "pass", columns]


@dataclass(frozen=True, repr=False)
class Review(Displayable):
    """What one person is shown before they sign."""

    decision: DecisionResult
    points: list[str]
    """What an approval accepts: the report's open points, and any failure since."""
    obstacle: str | None
    """Why this person cannot approve it now."""
    signature: Entry | None
    blocked: bool = False
    """Whether the obstacle stops every other reviewer too."""
    trials: tuple[Trial, ...] = ()
    """What it would have flagged in the inbox's files while it waited, newest first."""

    @classmethod
    def of(cls, version: ModelVersion, actor: Actor) -> "Review":
        for_all = for_this_person = None
        if version.standing in ("pending", "superseded"):
            for_all = signatures.why_nobody_can_sign(version)
            for_this_person = signatures.why_someone_else_must_sign(version, actor)
        trials = kept_trials(version.snapshot.workspace, version.number).all()
        return cls(
            decision=DecisionResult.of(version),
            points=version.points_to_accept,
            obstacle=for_all or for_this_person,
            signature=version.snapshot.state.signature_of(version.number),
            blocked=for_all is not None,
            trials=tuple(sorted(trials, key=lambda trial: (trial.at, trial.file), reverse=True)),
        )

    def lines(self) -> Iterator[str]:
        decision = self.decision
        yield f"Version {decision.version}: {decision.verdict.upper()}, {decision.standing}"
        if self.obstacle:
            yield self.obstacle
        elif decision.standing == "pending":
            yield "An approval accepts:"
            yield from (f"{place}. {point}" for place, point in enumerate(self.points))
        for trial in self.trials[:1]:
            yield from trial.lines()
        if self.signature:
            yield f"Signed by {self.signature.actor.name} on {self.signature.at:%Y-%m-%d}."
        yield f"Report: {decision.report}"
