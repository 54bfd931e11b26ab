"""The methods under `programme.operations`."""

from datetime import UTC, datetime, time
from typing import TYPE_CHECKING

from fairgate.api.session import Session, log
from fairgate.ops.schedule import DeployedFlow, Runs
from fairgate.storage.settings import Settings
from fairgate.storage.windows import Windows

if TYPE_CHECKING:
    from fairgate.ops.doctor import Diagnosis
    from fairgate.record.move import Copied


class Operations:
    """The platform team's tasks: check, migrate, deploy and run the services."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def settings(self) -> Settings:
        """Return the `FAIRGATE_*` settings.

        Returns:
            The parsed environment variables.
        """
        return self._session.workspace().settings

    def doctor(self, *, repair: bool = False) -> "Diagnosis":
        """Check each connection, and the champion.

        The champion must have been tested on all stored audits, and must still give its recorded scores.

        Args:
            repair: First end scheduled runs that have died.

        Returns:
            The result of each check. A failed check raises nothing.
        """
        from fairgate.ops.doctor import diagnose

        return diagnose(self._session.workspace(), repair=repair)

    def migrate(self) -> str:
        """Create or upgrade the database's tables, and the bucket.

        Returns:
            The format of the tables.
        """
        workspace = self._session.workspace()
        current = workspace.unchecked_database().check(upgrade=True)
        workspace.files.create()
        if workspace.has_record_to_copy():
            log.warning("The record in `store` is not there yet. Run `fairgate migrate --copy` to move it.")
        elif workspace.state().decisions:
            self._session.publish(workspace)  # This rewrites MLflow's models of an earlier format.
        return current

    def copy_to_services(self) -> "Copied":
        """Move the local record to the services that `FAIRGATE_*` variables name.

        Files, accounts and models move too, and the local record is closed. It is safe to call this again, as
        after a crash.

        Returns:
            How much was copied, and the ledger's head.

        Raises:
            UsageError: A service is not named, or holds another record.
            RecordError: The record does not verify.
        """
        from fairgate.record.move import copy_to_services

        return copy_to_services(self._session.workspace())

    def deploy(self) -> None:
        """Register the scheduled flows with Prefect.

        Raises:
            UsageError: `PREFECT_API_URL` is not set.
        """
        from fairgate.ops.deploy import register_deployments

        register_deployments(self._session.workspace())

    def up(self) -> None:
        """Run every service until interrupted.

        Raises:
            UsageError: They are running already.
        """
        from fairgate.ops.stack import run_stack

        run_stack(self._session.workspace())

    def last_scheduled_run(self) -> datetime | None:
        """Say when any scheduled flow last completed.

        Returns:
            The time, or None if none has.
        """
        return max((run.at for run in Runs(self._session.workspace().database).all()), default=None)

    def last_scheduled_runs(self) -> dict[str, datetime | None]:
        """Say when each scheduled flow last completed.

        Returns:
            The time or None, by the flow's name.
        """
        runs = Runs(self._session.workspace().database)
        return {flow.value: run.at if (run := runs.get(flow.value)) else None for flow in DeployedFlow}

    def unmonitored_since(self) -> datetime | None:
        """Say when a champion was last monitored, or else first promoted.

        Returns:
            The time, or None if there has never been a champion.
        """
        workspace = self._session.workspace()
        promotions = workspace.state().promotions.values()
        if not promotions:
            return None
        monitored = Windows(workspace.database).summary().last_run_with_model
        return monitored or datetime.combine(min(promotions), time(), UTC)

    def suite(self) -> str:
        """Return the Great Expectations suite for audits, as JSON.

        Returns:
            The suite.
        """
        from fairgate.expectations.suite import build_suite, own_expectations, suite_json
        from fairgate.intake.columns import audit_request

        workspace = self._session.workspace()
        built = build_suite(workspace.config, audit_request(workspace.config))
        return suite_json(workspace.config.name, built + own_expectations(workspace.root))
