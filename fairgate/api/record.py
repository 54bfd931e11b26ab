"""The methods under `programme.record`."""

from typing import Literal

from fairgate.api.session import Session
from fairgate.config import Config
from fairgate.core.errors import ConfigError
from fairgate.promotion.version import ModelVersion
from fairgate.storage.casework_figures import Casework, Caseworks
from fairgate.storage.events import Entry
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Window, Windows

WindowPage = Literal["report", "evidently", "audits_report"]
FindingsPage = Literal["report", "evidently", "investigators", "sample"]


class ProgrammeRecord:
    """Read access to the ledger, the reports and the monitored periods."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def config(self) -> Config:
        """Return today's config or, if that is wrong, the latest decision's.

        Returns:
            The parsed config.

        Raises:
            ConfigError: There is neither.
        """
        return self._session.workspace().last_good_config

    def config_problem(self) -> str | None:
        """Say what is wrong with today's config.

        Returns:
            The message, or None if nothing is.
        """
        try:
            self._session.workspace().config  # noqa: B018 - reading it is the test
        except ConfigError as error:
            return str(error)
        return None

    def entries(self) -> list[Entry]:
        """List the ledger's entries.

        Returns:
            The entries, oldest first.
        """
        return list(self._session.snapshot().state.entries)

    def head(self) -> str:
        """Return the last entry's number and hash.

        Returns:
            A string to give to `verify(head=...)` later.
        """
        return self._session.snapshot().state.numbered_head

    def report(self, version: int, *, public: bool = False) -> bytes:
        """Return a version's report as HTML.

        Args:
            version: A model's version number.
            public: Hide small counts, for publication.

        Returns:
            The page.

        Raises:
            UsageError: There is no such version.
        """
        from fairgate.record.export import report_copy

        return report_copy(ModelVersion(self._session.snapshot(), version), public=public)

    def workbook(self, version: int, *, public: bool = False) -> bytes:
        """Return a version's checks as an .xlsx file.

        Args:
            version: A model's version number.
            public: Hide small counts, for publication.

        Returns:
            The file's content.

        Raises:
            UsageError: There is no such version.
        """
        from fairgate.record.export import workbook_copy

        return workbook_copy(ModelVersion(self._session.snapshot(), version), public=public)

    def evidence_pack(self, version: int) -> bytes:
        """Return a zip file for an outside auditor, without claimants' rows.

        Args:
            version: A model's version number.

        Returns:
            The file's content.

        Raises:
            UsageError: There is no such version.
        """
        from fairgate.record.export import evidence_pack

        return evidence_pack(ModelVersion(self._session.snapshot(), version))

    def assessment(self, version: int, *, framework: Literal["eu", "us"] = "eu") -> bytes:
        """Return a draft for a regulator as a .docx file.

        Args:
            version: A model's version number.
            framework: `eu` or `us`.

        Returns:
            The file's content. Small counts are hidden.

        Raises:
            UsageError: There is no such version.
        """
        from fairgate.record.assessment.document import draft_assessment
        from fairgate.record.assessment.topics import Topics

        return draft_assessment(Topics(ModelVersion(self._session.snapshot(), version)), framework)

    def windows(self) -> list[Window]:
        """List each monitored period's figures.

        Returns:
            The periods, oldest first.
        """
        return Windows(self._session.workspace().database).in_order()

    def latest_window(self, version: int | None) -> Window | None:
        """Return a version's latest monitored period.

        Args:
            version: A model's version number.

        Returns:
            Its figures, or None. A `version` of None means monitoring without a model.
        """
        return Windows(self._session.workspace().database).latest(version)

    def window_page(self, key: str, page: WindowPage) -> bytes | None:
        """Return a monitored period's page.

        Args:
            key: The period's `key`.
            page: `report`, `evidently` or `audits_report`.

        Returns:
            The HTML, or None if there is no such page.
        """
        workspace = self._session.workspace()
        stored: StoredFile | None = getattr(Windows(workspace.database).get(key), page, None)
        return workspace.files.get(stored) if stored else None

    def casework(self) -> list[Casework]:
        """List each version's figures on investigators' findings.

        Returns:
            The figures, oldest version first.
        """
        return Caseworks(self._session.workspace().database).in_order()

    def findings_page(self, version: int, page: FindingsPage) -> bytes | None:
        """Return a page on a version's findings.

        Args:
            version: A model's version number.
            page: `report`, `evidently`, or the latest test on `investigators` or `sample` results.

        Returns:
            The HTML, or None if there is no such page.
        """
        snapshot = self._session.snapshot()
        if page == "investigators" or page == "sample":
            latest = snapshot.state.latest.get((version, page))
            stored = latest.judgements[0].report if latest else None
        else:
            stored = getattr(Caseworks(snapshot.workspace.database).get(str(version)), page, None)
        return snapshot.files.get(stored) if stored else None
