"""What a platform team does with a programme: check, migrate, deploy and run its services."""

from datetime import UTC, datetime, time
from typing import TYPE_CHECKING

from fairgate.api.session import Session, log
from fairgate.storage.runs import DeployedFlow, Runs
from fairgate.storage.settings import Settings
from fairgate.storage.windows import Windows

if TYPE_CHECKING:
    from fairgate.ops.doctor import Diagnosis
    from fairgate.record.move import Copied


class Operations:
    def __init__(self, session: Session) -> None:
        self._session = session

    def settings(self) -> Settings:
        """What the FAIRGATE_* variables say."""
        return self._session.workspace().settings

    def doctor(self, *, repair: bool = False) -> "Diagnosis":
        """Check each connection, and that the champion is tested and gives its recorded scores.

        With `repair`, first end scheduled runs that have died, free their slots, and alert on them.
        """
        from fairgate.ops.doctor import diagnose

        return diagnose(self._session.workspace(), repair=repair)

    def migrate(self) -> str:
        """Create or upgrade the records' tables, and the bucket if it is missing. Returns their format."""
        workspace = self._session.workspace()
        current = workspace.unchecked_database().check(upgrade=True)
        workspace.files.create()
        if workspace.has_record_to_copy():
            log.warning("The record in `store` is not there yet. Run `fairgate migrate --copy` to move it.")
        elif workspace.state().decisions:
            self._session.publish(workspace)  # This rewrites MLflow's models of an earlier format.
        return current

    def copy_to_services(self) -> "Copied":
        """Move the local record, files, accounts and models to the services that FAIRGATE_* variables name.

        The local record is closed. It is safe to call this again, as after a crash.

        Returns:
            How much was copied, and the ledger's head.

        Raises:
            UsageError: A service is not named, or it holds another record under this programme's name.
            RecordError: The record does not verify, before the copy or after it.
        """
        from fairgate.record.move import copy_to_services

        return copy_to_services(self._session.workspace())

    def deploy(self) -> None:
        """Register the scheduled flows with the Prefect server at PREFECT_API_URL."""
        from fairgate.ops.deploy import register_deployments

        register_deployments(self._session.workspace())

    def up(self) -> None:
        """Run every service on this machine until the process is interrupted."""
        from fairgate.ops.stack import run_stack

        run_stack(self._session.workspace())

    def last_scheduled_run(self) -> datetime | None:
        """When any scheduled flow last completed."""
        return max((run.at for run in Runs(self._session.workspace().database).all()), default=None)

    def last_scheduled_runs(self) -> dict[str, datetime | None]:
        """When each deployed flow last completed, by its name."""
        runs = Runs(self._session.workspace().database)
        return {flow.value: run.at if (run := runs.get(flow.value)) else None for flow in DeployedFlow}

    def unmonitored_since(self) -> datetime | None:
        """When a champion was last monitored or, if none has been, the day of the first promotion."""
        workspace = self._session.workspace()
        promotions = workspace.state().promotions.values()
        if not promotions:
            return None
        monitored = Windows(workspace.database).summary().last_run_with_model
        return monitored or datetime.combine(min(promotions), time(), UTC)

    def suite(self) -> str:
        """The Great Expectations suite that a batch must meet, as JSON."""
        from fairgate.expectations.suite import build_suite, own_expectations, suite_json
        from fairgate.intake.columns import audit_request

        workspace = self._session.workspace()
        built = build_suite(workspace.config, audit_request(workspace.config))
        return suite_json(workspace.config.name, built + own_expectations(workspace.root))
