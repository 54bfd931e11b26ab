"""The methods of `Programme` that score and monitor unaudited cases, and look up their flags."""

from typing import TYPE_CHECKING, overload

from fairgate.api.alerts import view_alerts
from fairgate.api.results import HeldFile, Monitoring
from fairgate.api.session import Session
from fairgate.core.errors import UsageError
from fairgate.scoring.results import KeptScore, Release, ScoreResult
from fairgate.storage.inputs import PathLike, Table

if TYPE_CHECKING:
    import pandas as pd


class CaseMethods:
    _session: Session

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
        """Flag cases with the champion. Return the scores, or a summary if any file is written.

        Args:
            cases: A table of unaudited cases.
            out: A file for every score. Use it for tables too large for memory.
            worklist: A file or `sql:TABLE` for the flags to send.
            control_list: A file for the control sample.
            reasons: Give each flag's main reasons.
            control: The share of cases to mark as a control sample.
            release: Score a held file anyway, with a `reason`.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Returns:
            A summary if any file is written, and otherwise the scores.

        Raises:
            HeldError: The cases look broken.
            UsageError: No model may score now.
            DataError: The table cannot be read or used.
            UsageError: The reason is blank, or this user may not sign.
        """
        from fairgate.api import scoring
        from fairgate.scoring.output import Outputs

        outputs = Outputs(*map(scoring.absolute, (out, worklist, control_list)))
        return scoring.score(
            self._session, cases, outputs, reasons=reasons, control=control, release=release, reason=reason
        )

    def held_files(self) -> list[HeldFile]:
        """List the held files that have not been scored or corrected since.

        Returns:
            The files, in order of name.
        """
        from fairgate.api import scoring

        return scoring.held_files(self._session)

    def release_file(self, cases: Table, *, reason: str) -> Release:
        """Release a held file without scoring it.

        Args:
            cases: A table of unaudited cases.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Returns:
            The file, and why it was held.

        Raises:
            UsageError: It is not held.
            UsageError: The reason is blank, or this user may not sign.
        """
        from fairgate.api import scoring

        return scoring.release(self._session, cases, reason)

    def release_held(self, file_hash: str, *, reason: str) -> Release:
        """Release one of `held_files()`.

        Args:
            file_hash: Its `file_hash`.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Returns:
            The file, and why it was held.

        Raises:
            UsageError: It is not held.
            UsageError: The reason is blank, or this user may not sign.
        """
        from fairgate.api import scoring

        return scoring.release_by_hash(self._session, file_hash, reason)

    def explain(self, case: str | None = None, *, person: str | None = None) -> list[KeptScore]:
        """Return the kept scores of a case or a person, oldest first.

        Args:
            case: A case's id. Give this or `person`.
            person: A value of `data.person`.

        Returns:
            The scores. The list is empty if there are none.

        Raises:
            UsageError: The config names no id or person.
        """
        from fairgate.scoring.explain import kept_scores

        case, person = _case_or_person(case, person)
        return kept_scores(self._session.snapshot(), case, person=person)

    def notice(
        self, case: str | None = None, *, person: str | None = None, out: PathLike, period: str | None = None
    ) -> str:
        """Write a printable notice of a flag, for an appeal.

        Args:
            case: A case's id. Give this or `person`.
            person: A value of `data.person`.
            out: An .html file.
            period: The period of the flag, such as `2024-01`. By default, the latest.

        Returns:
            Its absolute path.

        Raises:
            UsageError: There is no such flag.
        """
        from fairgate.api import scoring

        return scoring.write_notice(self._session, *_case_or_person(case, person), out, period)

    def look_up(self, case: str | None = None, *, person: str | None = None, reason: str) -> list[KeptScore]:
        """Call `explain`, and record who asked and why, without the id.

        Args:
            case: A case's id. Give this or `person`.
            person: A value of `data.person`.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Returns:
            The scores, oldest first.

        Raises:
            UsageError: The reason holds the id.
            UsageError: The reason is blank, or this user may not sign.
        """
        from fairgate.api import scoring

        scoring.record_lookup(self._session, *_case_or_person(case, person), "scores", reason)
        return self.explain(case, person=person)

    def look_up_notice(
        self, case: str | None = None, *, person: str | None = None, period: str | None = None, reason: str
    ) -> bytes:
        """Return a notice's page, and record who asked and why.

        Args:
            case: A case's id. Give this or `person`.
            person: A value of `data.person`.
            period: The period of the flag, such as `2024-01`. By default, the latest.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Returns:
            The HTML.

        Raises:
            UsageError: There is no such flag, or the reason holds the id.
            UsageError: The reason is blank, or this user may not sign.
        """
        from fairgate.api import scoring
        from fairgate.scoring.notice import notice_page

        case, person = _case_or_person(case, person)
        scoring.record_lookup(self._session, case, person, "notice", reason)
        return notice_page(self._session.snapshot(), case, person=person, period=period).encode()

    def monitor(self, cases: Table, *, reference: "Table | None" = None) -> Monitoring:
        """Check cases for drift, disparity and a fall in recall.

        Args:
            cases: A table of unaudited cases.
            reference: Test only for drift, against this table.

        Returns:
            The alerts, figures and reports.

        Raises:
            UsageError: There is neither a champion nor a reference.
            DataError: The table cannot be read or used.
        """
        with self._session.inputs() as given:
            source, against = given.one(cases), given.optional(reference)
            with self._session.running_a_flow("monitor") as workspace:
                from fairgate.flows.monitor import monitor

                reported = monitor(str(self._session.root), source, against)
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


def _case_or_person(case: str | None, person: str | None) -> tuple[str | None, str | None]:
    if (case is None) == (person is None):
        raise UsageError("Give either a case's id, or --person.")
    return (None, str(person)) if case is None else (str(case), None)
