"""Apply the champion to a file of unaudited cases, in parts, so that memory stays flat."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date
from typing import IO

import pandas as pd
from filelock import FileLock

from fairgate.audits.erasures import Erasures
from fairgate.audits.retention import sweep
from fairgate.audits.score_index import update_index
from fairgate.config.classes import correct_class
from fairgate.core.clock import today
from fairgate.core.errors import DataError, FairgateError
from fairgate.core.garbage import collecting_only_new_objects
from fairgate.core.hashes import digest
from fairgate.core.progress import bar, say
from fairgate.intake.pinned import unchanged
from fairgate.intake.read import ID, PERIOD, YEAR, merge_faults
from fairgate.intake.sources import file_name, sha256_of
from fairgate.model.scores import NOT_SERVED
from fairgate.promotion.version import ModelVersion
from fairgate.scoring import holding
from fairgate.scoring.check import Checked
from fairgate.scoring.control import control_cases_needed
from fairgate.scoring.groups import CaseGroups, group_warnings, run_counts
from fairgate.scoring.identity import case_keys
from fairgate.scoring.kept_reference import checker_of
from fairgate.scoring.output import Spool, published, table_writer, write_table
from fairgate.scoring.parts import Mapper, PartScorer, in_threads
from fairgate.scoring.reading import CaseFile
from fairgate.scoring.reasons import Wording
from fairgate.scoring.referrals import DAY, count_withdrawn, earlier_flags, refer, with_days
from fairgate.scoring.results import ScoreResult
from fairgate.scoring.targets import Outputs
from fairgate.scoring.unmet import unmet_settings
from fairgate.scoring.worklist import worklist
from fairgate.storage.casework import RunCounts
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Actor, Entry
from fairgate.storage.rows import put_rows
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace


@dataclass
class ScoreTotals:
    rows: int = 0
    control: int = 0
    not_served: int = 0
    unreadable: int = 0
    erased: int = 0
    flagged: Counter[str] = field(default_factory=Counter)

    @property
    def scored(self) -> int:
        return self.rows - self.not_served - self.unreadable - self.erased

    def add(self, scores: pd.DataFrame) -> None:
        not_served = int((scores["problem"] == NOT_SERVED).sum())
        self.rows += len(scores)
        self.control += int(scores["control"].sum()) if "control" in scores else 0
        self.not_served += not_served
        self.unreadable += int(scores["problem"].count()) - not_served
        self.flagged.update({str(name): int(count) for name, count in scores["flag"].value_counts().items()})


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
        try:
            with unchanged(source), collecting_only_new_objects():
                run = _Run(champion, source, outputs, drafts, reasons=reasons, control=control)
                run.score(mapper)
            run.check_unreadable_rows()
        except DataError as error:
            raise DataError(f"{file_name(source)} was not scored. {error}") from None
        file = run.check()
        if file.causes and not holding.release_of(workspace.state(), file):
            raise holding.hold(workspace, file)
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
        checker = checker_of(champion)
        self.file = CaseFile(source, sha256_of(source), config, features, checker.places)
        self.checker = replace(checker, constants=tuple(self.file.reading.constants))
        self.scorer = PartScorer(
            model=self.workspace.files.get(champion.recorded.model),
            version=champion.number,
            serves=config.serves,
            columns=self.file.columns,
            wording=Wording.of(config, features, checker.reference),
            reasons=reasons,
            control_share=config.scoring.control if control is None else control,
            control_seed=config.training.seed,
            must_work=config.worklist.must_work,
            groups=CaseGroups.of(champion.signed_config.groups, champion.gate_inputs.evidence),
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

        self.totals = ScoreTotals()
        self.checked = Checked()
        self.drafts: dict[str, IO[bytes]] = {}
        self.kept_scores = Spool(self._nameless_file())
        self.kept_values = Spool(self._nameless_file())
        self.flags: list[pd.DataFrame] = []
        self.for_worklist: list[pd.DataFrame | None] = []
        self.control_list: list[pd.DataFrame | None] = []
        self.unflagged: list[pd.DataFrame] = []
        self.unrecognised: Counter[str] = Counter()
        self.replaced: list[pd.DataFrame] = []

    def score(self, mapper: Mapper) -> None:
        out = self.outputs.scores
        with ExitStack() as stack, bar("Scoring", unit="rows") as advance:
            write = stack.enter_context(table_writer(self._draft(out), out)) if out else None
            for part in mapper(self.scorer, self.file.parts(Erasures(self.champion.snapshot))):
                if write:
                    write(part.scores[[name for name in part.scores if name not in (ID, YEAR, PERIOD)]])
                self.kept_scores.add(part.kept_scores)
                self.kept_values.add(part.kept_values)
                self.flags.append(part.flags)
                self.for_worklist.append(part.for_worklist)
                self.control_list.append(part.control_list)
                self.unflagged.append(part.unflagged)
                self.unrecognised.update(part.unrecognised)
                self.totals.add(part.scores)
                advance(len(part.scores))
        self.totals.erased = self.file.erased
        self.totals.unreadable -= self.file.erased

    def check_unreadable_rows(self) -> None:
        totals = self.totals
        if totals.erased == totals.rows:
            raise DataError("A purge covers every case in it. Give a newer file.")
        if totals.unreadable > self.config.data.max_quarantine * totals.rows:
            causes = " ".join(map(str, merge_faults(self.file.faults)[:3]))
            raise DataError(f"{totals.unreadable:,} of {totals.rows:,} rows are bad. {causes}")

    def check(self) -> holding.CheckedFile:
        file, totals = self.file, self.totals
        self.checked = self.checker.check(file.sample.rows(), cases=totals.scored, flagged=totals.flagged)
        return holding.CheckedFile(
            name=file_name(file.source),
            sha256=file.sha256,
            version=self.champion.number,
            causes=self.checked.causes,
            fingerprint=file.seen.fingerprint if file.columns.ids else None,
        )

    def finish(self, file: holding.CheckedFile, actor: Actor) -> ScoreResult:
        """Settle who is sent, record the run, and only then let its files appear."""
        snapshot = self.workspace.snapshot()
        referrals = self._refer(snapshot)
        if target := self.outputs.worklist:
            cases = pd.concat(self.for_worklist)
            listed = worklist(referrals, cases, classes=list(self.config.classes), version=file.version)
            write_table(self._draft(target), target, listed)
        if target := self.outputs.control_list:
            write_table(self._draft(target), target, pd.concat(self.control_list))
        with published(self.drafts):
            self._record(file, referrals, snapshot.state, actor)
        return self._result(referrals)

    def _refer(self, snapshot: Snapshot) -> pd.DataFrame:
        """A repeat of a recorded run is settled as that run was, whatever has been scored since."""
        entries = snapshot.state.entries
        scored_on = today()
        if repeated := self._recorded(snapshot.state):
            entries = entries[: repeated.number - 1]
            scored_on = repeated.at.date()
        return refer(
            with_days(pd.concat(self.flags), scored_on),
            (self._set_rescored_aside(each, scored_on) for each in earlier_flags(snapshot, entries)),
            helpful=[name for name, each in self.config.classes.items() if each.effect == "helpful"],
            rest_days=self.config.worklist.rest_days,
        )

    def _set_rescored_aside(self, earlier: pd.DataFrame, scored_on: date) -> pd.DataFrame:
        """Leave out earlier flags of the very cases that this file scores again, and note them."""
        if ID not in earlier:
            return earlier
        same_month = earlier[DAY] == pd.Timestamp(scored_on.replace(day=1))
        again = (earlier[YEAR].notna() | same_month) & self.file.seen.contains(case_keys(earlier))
        if again.any():
            self.replaced.append(earlier[again])
        return earlier[~again]

    def _rescored(self) -> list[pd.DataFrame]:
        """The cases whose earlier flags by this very version are replaced."""
        own = (each for each in self.replaced if (each["version"] == self.champion.number).all())
        return [each[[ID, YEAR, PERIOD]] for each in own]

    def _counts(self, referrals: pd.DataFrame) -> RunCounts:
        return run_counts(
            pd.concat(self.unflagged),
            referrals,
            list(self.scorer.groups.attributes),
            correct=correct_class(self.config.classes),
            must_work=self.scorer.must_work,
        )

    def _record(self, file: holding.CheckedFile, referrals: pd.DataFrame, seen: State, actor: Actor) -> None:
        with self.workspace.transaction() as ledger:
            if ModelVersion.serving(ledger).number != self.champion.number:
                raise FairgateError("The champion changed while this file was scored. Score it again.")
            if ledger.state.purged_at != self.champion.snapshot.state.purged_at:
                raise FairgateError("Cases were purged while this file was scored. Score it again.")
            if self._recorded(ledger.state):
                return
            if any(isinstance(entry.event, Scored) for entry in ledger.state.entries[len(seen.entries) :]):
                raise FairgateError("Another file was scored at the same moment. Score this one again.")
            sweep(ledger, ["scores", "flags"])  # Of what a run that was killed in this block has left.
            files, rescored = ledger.files, self._rescored()
            release = holding.release_of(ledger.state, file) if file.causes else None
            event = Scored(
                version=file.version,
                file=file.name,
                run_hash=self.run_hash,
                rows=self.totals.rows,
                flagged=self.totals.flagged.total(),
                parts=self.kept_scores.store(files, "scores"),
                flag_values=self.kept_values.store(files, "flags"),
                referrals=put_rows(files, "flags", referrals.drop(columns=[DAY, "last_flagged"])),
                wording=files.put_record("wordings", self.scorer.wording),
                held_back=int((~referrals["sent"]).sum()),
                release=release.number if release else None,
                unchecked=self.checked.unchecked,
                counts=files.put_record("counts", self._counts(referrals)),
                rescored=put_rows(files, "flags", pd.concat(rescored)) if rescored else None,
            )
            ledger.append(event, actor)

    def _result(self, referrals: pd.DataFrame) -> ScoreResult:
        totals = self.totals
        has_control = self.scorer.control_share > 0
        return ScoreResult(
            rows=totals.rows,
            version=self.champion.number,
            flagged=dict(sorted(totals.flagged.items())),
            control=totals.control,
            not_served=totals.not_served,
            unreadable=totals.unreadable,
            erased=totals.erased,
            blank=tuple(self.file.blank),
            out=self.outputs.scores,
            worklist=self.outputs.worklist,
            sent=int(referrals["sent"].sum()),
            held_back=int((~referrals["sent"]).sum()),
            withdrawn=count_withdrawn(self.replaced, referrals),
            must_work=int((referrals["sent"] & referrals["must_work"]).sum()),
            rest_days=self.config.worklist.rest_days,
            flagged_before=int((referrals["sent"] & referrals["last_flagged"].notna()).sum()),
            control_list=self.outputs.control_list,
            control_needed=control_cases_needed(self.champion.decision.classes) if has_control else {},
            released=self.checked.causes,
            unchecked=self.checked.unchecked,
            warnings=(
                *self.checked.warnings,
                *self.file.notes,
                *unmet_settings(self.file, self.outputs, has_control=has_control),
                *group_warnings(self.scorer.groups.attributes, self.unrecognised, totals.scored),
            ),
        )

    def _recorded(self, state: State) -> Entry | None:
        for entry in state.entries:
            if isinstance(entry.event, Scored) and entry.event.run_hash == self.run_hash:
                return entry
        return None

    def _draft(self, target: str) -> IO[bytes]:
        self.drafts[target] = self._nameless_file()
        return self.drafts[target]

    def _nameless_file(self) -> IO[bytes]:
        return self._cleanup.enter_context(self.workspace.scratch_file())
