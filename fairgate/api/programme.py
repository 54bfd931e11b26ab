"""One benefit programme's workspace, and everything that can be done with it.

Methods import their work when they are called, so that a quick command does not wait for slow libraries.
"""

from collections.abc import Sequence
from dataclasses import replace as replace_fields
from pathlib import Path
from typing import TYPE_CHECKING

from fairgate.api.alerts import Alerts
from fairgate.api.audits import AuditMethods
from fairgate.api.cases import CaseMethods
from fairgate.api.follow_up import FollowUpMethods
from fairgate.api.models import ModelMethods
from fairgate.api.operations import Operations
from fairgate.api.record import ProgrammeRecord
from fairgate.api.session import Schedule, Session, run_now
from fairgate.ops.status import Service, Status, describe_service, describe_status
from fairgate.promotion.service import ServiceChange
from fairgate.storage.accounts import Accounts
from fairgate.storage.events import Actor
from fairgate.storage.inputs import PathLike
from fairgate.storage.ledger import CheckedChain

if TYPE_CHECKING:
    from fairgate.analysis.backtest import Backtest
    from fairgate.analysis.explore import Exploration
    from fairgate.record.verify import Verification


class Programme(AuditMethods, ModelMethods, CaseMethods, FollowUpMethods):
    """A workspace, as `fairgate.open` returns it. Each call reads the config and the ledger afresh.

    Any method raises `ConfigError` if it needs a config that is wrong, `RecordError` if the record is
    damaged, and `FairgateError` if a service is down.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        actor: Actor | None = None,
        schedule: Schedule = run_now,
        one_page: bool = False,
    ) -> None:
        """Open a workspace. The keyword arguments are for the review site.

        Args:
            path: The folder that holds `fairgate.yaml`.
            actor: Whose name goes on the record. By default, the system user's.
            schedule: Runs the work that sends alerts and updates MLflow after an action.
            one_page: Verify the whole ledger on the first call only, and new entries after that.
        """
        checked = CheckedChain() if one_page else None
        self._session = Session(Path(path).resolve(), actor or Actor.system_user(), schedule, checked=checked)
        self._session.workspace()  # Raises if there is no config.

    def __repr__(self) -> str:
        return f"fairgate.open({str(self.root)!r})"

    @property
    def root(self) -> Path:
        """The workspace's folder."""
        return self._session.root

    @property
    def service_changes(self) -> list[ServiceChange]:
        """The changes that this object's calls have made to the model in service, oldest first."""
        return self._session.service_changes

    @property
    def alerts(self) -> Alerts:
        """The methods that list, acknowledge, close and send alerts."""
        return Alerts(self._session)

    @property
    def record(self) -> ProgrammeRecord:
        """The methods that read the ledger, reports and monitored periods."""
        return ProgrammeRecord(self._session)

    @property
    def operations(self) -> Operations:
        """The methods that check, migrate and run the services."""
        return Operations(self._session)

    @property
    def accounts(self) -> Accounts:
        """The methods that manage the review site's accounts."""
        return Accounts(self._session.workspace().database)

    def sign_in(self, name: str, password: str) -> "Programme":
        """Return the same programme, acting under an account.

        Args:
            name: The account's name.
            password: Its password.

        Returns:
            A second `Programme`. This one still acts as the system user.

        Raises:
            UsageError: Either is wrong, or the account is locked.
        """
        signed_in = Programme(self.root)
        signed_in._session = replace_fields(
            self._session, actor=self.accounts.authenticate(name, password).actor
        )
        return signed_in

    def status(self) -> Status:
        """Summarise the models, audits, lists, holds and alerts.

        Returns:
            The state of the workspace.
        """
        return describe_status(self._session.snapshot())

    def service(self) -> Service:
        """Say which version is in service. This works even if the config is wrong.

        Returns:
            The part of `status` that is about models.
        """
        return describe_service(self._session.snapshot())

    def verify(
        self, *, replay: int | None = None, head: str | None = None, repair: bool = False
    ) -> "Verification":
        """Check the ledger, its files and MLflow's alias.

        Args:
            replay: A version whose verdict to recompute.
            head: A ledger head, copied from a report, to check against.
            repair: First rebuild MLflow's entries and the index.

        Returns:
            The problems found. A damaged record raises nothing.

        Raises:
            UsageError: `head` is malformed.
        """
        from fairgate.record.verify import verify

        return verify(self._session.workspace(), replay_version=replay, head=head, repair=repair)

    def backtest(
        self,
        *,
        models: Sequence[str] = (),
        imbalances: Sequence[str] = (),
        years: Sequence[int] = (),
        split: bool = False,
        eliminate: bool = False,
    ) -> "Backtest":
        """Compare models and training windows on past years.

        Args:
            models: The kinds of model.
            imbalances: The treatments of rare classes.
            years: The test years. By default, all.
            split: Also try a random 80/20 split.
            eliminate: Drop unneeded features.

        Returns:
            Each trial's figures, and the report.

        Raises:
            UsageError: A model or a treatment is unknown.
            DataError: A year has no earlier one to train on.
        """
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
        """Describe where the errors are in the stored audits.

        Args:
            by: Categorical features to break rates down by.
            served: Use only the cases that `serves` selects.

        Returns:
            The rates, suggested rules and the report.

        Raises:
            DataError: No audits are stored.
            UsageError: A name in `by` is not a categorical feature.
        """
        from fairgate.analysis.explore import explore

        return explore(self._session.snapshot(), by=by, served=served)
