"""The methods of `Programme` that train or submit a model, and decide which one is in service."""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel

from fairgate.api.results import DecisionResult, Retest, Review, Signing
from fairgate.api.session import Session
from fairgate.core.errors import NO_AUDITS, DataError, UsageError, redact_errors
from fairgate.ops.evidence import evaluate_on_new_audits, evaluate_on_shared_evidence
from fairgate.ops.status import Service, SuspensionInForce, describe_service
from fairgate.promotion import service, signatures
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.results import Trial
from fairgate.storage.inputs import PathLike, Table

Rules: TypeAlias = PathLike | Iterable[Mapping[str, Any] | BaseModel]
"""A YAML file, or the rules themselves: dictionaries, or the `screen` of an exploration."""


class ModelMethods:
    _session: Session

    def retrain(
        self,
        *,
        year: int | None = None,
        caseload: "Table | None" = None,
        mitigate: bool = False,
        promote: bool = True,
    ) -> DecisionResult:
        """Train and gate a model, and promote it if the rules allow.

        A repeat with the same audits and config returns the same version.

        Args:
            year: The test year. By default, the latest complete one.
            caseload: A table of unaudited cases on which to set the cut-offs.
            mitigate: Search for a fairer model.
            promote: If false, even a pass waits for a signature.

        Returns:
            The decision.

        Raises:
            DataError: The stored audits are too few to train and test on.
            UsageError: The year is not stored.
        """
        workspace = self._session.workspace()
        workspace.config  # noqa: B018 - report a wrong config before anything else
        if not workspace.state().active:  # Refuse before Prefect has to start.
            raise DataError(NO_AUDITS)
        with self._session.inputs() as given:
            source = given.optional(caseload)
            with self._session.running_a_flow("retrain", workspace):
                from fairgate.flows.retrain import retrain

                version = retrain(str(self._session.root), year, source, mitigate, promote)
        return DecisionResult.of(ModelVersion(workspace.snapshot(), version))

    def submit(
        self,
        *,
        score: str | None = None,
        rules: Rules | None = None,
        model: object = None,
        class_: str | None = None,
        threshold: float | None = None,
        year: int | None = None,
        caseload: "Table | None" = None,
    ) -> DecisionResult:
        """Gate an existing model, given as one of `score`, `rules` and `model`.

        Even a model that passes waits for a signature. A repeat returns the same version.

        Args:
            score: The column that holds its scores.
            rules: A YAML file, or a list written like the config's `screen`.
            model: A fitted scikit-learn classifier, or a skops file.
            class_: The error class that it scores.
            threshold: The lowest score to flag. By default, fill the capacity.
            year: The test year. By default, the latest complete one.
            caseload: A table of unaudited cases on which to set the cut-offs.

        Returns:
            The decision.

        Raises:
            UsageError: The options conflict, or the model cannot be used.
            DataError: It cannot score the stored audits.
        """
        from fairgate.promotion.submission import SubmitOptions

        workspace = self._session.workspace()
        workspace.config  # noqa: B018 - report a wrong config before anything else
        with self._session.inputs() as given:
            rules_file = None if rules is None else _rules_file(rules, given.folder)
            model_file = None if model is None else _model_file(model, given.folder)
            # Refuse before Prefect has to start.
            SubmitOptions(score, rules_file, model_file, class_, threshold).check()
            if not workspace.state().active:
                raise DataError(NO_AUDITS)
            source = given.optional(caseload)
            with self._session.running_a_flow("submit", workspace):
                from fairgate.flows.submit import submit as flow

                version = flow(
                    str(self._session.root), score, rules_file, model_file, class_, threshold, year, source
                )
        return DecisionResult.of(ModelVersion(workspace.snapshot(), version))

    def trial(self, cases: Table, *, version: int | None = None) -> Trial:
        """Count the flags that the champion would give, without sending or keeping any.

        Args:
            cases: A table of unaudited cases.
            version: A version to compare with it.

        Returns:
            The flags by class and group, and the overlap between the two versions.

        Raises:
            DataError: There are fewer than 30 cases.
            DataError: The table cannot be read or used.
            UsageError: There is no such version.
        """
        from fairgate.scoring.trial import run_trial

        with self._session.inputs() as given, redact_errors():
            return run_trial(self._session.snapshot(), given.one(cases), version)

    def decision(self, version: int) -> DecisionResult:
        """Return a version's decision, with its standing today.

        Args:
            version: A model's version number.

        Returns:
            The decision.

        Raises:
            UsageError: There is no such version.
        """
        return DecisionResult.of(ModelVersion(self._session.snapshot(), version))

    def review(self, version: int) -> Review:
        """Show what an approval would accept, and whether you can give it.

        Args:
            version: A model's version number.

        Returns:
            The decision, its open points and any obstacle.

        Raises:
            UsageError: There is no such version.
        """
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
        """Sign for a version, and promote it.

        Args:
            version: A model's version number.
            reason: Why, for the record. It is kept for ever, so name no claimant.
            report_hash: Refuse unless the report has this hash.
            model_hash: Likewise for `provenance.model_hash`.
            acknowledged: Refuse unless this has every index of `review(version).points`.

        Returns:
            The state of service afterwards, and the points accepted.

        Raises:
            UsageError: The version cannot be approved now.
            UsageError: The reason is blank, or this user may not sign.
            UsageError: There is no such version.
        """
        with self._session.signing(reason) as workspace:
            evaluate_on_shared_evidence(workspace)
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
        """Turn a version down for good.

        Args:
            version: A model's version number.
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Returns:
            The state of service afterwards.

        Raises:
            UsageError: It awaits no signature.
            UsageError: The reason is blank, or this user may not sign.
            UsageError: There is no such version.
        """
        with self._session.signing(reason) as workspace:
            signatures.reject(workspace, version, reason=reason, actor=self._session.actor)
        return describe_service(workspace.snapshot())

    def rollback(self, *, reason: str, champion: int | None = None) -> Service:
        """Retire the champion, and restore the one before it.

        Args:
            reason: Why, for the record. It is kept for ever, so name no claimant.
            champion: Refuse unless this version is still the champion.

        Returns:
            The state of service afterwards.

        Raises:
            UsageError: No earlier champion can be restored.
            UsageError: The reason is blank, or this user may not sign.
        """
        with self._session.signing(reason) as workspace:
            evaluate_on_shared_evidence(workspace)
            service.rollback(workspace, champion, reason=reason, actor=self._session.actor)
            evaluate_on_shared_evidence(workspace)
        return describe_service(workspace.snapshot())

    def suspend(self, *, reason: str) -> Service:
        """Stop all scoring until a reviewer resumes it.

        Args:
            reason: Why, for the record. It is kept for ever, so name no claimant.

        Returns:
            The state of service afterwards.

        Raises:
            UsageError: There is no champion.
            UsageError: The reason is blank, or this user may not sign.
        """
        with self._session.signing(reason) as workspace:
            service.suspend(workspace, reason=reason, actor=self._session.actor)
        return describe_service(workspace.snapshot())

    def resume(self, *, reason: str, suspensions: Collection[int] | None = None) -> Signing:
        """Lift suspensions.

        Args:
            reason: Why, for the record. It is kept for ever, so name no claimant.
            suspensions: Their numbers. By default, all.

        Returns:
            The state of service afterwards, and the suspensions lifted.

        Raises:
            UsageError: They are not in force, or the rules forbid it.
            UsageError: The reason is blank, or this user may not sign.
        """
        with self._session.signing(reason) as workspace:
            if suspensions is None:
                suspensions = service.suspensions_in_force(workspace)
            evaluate_on_shared_evidence(workspace)
            lifted = service.resume(workspace, suspensions, reason=reason, actor=self._session.actor)
        after = describe_service(workspace.snapshot())
        return Signing(**dict(after), lifted=tuple(map(SuspensionInForce.of, lifted)))

    def retest(self) -> Retest:
        """Test the champion and the waiting versions on stored evidence that they have not seen.

        Returns:
            The state of service afterwards, and how the champion did.
        """
        with self._session.acting() as workspace:
            evaluate_on_new_audits(workspace)
        return Retest.of(workspace.snapshot())


def _rules_file(rules: Rules, folder: Path) -> str:
    """Return the path of a rules file. Rules in memory are first written to `folder`."""
    if isinstance(rules, str | os.PathLike):
        return str(Path(rules).absolute())

    def plain(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", exclude_defaults=True)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise UsageError(
            f"A rule cannot hold a {type(value).__name__}. Use dictionaries, lists, text and numbers."
        )

    path = folder / "rules.yaml"
    listed = rules if isinstance(rules, Mapping) else list(rules)
    path.write_text(json.dumps(listed, default=plain, ensure_ascii=False), encoding="utf-8")  # JSON is YAML.
    return str(path)


def _model_file(model: object, folder: Path) -> str:
    """Return the path of a skops file. An estimator is first saved to `folder`."""
    if isinstance(model, str | os.PathLike):
        return str(Path(model).absolute())
    from fairgate.model.skops_file import dump_estimator

    path = folder / "model.skops"
    path.write_bytes(dump_estimator(model))
    return str(path)
