"""One benefit programme's workspace, and all that can be done with it.

Methods import their work when they are called, so that a quick command does not wait for slow libraries.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace as replace_fields
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from fairgate.api import models
from fairgate.api.alerts import Alerts, view_alerts
from fairgate.api.decision import DecisionResult, Review
from fairgate.api.operations import Operations
from fairgate.api.record import ProgrammeRecord
from fairgate.api.results import (
    Batches,
    ClosedYear,
    Erasure,
    FollowUpProgress,
    HeldFile,
    Hold,
    Monitoring,
    Retest,
    Signing,
)
from fairgate.api.session import Schedule, Session, at_once
from fairgate.core.errors import NO_AUDITS, DataError, UsageError
from fairgate.followup.results import FindingsResult, SampleResult
from fairgate.ops.evidence import meet_new_audits, meet_shared_evidence
from fairgate.ops.service import Service, SuspensionInForce, describe_service
from fairgate.ops.status import Status, describe_status
from fairgate.promotion import service, signatures
from fairgate.promotion.changes import ServiceChange
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.results import KeptScore, ListWithdrawal, Release, ScoreResult
from fairgate.scoring.trial_results import Trial
from fairgate.storage.accounts import Accounts
from fairgate.storage.events import Actor
from fairgate.storage.inputs import PathLike, Table, Tables
from fairgate.storage.ledger import CheckedChain

if TYPE_CHECKING:
    import pandas as pd

    from fairgate.analysis.backtest import Backtest
    from fairgate.analysis.explore import Exploration
    from fairgate.record.verify import Verification


class Programme:
    """Made by `fairgate.open`. Each call reads the config and the ledger as they are then."""

    def __init__(
        self,
        path: PathLike,
        *,
        actor: Actor | None = None,
        schedule: Schedule = at_once,
        one_page: bool = False,
    ) -> None:
        """With `one_page`, the first call checks the whole ledger, and later ones only what is new."""
        checked = CheckedChain() if one_page else None
        self._session = Session(Path(path).resolve(), actor or Actor.system_user(), schedule, checked=checked)
        self._session.workspace()  # Raises if there is no config.

    def __repr__(self) -> str:
        return f"fairgate.open({str(self.root)!r})"

    @property
    def root(self) -> Path:
        return self._session.root

    @property
    def service_changes(self) -> list[ServiceChange]:
        """What the calls on this object have done to the model in service, oldest first."""
        return self._session.service_changes

    @property
    def alerts(self) -> Alerts:
        return Alerts(self._session)

    @property
    def record(self) -> ProgrammeRecord:
        return ProgrammeRecord(self._session)

    @property
    def operations(self) -> Operations:
        return Operations(self._session)

    @property
    def accounts(self) -> Accounts:
        return Accounts(self._session.workspace().database)

    def sign_in(self, name: str, password: str) -> "Programme":
        """The same programme, with this account's name on what is signed in place of the system user's."""
        signed_in = Programme(self.root)
        signed_in._session = replace_fields(
            self._session, actor=self.accounts.authenticate(name, password).actor
        )
        return signed_in

    # Audits

    def validate(self, audits: Tables, *, replace: bool = False) -> Batches:
        """Say what `ingest` would make of these audits, and store nothing."""
        from fairgate.audits.batch import Batch
        from fairgate.audits.ingest import check_batch
        from fairgate.promotion.kept_columns import columns_to_keep

        snapshot = self._session.snapshot()
        kept = columns_to_keep(snapshot)
        with self._session.inputs() as given:
            sources = given.many(audits)
            return Batches(check_batch(Batch(snapshot, each, replace=replace, kept=kept)) for each in sources)

    def ingest(self, audits: Tables, *, replace: bool = False) -> Batches:
        """Validate and store audits, and test the champion on them. A refused file raises nothing."""
        with self._session.inputs() as given:
            sources = given.many(audits)
            with self._session.running_a_flow("ingest"):
                from fairgate.flows.ingest import ingest

                return Batches(ingest(str(self.root), sources, replace))

    @overload
    def withdraw(self, batch: int, *, reason: str) -> Service: ...

    @overload
    def withdraw(self, *, list: int, reason: str, out: PathLike | None = ...) -> ListWithdrawal: ...

    def withdraw(
        self, batch: int | None = None, *, list: int | None = None, reason: str, out: PathLike | None = None
    ) -> Service | ListWithdrawal:
        """Stop using a `batch` of audits and test the champion on what is left, or take a `list` back.

        For a list, the result names the cases that investigators should drop, and `out` is a file of them.
        """
        from fairgate.audits.closing import withdraw

        if list is not None and batch is None:
            from fairgate.api import scoring

            return scoring.withdraw(self._session, list, reason, out)
        if batch is None or list is not None or out:
            raise UsageError("Give either a batch's number, or --list N with or without --out FILE.")
        with self._session.signing(reason) as workspace:
            workspace.config  # noqa: B018 - a wrong config must stop this before the champion goes untested
            withdraw(workspace, batch, reason=reason, actor=self._session.actor)
            meet_new_audits(workspace)
        return describe_service(workspace.snapshot())

    def close_year(self, year: int, *, reason: str = "Closed by hand.") -> ClosedYear:
        """Declare a year's audits complete, so that unattended retraining may use it."""
        from fairgate.audits.closing import close_year

        with self._session.signing(reason) as workspace:
            lacks = close_year(workspace, year, reason=reason, actor=self._session.actor)
        return ClosedYear(closed=year, lacks=tuple(lacks))

    def purge(
        self,
        *,
        reason: str,
        before: date | None = None,
        ids: Collection[str] = (),
        people: Collection[str] = (),
        dry_run: bool = False,
    ) -> Erasure:
        """Erase rows, quarantined values and scores by age, id or person, unless a hold keeps them."""
        from fairgate.audits.retention import purge
        from fairgate.scoring.reference import keep_references

        with self._session.signing(reason) as workspace:
            if not dry_run:
                keep_references(workspace.snapshot())
            done = purge(
                workspace,
                before=before,
                ids=_ids(ids),
                people=_ids(people),
                reason=reason,
                actor=self._session.actor,
                dry_run=dry_run,
            )
            if not dry_run:
                meet_new_audits(workspace)
        return Erasure(
            erased=done.erased,
            erased_from=done.erased_from,
            kept_under_hold=done.kept_under_hold,
            dry_run=dry_run,
            ids_as_spelt=done.ids_as_spelt,
        )

    def readmit(
        self,
        *,
        reason: str,
        since: date | None = None,
        ids: Collection[str] = (),
        people: Collection[str] = (),
    ) -> None:
        """Let later files bring in erased ids or people, or cases from a day on."""
        from fairgate.audits.retention import readmit

        with self._session.signing(reason) as workspace:
            readmit(
                workspace,
                since=since,
                ids=_ids(ids),
                people=_ids(people),
                reason=reason,
                actor=self._session.actor,
            )

    def hold(
        self,
        *,
        reason: str,
        ids: Collection[str] = (),
        people: Collection[str] = (),
        years: Collection[int] = (),
    ) -> Hold:
        """Place a legal hold, which keeps these cases, people and years from being purged."""
        from fairgate.audits.retention import place_hold, rows_held

        with self._session.signing(reason) as workspace:
            number = place_hold(
                workspace,
                ids=_ids(ids),
                people=_ids(people),
                years=years,
                reason=reason,
                actor=self._session.actor,
            )
        return Hold(hold=number, rows=rows_held(workspace.snapshot(), number))

    def release_hold(self, hold: int, *, reason: str) -> None:
        from fairgate.audits.retention import release_hold

        with self._session.signing(reason) as workspace:
            release_hold(workspace, hold, reason=reason, actor=self._session.actor)

    # Models

    def retrain(
        self,
        *,
        year: int | None = None,
        caseload: "Table | None" = None,
        mitigate: bool = False,
        promote: bool = True,
    ) -> DecisionResult:
        """Train a candidate, gate it, and promote it if the rules allow. A repeat gives the same version.

        With `promote=False`, even a candidate that passes waits for a signature.
        """
        workspace = self._session.workspace()
        workspace.config  # noqa: B018 - a wrong config is the first thing to mend
        if not workspace.state().active:  # Refuse before Prefect has to start.
            raise DataError(NO_AUDITS)
        with self._session.inputs() as given:
            source = given.optional(caseload)
            with self._session.running_a_flow("retrain", workspace):
                from fairgate.flows.retrain import retrain

                version = retrain(str(self.root), year, source, mitigate, promote)
        return DecisionResult.of(ModelVersion(workspace.snapshot(), version))

    def submit(
        self,
        *,
        score: str | None = None,
        rules: "models.Rules | None" = None,
        model: object = None,
        class_: str | None = None,
        threshold: float | None = None,
        year: int | None = None,
        caseload: "Table | None" = None,
    ) -> DecisionResult:
        """Gate a model that was made outside Fairgate. Give one of `score`, `rules` and `model`.

        Args:
            score: The column that holds the model's scores, in audits and in files of cases.
            rules: A YAML file or a list of rules, written as the config's `screen` is.
            model: A fitted scikit-learn classifier, or the path of a skops file that holds one.
            class_: The error class that the scores are for, where more than one is possible.
            threshold: Flag scores at or above this. By default, flag up to the class's capacity.
            year: The test year. By default, the latest complete one.
            caseload: Unaudited cases to set the cut-offs on.

        Returns:
            The decision. Even a model that passes waits for a signature. A repeat gives the same version.

        Raises:
            UsageError: The options conflict, or the rules or the estimator cannot be used.
            DataError: The stored audits lack a column that the model needs, or it cannot score them.
        """
        return models.submit(
            self._session,
            score=score,
            rules=rules,
            model=model,
            class_=class_,
            threshold=threshold,
            year=year,
            caseload=caseload,
        )

    def trial(self, cases: Table, *, version: int | None = None) -> Trial:
        """Count the flags that a version would give some cases. Nothing is sent, kept or changed.

        Args:
            cases: A file or DataFrame of unaudited cases.
            version: The version to run beside the champion. By default, the champion runs alone.

        Returns:
            The flags by class and group, with intervals, and the overlap between the two versions.

        Raises:
            UsageError: There is no such version.
            DataError: The cases cannot be read, or are fewer than 30.
        """
        return models.trial(self._session, cases, version)

    def decision(self, version: int) -> DecisionResult:
        """A version's decision, and where it stands now."""
        return DecisionResult.of(ModelVersion(self._session.snapshot(), version))

    def review(self, version: int) -> Review:
        """What this person would be signing for, and whether they can."""
        return Review.of(ModelVersion(self._session.snapshot(), version), self._session.actor)

    def approve(
        self,
        version: int,
        *,
        reason: str,
        report_hash: str | None = None,
        model_hash: str | None = None,
        acknowledged: Collection[int] | None = None,
    ) -> Signing:
        """Sign for a version and promote it. The hashes and `acknowledged` tie it to what was shown."""
        with self._session.signing(reason) as workspace:
            meet_shared_evidence(workspace)
            accepted = signatures.approve(
                workspace,
                version,
                reason=reason,
                actor=self._session.actor,
                report_hash=report_hash,
                model_hash=model_hash,
                acknowledged=acknowledged,
            )
        return Signing(**dict(describe_service(workspace.snapshot())), accepted=accepted)

    def reject(self, version: int, *, reason: str) -> Service:
        """Turn a version down."""
        with self._session.signing(reason) as workspace:
            signatures.reject(workspace, version, reason=reason, actor=self._session.actor)
        return describe_service(workspace.snapshot())

    def rollback(self, *, reason: str, champion: int | None = None) -> Service:
        """Restore the previous champion. With `champion`, refuse unless that is still the champion."""
        with self._session.signing(reason) as workspace:
            meet_shared_evidence(workspace)
            service.rollback(workspace, champion, reason=reason, actor=self._session.actor)
            meet_shared_evidence(workspace)
        return describe_service(workspace.snapshot())

    def suspend(self, *, reason: str) -> Service:
        """Stop scoring at once. No version scores until a reviewer resumes."""
        with self._session.signing(reason) as workspace:
            service.suspend(workspace, reason=reason, actor=self._session.actor)
        return describe_service(workspace.snapshot())

    def resume(self, *, reason: str, suspensions: Collection[int] | None = None) -> Signing:
        """Lift the suspensions with these numbers, or else all that are in force as the call begins."""
        with self._session.signing(reason) as workspace:
            if suspensions is None:
                suspensions = service.suspensions_in_force(workspace)
            meet_shared_evidence(workspace)
            lifted = service.resume(workspace, suspensions, reason=reason, actor=self._session.actor)
        after = describe_service(workspace.snapshot())
        return Signing(**dict(after), lifted=tuple(map(SuspensionInForce.of, lifted)))

    def retest(self) -> Retest:
        """Test the champion and the waiting versions on any stored evidence that they have not seen."""
        with self._session.acting() as workspace:
            meet_new_audits(workspace)
        return Retest.of(workspace.snapshot())

    # Follow-up

    def sample(
        self, version: int, caseload: Table, *, audits: int | None = None, out: PathLike | None = None
    ) -> SampleResult:
        """Draw a follow-up sample and write its sheet. Without `audits`, say what each size would settle."""
        from fairgate.api import follow_up

        return follow_up.sample(self._session, version, caseload, audits=audits, out=out)

    def follow_up(self, version: int) -> FollowUpProgress:
        """Return every version of this version's model, and its samples with what is outstanding.

        Raises:
            NotFoundError: There is no such version.
        """
        from fairgate.api import follow_up

        return follow_up.progress(self._session, version)

    def caseloads(self) -> dict[str, str]:
        """Return the inbox's queries and files of unaudited cases, by name. `sample` takes any of them."""
        from fairgate.ops.inbox import stored_caseloads

        return stored_caseloads(self._session.workspace())

    def sample_sheet(self, sample: int, *, suffix: Literal["xlsx", "csv"] = "xlsx") -> bytes:
        """Return the auditors' sheet of a sample that was drawn earlier, without any case erased since.

        Raises:
            UsageError: There is no such sample, or its cases are not kept.
        """
        from fairgate.followup.draw import stored_sheet

        return stored_sheet(self._session.snapshot(), sample, f"sheet.{suffix}")

    def findings(self, results: Table, *, sample: int | None = None) -> FindingsResult:
        """Take in investigators' findings, or a follow-up `sample`'s results, and judge the model again."""
        from fairgate.api import follow_up

        return follow_up.findings(self._session, results, sample)

    # In service

    @overload
    def score(
        self,
        cases: Table,
        *,
        reasons: bool = ...,
        control: float | None = ...,
        release: bool = ...,
        reason: str | None = ...,
    ) -> "pd.DataFrame": ...

    @overload
    def score(
        self,
        cases: Table,
        *,
        out: PathLike | None = ...,
        worklist: PathLike | None = ...,
        control_list: PathLike | None = ...,
        reasons: bool = ...,
        control: float | None = ...,
        release: bool = ...,
        reason: str | None = ...,
    ) -> ScoreResult: ...

    def score(
        self,
        cases: Table,
        *,
        out: PathLike | None = None,
        worklist: PathLike | None = None,
        control_list: PathLike | None = None,
        reasons: bool = True,
        control: float | None = None,
        release: bool = False,
        reason: str | None = None,
    ) -> "pd.DataFrame | ScoreResult":
        """Apply the champion to unaudited cases. Returns the scores or, given a file to write, a summary.

        A file that looks broken raises `HeldError`, unless a reviewer gives `release` and a `reason`.
        """
        from fairgate.api import scoring
        from fairgate.scoring.targets import Outputs

        outputs = Outputs(*map(scoring.absolute, (out, worklist, control_list)))
        return scoring.score(
            self._session, cases, outputs, reasons=reasons, control=control, release=release, reason=reason
        )

    def release_file(self, cases: Table, *, reason: str) -> Release:
        """Let a held file through without scoring it now, as for one that waits in the inbox."""
        from fairgate.api import scoring

        return scoring.release(self._session, cases, reason)

    def held_files(self) -> list[HeldFile]:
        """Return the files that the champion has held, and that have not been scored or mended since."""
        from fairgate.api import scoring

        return scoring.held_files(self._session)

    def release_held(self, file_hash: str, *, reason: str) -> Release:
        """Do as `release_file` for one of `held_files`, where the file itself is not to hand."""
        from fairgate.api import scoring

        return scoring.release_by_hash(self._session, file_hash, reason)

    def look_up(self, case: str | None = None, *, person: str | None = None, reason: str) -> list[KeptScore]:
        """Do as `explain`, and record who asked and why. The id is not recorded.

        Raises:
            UsageError: The account may only view, or the reason is blank or holds the id.
        """
        from fairgate.api import scoring

        scoring.record_lookup(self._session, *_case_or_person(case, person), "scores", reason)
        return self.explain(case, person=person)

    def look_up_notice(
        self, case: str | None = None, *, person: str | None = None, period: str | None = None, reason: str
    ) -> bytes:
        """Return the page that `notice` would write, and record who asked and why.

        Raises:
            UsageError: As for `look_up`, or there is no such flag.
        """
        from fairgate.api import scoring
        from fairgate.scoring.notice import notice_page

        case, person = _case_or_person(case, person)
        scoring.record_lookup(self._session, case, person, "notice", reason)
        return notice_page(self._session.snapshot(), case, person=person, period=period).encode()

    def explain(self, case: str | None = None, *, person: str | None = None) -> list[KeptScore]:
        """Return every kept score of a case or a person, oldest first. Join the parts of an id by "|"."""
        from fairgate.scoring.explain import kept_scores

        case, person = _case_or_person(case, person)
        return kept_scores(self._session.snapshot(), case, person=person)

    def notice(
        self, case: str | None = None, *, person: str | None = None, out: PathLike, period: str | None = None
    ) -> str:
        """Write a printable page on the latest flag of a case or a person, or the latest in a `period`.

        Returns the path.
        """
        from fairgate.api import scoring

        return scoring.write_notice(self._session, *_case_or_person(case, person), out, period)

    def monitor(self, cases: Table, *, reference: "Table | None" = None) -> Monitoring:
        """Look for drift, disparity and a fall in recall. With `reference`, for drift against that alone."""
        with self._session.inputs() as given:
            source, against = given.one(cases), given.optional(reference)
            with self._session.running_a_flow("monitor") as workspace:
                from fairgate.flows.monitor import monitor

                reported = monitor(str(self.root), source, against)
        window = reported.window
        pages = [window.report, window.evidently, window.audits_report]
        return Monitoring(
            file=window.label,
            alerts=view_alerts(workspace, (alert for alert in reported.news if alert.change != "cleared")),
            cleared=view_alerts(workspace, (alert for alert in reported.news if alert.change == "cleared")),
            ongoing=view_alerts(workspace, reported.ongoing),
            untested=tuple(reported.untested),
            outside_limits=window.outside_limits,
            against=window.against or "",
            reports=tuple(workspace.files.locate(page) for page in pages if page),
            cases=reported.cases,
            flag_rates=reported.flag_rates,
            **window.model_dump(include={"version", "files", "expected_recall", "realised_recall", "ratios"}),
        )

    # How things stand

    def status(self) -> Status:
        """The champion, what awaits review, the stored audits and what each open year lacks."""
        return describe_status(self._session.snapshot())

    def service(self) -> Service:
        """The part of `status` that is about models. It works even when the config is wrong."""
        return describe_service(self._session.snapshot())

    def verify(
        self, *, replay: int | None = None, head: str | None = None, repair: bool = False
    ) -> "Verification":
        """Check the ledger, its files and MLflow's alias. With `replay`, recompute that version's verdict."""
        from fairgate.record.verify import verify

        return verify(self._session.workspace(), replay_version=replay, head=head, repair=repair)

    # Analysis

    def backtest(
        self,
        *,
        models: Sequence[str] = (),
        imbalances: Sequence[str] = (),
        years: Sequence[int] = (),
        split: bool = False,
        eliminate: bool = False,
    ) -> "Backtest":
        """Replay the stored years to compare training windows, models and treatments of imbalance."""
        with self._session.running_a_flow("backtest"):
            from fairgate.analysis.backtest import Options
            from fairgate.flows.backtest import backtest

            options = Options(
                models=tuple(models),
                imbalances=tuple(imbalances),
                years=tuple(years),
                split=split,
                eliminate=eliminate,
            )
            return backtest(str(self.root), options)

    def explore(self, *, by: Sequence[str] = (), served: bool = False) -> "Exploration":
        """Describe where the errors are in the stored audits."""
        from fairgate.analysis.explore import explore

        return explore(self._session.snapshot(), by=by, served=served)


def _ids(ids: Collection[str]) -> list[str]:
    """One id given alone would otherwise be taken for its characters."""
    return [ids] if isinstance(ids, str) else list(map(str, ids))


def _case_or_person(case: str | None, person: str | None) -> tuple[str | None, str | None]:
    if (case is None) == (person is None):
        raise UsageError("Give either a case's id, or --person.")
    return (None, str(person)) if case is None else (str(case), None)
