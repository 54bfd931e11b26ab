"""The methods of `Programme` that store audits, and that erase or hold claimants' data."""

from collections.abc import Collection
from datetime import date
from typing import overload

from fairgate.api.results import Batches, ClosedYear, Erasure, Hold
from fairgate.api.session import Session
from fairgate.core.errors import UsageError
from fairgate.ops.evidence import evaluate_on_new_audits
from fairgate.ops.status import Service, describe_service
from fairgate.scoring.results import ListWithdrawal
from fairgate.storage.inputs import PathLike, Tables


class AuditMethods:
    _session: Session

    def validate(self, audits: Tables, *, replace: bool = False) -> Batches:
        """Report what `ingest` would do, without storing anything.

        Args:
            audits: A table, a folder, a list of these, or a mapping from names to DataFrames.
            replace: Replace stored audits that have the same id.

        Returns:
            A result for each file.
        """
        from fairgate.audits.batch import Batch
        from fairgate.audits.ingest import check_batch
        from fairgate.promotion.version_data import columns_to_keep

        snapshot = self._session.snapshot()
        kept = columns_to_keep(snapshot)
        with self._session.inputs() as given:
            sources = given.many(audits)
            return Batches(check_batch(Batch(snapshot, each, replace=replace, kept=kept)) for each in sources)

    def ingest(self, audits: Tables, *, replace: bool = False) -> Batches:
        """Validate and store audits, then test the champion on them.

        Args:
            audits: A table, a folder, a list of these, or a mapping from names to DataFrames.
            replace: Replace stored audits that have the same id.

        Returns:
            A result for each file. A refused file raises nothing.
        """
        with self._session.inputs() as given:
            sources = given.many(audits)
            with self._session.running_a_flow("ingest"):
                from fairgate.flows.ingest import ingest

                return Batches(ingest(str(self._session.root), sources, replace))

    def close_year(self, year: int, *, reason: str = "Closed by hand.") -> ClosedYear:
        """Mark a year's audits as complete, so that scheduled retraining may use them.

        Args:
            year: The year to close.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Returns:
            The year, and what it still lacked.

        Raises:
            UsageError: No audit of that year is stored.
            UsageError: The reason is blank, or this user may not sign.
        """
        from fairgate.audits.closing import close_year

        with self._session.signing(reason) as workspace:
            lacks = close_year(workspace, year, reason=reason, actor=self._session.actor)
        return ClosedYear(closed=year, lacks=tuple(lacks))

    @overload
    def withdraw(self, batch: int, *, reason: str) -> Service: ...

    @overload
    def withdraw(self, *, list: int, reason: str, out: PathLike | None = ...) -> ListWithdrawal: ...

    def withdraw(
        self, batch: int | None = None, *, list: int | None = None, reason: str, out: PathLike | None = None
    ) -> Service | ListWithdrawal:
        """Stop using a batch of audits, or take back a worklist.

        After a batch is withdrawn, the champion is tested on the audits that remain.

        Args:
            batch: A batch's number.
            list: A worklist's number, instead.
            reason: Why, for the record. It is kept for ever, so name no claimant.
            out: A file for the cases that investigators should drop.

        Returns:
            The state of service or, for a list, the withdrawn flags.

        Raises:
            UsageError: There is no such batch or list.
            UsageError: The reason is blank, or this user may not sign.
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
            evaluate_on_new_audits(workspace)
        return describe_service(workspace.snapshot())

    def purge(
        self,
        *,
        reason: str,
        before: date | None = None,
        ids: Collection[str] = (),
        people: Collection[str] = (),
        dry_run: bool = False,
    ) -> Erasure:
        """Erase claimants' data, except what a hold covers.

        Args:
            reason: Why, for the record. It is kept for ever, so name no claimant.
            before: Erase the cases from before this date.
            ids: Case ids. Join the parts of a compound id with `|`.
            people: Values of `data.person`.
            dry_run: Only count.

        Returns:
            The numbers of rows erased and kept.

        Raises:
            UsageError: Nothing is selected, or the reason holds an id.
            UsageError: The reason is blank, or this user may not sign.
        """
        from fairgate.audits.retention import purge
        from fairgate.monitoring.period import drop_tiny_files_from_months
        from fairgate.scoring.holding import forget_tiny_files
        from fairgate.scoring.reference import keep_references
        from fairgate.scoring.worklist_table import worklist_tables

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
                forget_tiny_files(workspace)
                drop_tiny_files_from_months(workspace)
                evaluate_on_new_audits(workspace)
        return Erasure(
            erased=done.erased,
            erased_from=done.erased_from,
            kept_under_hold=done.kept_under_hold,
            dry_run=dry_run,
            ids_as_spelt=done.ids_as_spelt,
            worklist_tables=worklist_tables(workspace),
        )

    def readmit(
        self,
        *,
        reason: str,
        since: date | None = None,
        ids: Collection[str] = (),
        people: Collection[str] = (),
    ) -> None:
        """Let later files bring in erased cases again.

        Args:
            reason: Why, for the record. It is kept for ever, so name no claimant.
            since: Accept cases from this date on.
            ids: Case ids. Join the parts of a compound id with `|`.
            people: Values of `data.person`.

        Raises:
            UsageError: Those cases were not erased, or the reason holds an id.
            UsageError: The reason is blank, or this user may not sign.
        """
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
        """Place a legal hold, which blocks erasure.

        Args:
            reason: Why, for the record. It is kept for ever, so name no claimant.
            ids: Case ids. Join the parts of a compound id with `|`.
            people: Values of `data.person`.
            years: Whole years.

        Returns:
            The hold's number, and how many rows it covers.

        Raises:
            UsageError: Nothing is selected, or the reason holds a person's id.
            UsageError: The reason is blank, or this user may not sign.
        """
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
        """Lift a hold.

        Args:
            hold: Its number.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Raises:
            UsageError: It is not in force.
            UsageError: The reason is blank, or this user may not sign.
        """
        from fairgate.audits.retention import release_hold

        with self._session.signing(reason) as workspace:
            release_hold(workspace, hold, reason=reason, actor=self._session.actor)


def _ids(ids: Collection[str]) -> list[str]:
    """Return ids as a list of strings. A lone string is one id, not a collection of characters."""
    return [ids] if isinstance(ids, str) else list(map(str, ids))
