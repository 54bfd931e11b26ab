"""Apply the champion to a file of unaudited cases, in parts, so that memory stays flat."""

from collections import Counter
from contextlib import ExitStack, suppress
from typing import IO, Any

import pandas as pd
from filelock import FileLock

from fairgate.audits.case_file import errors_naming_file
from fairgate.audits.erasures import Erasures
from fairgate.audits.retention import sweep
from fairgate.audits.score_index import update_index
from fairgate.config.classes import correct_class
from fairgate.core.errors import FairgateError
from fairgate.core.progress import bar, say
from fairgate.core.records import digest
from fairgate.intake.read import ID, PERIOD, PERSON, YEAR
from fairgate.intake.sources import file_name, refuse_if_changed
from fairgate.promotion.version import ModelVersion
from fairgate.scoring import holding
from fairgate.scoring.check import Checker, CheckResult
from fairgate.scoring.flags import ACTION, DAY
from fairgate.scoring.groups import CaseGroups, group_warnings, run_counts
from fairgate.scoring.histograms import Counts
from fairgate.scoring.listing import Listing, ScoredFile
from fairgate.scoring.output import Spool, published, table_writer, write_table
from fairgate.scoring.parts import Mapper, PartScorer, in_threads
from fairgate.scoring.reading import CaseFile
from fairgate.scoring.reasons import Wording
from fairgate.scoring.results import ScoreResult, control_cases_needed
from fairgate.scoring.targets import Outputs, check_targets
from fairgate.scoring.unmet import ask_for_person, unmet_settings
from fairgate.scoring.withdrawal import withdrawal_path, withdrawal_sheet, withdrawn_flags
from fairgate.scoring.worklist import HELD_BY, ListPlan, worklist
from fairgate.scoring.worklist_table import sent_to_table
from fairgate.storage.casework import RunCounts
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Actor
from fairgate.storage.rows import put_rows
from fairgate.storage.workspace import Workspace

_ATTEMPTS = 5


class _OvertakenError(FairgateError):
    """A list, a withdrawal or a finding was recorded while a list was being drawn up."""


def score_file(
    workspace: Workspace,
    source: str,
    out: str | None,
    *,
    actor: Actor,
    worklist: str | None = None,
    control_list: str | None = None,
    reasons: bool = True,
    control: float | None = None,
    mapper: Mapper = in_threads,
) -> ScoreResult:
    """Score a file and check it. Nothing is kept or written unless it passes, or has been released."""
    champion = ModelVersion.serving(workspace.snapshot())
    outputs = Outputs(out, worklist, control_list)
    outputs.check(champion.snapshot, source, control)
    say(f"Scoring {file_name(source)} with version {champion.number}")
    with ExitStack() as drafts:
        with (
            errors_naming_file(file_name(source), "was not scored"),
            refuse_if_changed(source),
        ):
            run = _Run(champion, source, outputs, drafts, reasons=reasons, control=control)
            run.score(mapper)
        file, run.checked = holding.check_file(champion, run.scorer.checker, run.file, run.counts)
        if file.causes and not holding.release_of(workspace.state(), file):
            raise holding.hold(workspace, file)
        if worklist:
            run.warnings += ask_for_person(workspace, run.file)
        # Runs finish one at a time, so that each knows whom the one before it has sent.
        with FileLock(workspace.store / "score.lock"):
            result = run.finish(file, actor)
    holding.clear_holds(workspace, file)
    update_index(workspace)
    return result


