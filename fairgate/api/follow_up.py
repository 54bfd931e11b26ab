"""The methods of `Programme` that draw follow-up samples and take in findings."""

import os
from typing import Literal

from fairgate.api.results import FollowUpProgress, SampleProgress
from fairgate.api.session import Session
from fairgate.core.errors import UsageError
from fairgate.followup.results import FindingsResult, SampleResult
from fairgate.intake.sources import file_system
from fairgate.promotion.shared_evidence import results_of
from fairgate.promotion.signatures import check_not_a_viewer, why_sample_is_wasted
from fairgate.promotion.version import ModelVersion
from fairgate.storage.events import CasesScored, ClaimantLookedUp
from fairgate.storage.inputs import PathLike, Table


class FollowUpMethods:
    _session: Session

    def sample(
        self, version: int, caseload: Table, *, audits: int | None = None, out: PathLike | None = None
    ) -> SampleResult:
        """Draw a follow-up sample or, without `audits`, estimate what each size would settle.

        Args:
            version: A model's version number.
            caseload: A table of unaudited cases to draw from.
            audits: How many to draw.
            out: A file for the auditors' sheet.

        Returns:
            The sample, or the estimates.

        Raises:
            UsageError: No sample can be drawn for this version now.
            DataError: The table cannot be read or used.
            UsageError: There is no such version.
        """
        from fairgate.followup import draw

        if (audits is None) != (out is None):
            raise UsageError(
                "To draw a sample, give both --audits and --out. To compare sizes, give neither."
            )
        _check_sample_is_useful(ModelVersion(self._session.snapshot(), version))
        with self._session.inputs() as given:
            source = given.one(caseload)
            if audits is None or out is None:
                return draw.plan_sample(self._session.snapshot(), version, source)
            target = file_system(os.fspath(out))[1]
            with self._session.acting() as workspace:
                return draw.draw_sample(
                    workspace, version, source, audits=audits, out=target, actor=self._session.actor
                )

    def caseloads(self) -> dict[str, str]:
        """List the inbox's files and queries of unaudited cases.

        Returns:
            Each one's path or query, by name. `sample` takes any of them.
        """
        from fairgate.ops.inbox import stored_caseloads

        return stored_caseloads(self._session.workspace())

    def sample_sheet(self, sample: int, *, suffix: Literal["xlsx", "csv"] = "xlsx") -> bytes:
        """Return a sample's sheet without erased cases, and record who asked.

        Args:
            sample: Its number.
            suffix: `xlsx` or `csv`.

        Returns:
            The file's content.

        Raises:
            UsageError: There is no such sample, or the account may only view.
        """
        from fairgate.followup.draw import stored_sheet

        snapshot, actor = self._session.snapshot(), self._session.actor
        check_not_a_viewer(snapshot.workspace, actor)
        sheet = stored_sheet(snapshot, sample, f"sheet.{suffix}")
        with snapshot.workspace.transaction() as ledger:
            ledger.append(ClaimantLookedUp(by="sample", shown="sheet", reason="", sample=sample), actor)
        return sheet

    def follow_up(self, version: int) -> FollowUpProgress:
        """Return a model's versions and samples.

        Args:
            version: A model's version number.

        Returns:
            The versions, the samples with their outstanding results, and any obstacle to another sample.

        Raises:
            UsageError: There is no such version.
        """
        from fairgate.followup import draw
        from fairgate.followup.samples import versions_of_model

        snapshot = self._session.snapshot()
        state, model, obstacle = snapshot.state, ModelVersion(snapshot, version), None
        versions = tuple(each.number for each in versions_of_model(model))
        try:
            _check_sample_is_useful(model)
            draw.version_to_sample(snapshot, version)
        except UsageError as error:
            obstacle = str(error)
        samples = tuple(
            SampleProgress(
                sample=each.sample,
                version=each.version,
                file=each.file,
                drawn=state.entries[state.drawn_at[each.sample] - 1].at,
                cases=each.cases,
                results=results_of(state, each.sample),
            )
            for each in state.samples.values()
            if each.version in versions
        )
        return FollowUpProgress(versions=versions, samples=samples, obstacle=obstacle)

    def findings(self, results: Table, *, sample: int | None = None) -> FindingsResult:
        """Take in investigators' findings or a sample's results, and test the model again.

        Args:
            results: A table of ids and outcomes.
            sample: The sample's number.

        Returns:
            The counts of rows, and any new verdict.

        Raises:
            DataError: No row matches a flagged or sampled case.
            UsageError: There is no such sample, or nothing has been scored.
            DataError: The table cannot be read or used.
        """
        # Refuse before Prefect has to start.
        state = self._session.snapshot().state
        if sample is not None:
            state.sample(sample)
        elif not any(isinstance(entry.event, CasesScored) for entry in state.entries):
            raise UsageError(
                "No case has been scored, so there is no flag that these findings could be about. "
                "For the results of a follow-up sample, add --sample N."
            )
        with self._session.inputs() as given:
            source = given.one(results)
            with self._session.running_a_flow("findings"):
                from fairgate.flows.findings import findings
                from fairgate.tasks.follow_up import acting_as

                with acting_as(self._session.actor):
                    return findings(str(self._session.root), source, sample)


def _check_sample_is_useful(version: ModelVersion) -> None:
    if version.standing == "pending" and (obstacle := why_sample_is_wasted(version)):
        raise UsageError(
            f"Version {version.number} cannot be approved, so audits for it would be wasted. {obstacle}"
        )