class _Run:
    """One file being scored by one version."""

    def __init__(
        self,
        champion: ModelVersion,
        source: str,
        outputs: Outputs,
        cleanup: ExitStack,
        *,
        reasons: bool,
        control: float | None,
    ) -> None:
        self.champion = champion
        self.workspace = champion.snapshot.workspace
        self.outputs = outputs
        self.config = config = champion.config_in_service
        self._cleanup = cleanup
        features = champion.bundle.manifest.recipe.features
        self.file = CaseFile(source, config, features, Erasures(champion.snapshot))
        checker = Checker.of(champion, self.file.name)
        self.scorer = PartScorer(
            model=self.workspace.files.get(champion.recorded.model),
            version=champion.number,
            serves=config.serves,
            columns=self.file.columns,
            wording=Wording.of(config, features, checker.reference),
            reasons=reasons,
            control_share=config.scoring.control if control is None else control,
            control_seed=config.training.seed,
            groups=CaseGroups.of(champion.signed_config.groups, champion.gate_inputs.evidence),
            checker=checker,
            worklist=bool(outputs.worklist),
            control_list=bool(outputs.control_list),
        )
        settings = config.model_dump(
            mode="json",
            include={
                "data": True,
                "sources": True,
                "serves": True,
                "worklist": {"person", "rest_days", "must_work"},
            },
        )
        control_sample = [self.scorer.control_share, self.scorer.control_seed]
        self.run_hash = digest([self.file.sha256, champion.number, reasons, control_sample, settings])
        if readmitted_at := champion.snapshot.state.readmitted_at:
            self.run_hash = digest([self.run_hash, readmitted_at])

        self.counts: Counts | None = None
        self.flagged: Counter[str] = Counter()
        self.control = 0
        self.checked = CheckResult()
        self.drafts: dict[str, IO[bytes]] = {}
        self.kept_scores = Spool(self._nameless_file())
        self.kept_values = Spool(self._nameless_file())
        self.flags: list[pd.DataFrame] = []
        self.for_worklist: list[pd.DataFrame | None] = []
        self.control_list: list[pd.DataFrame | None] = []
        self.unflagged: list[pd.DataFrame] = []
        self.unrecognised: Counter[str] = Counter()
        self.warnings: list[str] = []

    def score(self, mapper: Mapper) -> None:
        out = self.outputs.scores
        with ExitStack() as stack, bar("Scoring", unit="rows") as advance:
            write = stack.enter_context(table_writer(self._draft(out), out)) if out else None
            for part in mapper(self.scorer, self.file.keyed_parts()):
                if write:
                    write(
                        part.scores[[name for name in part.scores if name not in (ID, PERSON, YEAR, PERIOD)]]
                    )
                self.kept_scores.add(part.kept_scores)
                self.kept_values.add(part.kept_values)
                self.flags.append(part.flags)
                self.for_worklist.append(part.for_worklist)
                self.control_list.append(part.control_list)
                self.unflagged.append(part.unflagged)
                self.unrecognised.update(part.unrecognised)
                self.flagged.update(part.flags["flag"].tolist())
                self.control += int(part.scores["control"].sum()) if "control" in part.scores else 0
                if part.counts:
                    self.counts = Counts.total([self.counts, part.counts]) if self.counts else part.counts
                advance(len(part.scores))
        self.file.check_rows()

    def finish(self, file: holding.CheckedFile, actor: Actor) -> ScoreResult:
        """Draw up the list and record the run, starting again if another machine records something first."""
        flags = pd.concat(self.flags, ignore_index=True)
        scored = ScoredFile(self.file, self.champion.bundle, self.run_hash, self.kept_scores, flags)
        for _ in range(_ATTEMPTS):
            listing = Listing(scored, self.workspace.snapshot(), listed=bool(self.outputs.worklist))
            with errors_naming_file(file.name, "was not scored"):
                listing.check_claimants()
            lists = self._draft_lists(listing)
            # The files appear only once the run is on record.
            in_table = sent_to_table(listing, self.outputs.worklist, lists)
            with suppress(_OvertakenError), published(self.drafts | lists), in_table:
                self._record(file, listing, actor)
                return self._result(listing)
        raise FairgateError(
            "Other lists or findings kept arriving while this file was scored. Score it again."
        )

    def _draft_lists(self, listing: Listing) -> dict[str, IO[bytes]]:
        tables = {}
        if target := self.outputs.worklist:
            cases, classes = pd.concat(self.for_worklist), list(self.config.classes)
            tables[target] = worklist(listing.plan, cases, classes=classes, version=self.champion.number)
        if target := self._withdrawals_file(listing):
            check_targets(listing.snapshot, {"The file of withdrawn flags": target}, source=self.file.source)
            tables[target] = withdrawal_sheet(listing.plan.withdrawn, self.config.data)
        if target := self.outputs.control_list:
            tables[target] = pd.concat(self.control_list)
        drafts = {target: self._nameless_file() for target in tables}
        for target, table in tables.items():
            write_table(drafts[target], target, table)
        return drafts

    def _withdrawals_file(self, listing: Listing) -> str | None:
        if self.outputs.worklist and listing.number and len(listing.plan.withdrawn):
            return withdrawal_path(self.outputs.worklist, listing.number)
        return None

    def _counts(self, flags: pd.DataFrame, marking_chance: float) -> RunCounts:
        return run_counts(
            pd.concat(self.unflagged),
            flags,
            list(self.scorer.groups.attributes),
            correct=correct_class(self.config.classes),
            must_work=marking_chance,
        )

    def _record(self, file: holding.CheckedFile, listing: Listing, actor: Actor) -> None:
        with self.workspace.transaction() as ledger:
            if ModelVersion.serving(ledger).number != self.champion.number:
                raise FairgateError("The champion changed while this file was scored. Score it again.")
            if ledger.state.purged_at != self.champion.snapshot.state.purged_at:
                raise FairgateError("Cases were purged while this file was scored. Score it again.")
            since = ledger.state.entries[len(listing.snapshot.state.entries) :]
            if any(entry.event.kind in ("scores", "list_withdrawal", "findings") for entry in since):
                raise _OvertakenError
            if listing.repeats:
                return
            sweep(ledger, ["scores", "flags"])  # Of what a run that was killed in this block has left.
            files, flags = ledger.files, listing.flags_to_keep()
            rescored = listing.rescored[[ID, PERSON, YEAR, PERIOD, DAY]] if listing.listed else flags[:0]
            release = holding.release_of(ledger.state, file) if file.causes else None
            event = Scored(
                version=file.version,
                file=file.name,
                run_hash=self.run_hash,
                rows=self.file.rows,
                flagged=self.flagged.total(),
                parts=self.kept_scores.store(files, "scores"),
                flag_values=self.kept_values.store(files, "flags"),
                referrals=put_rows(files, "flags", flags),
                wording=files.put_record("wordings", self.scorer.wording),
                listed=listing.listed,
                closed=int((flags[ACTION] == "closed").sum()),
                held_back=int((flags[ACTION] == "held_back").sum()),
                over_limit=int((flags[ACTION] == "over_limit").sum()),
                period=file.scope.span.period if file.scope and file.scope.span else None,
                replaces=listing.replaces,
                withdrawn=len(listing.plan.withdrawn) if listing.listed else 0,
                release=release.number if release else None,
                unchecked=self.checked.unchecked,
                counts=files.put_record("counts", self._counts(flags, listing.marking_chance)),
                rescored=put_rows(files, "flags", rescored) if len(rescored) else None,
                twins=None if listing.twins is None else put_rows(files, "flags", listing.twins),
            )
            ledger.append(event, actor)

    def _result(self, listing: Listing) -> ScoreResult:
        file = self.file
        has_control = self.scorer.control_share > 0
        return ScoreResult(
            rows=file.rows,
            version=self.champion.number,
            flagged=dict(sorted(self.flagged.items())),
            control=self.control,
            not_served=file.rows - file.usable - file.bad - file.erased,
            unreadable=file.bad,
            erased=file.erased,
            blank=tuple(self.file.blank),
            out=self.outputs.scores,
            worklist=self.outputs.worklist,
            list=listing.number,
            withdrawn_file=self._withdrawals_file(listing),
            rest_days=self.config.worklist.rest_days,
            control_list=self.outputs.control_list,
            control_needed=control_cases_needed(self.champion.decision.classes) if has_control else {},
            released=self.checked.causes,
            unchecked=self.checked.unchecked,
            not_in_force=self.champion.edits_not_in_force,
            warnings=(
                *self.warnings,
                *self.checked.warnings,
                *self.file.notes,
                *unmet_settings(file, self.counts, self.outputs, has_control=has_control),
                *group_warnings(self.scorer.groups.attributes, self.unrecognised, file.usable),
                *(listing.unlimited_offices() if listing.listed else ()),
            ),
            **(_list_figures(listing.plan) if listing.listed else {}),
        )

    def _draft(self, target: str) -> IO[bytes]:
        self.drafts[target] = self._nameless_file()
        return self.drafts[target]

    def _nameless_file(self) -> IO[bytes]:
        return self._cleanup.enter_context(self.workspace.scratch_file())


def _list_figures(plan: ListPlan) -> dict[str, Any]:
    """Return the fields of `ScoreResult` that only a list has."""
    sent, actions = plan.sent, plan.flags[ACTION]
    held_back = plan.flags[actions == "held_back"]
    all_held_back = len(held_back) and not sent["flag"].isin(held_back["flag"]).any()
    holding_lists = held_back[HELD_BY].mode()
    return {
        "sent": len(sent),
        "already_sent": int(sent["already_sent"].sum()),
        "must_work": int(sent["must_work"].sum()),
        "flagged_before": int(sent["last_flagged"].count()),
        "held_back": len(held_back),
        "held_by_list": int(holding_lists[0]) if all_held_back and len(holding_lists) else None,
        "over_limit": int((actions == "over_limit").sum()),
        "closed": int((actions == "closed").sum()),
        "withdrawn": len(plan.withdrawn),
        "withdrawn_cases": withdrawn_flags(plan.withdrawn),
    }
