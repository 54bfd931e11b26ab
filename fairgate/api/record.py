"""What a programme has on record: the ledger, reports, and monitored periods."""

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
    def __init__(self, session: Session) -> None:
        self._session = session

    def config(self) -> Config:
        """Today's config or, while that cannot be read, the latest decision's."""
        return self._session.workspace().last_good_config

    def config_problem(self) -> str | None:
        """Why today's config cannot be read, if it cannot."""
        try:
            self._session.workspace().config  # noqa: B018 - reading it is the test
        except ConfigError as error:
            return str(error)
        return None

    def entries(self) -> list[Entry]:
        """The ledger, oldest entry first."""
        return list(self._session.snapshot().state.entries)

    def head(self) -> str:
        """The last entry's number and hash."""
        return self._session.snapshot().state.numbered_head

    def report(self, version: int, *, public: bool = False) -> bytes:
        """A version's report as a page. A public copy hides small counts."""
        from fairgate.record.export import report_copy

        return report_copy(ModelVersion(self._session.snapshot(), version), public=public)

    def workbook(self, version: int, *, public: bool = False) -> bytes:
        """A version's checks as a spreadsheet."""
        from fairgate.record.export import workbook_copy

        return workbook_copy(ModelVersion(self._session.snapshot(), version), public=public)

    def evidence_pack(self, version: int) -> bytes:
        """A zip file for an outside auditor, without claimants' rows."""
        from fairgate.record.export import evidence_pack

        return evidence_pack(ModelVersion(self._session.snapshot(), version))

    def assessment(self, version: int, *, framework: Literal["eu", "us"] = "eu") -> bytes:
        """A draft assessment for a regulator, as a Word document. It hides small counts."""
        from fairgate.record.assessment.document import draft_assessment
        from fairgate.record.assessment.topics import Topics

        return draft_assessment(Topics(ModelVersion(self._session.snapshot(), version)), framework)

    def windows(self) -> list[Window]:
        """The figures of each monitored period, oldest first."""
        return Windows(self._session.workspace().database).in_order()

    def latest_window(self, version: int | None) -> Window | None:
        """The figures of the latest period in which this version was monitored, or with None no model."""
        return Windows(self._session.workspace().database).latest(version)

    def window_page(self, key: str, page: WindowPage) -> bytes | None:
        """One of a monitored period's pages, if it has that one."""
        workspace = self._session.workspace()
        stored: StoredFile | None = getattr(Windows(workspace.database).get(key), page, None)
        return workspace.files.get(stored) if stored else None

    def casework(self) -> list[Casework]:
        """What investigators have found, for each version that has findings. Oldest first."""
        return Caseworks(self._session.workspace().database).in_order()

    def findings_page(self, version: int, page: FindingsPage) -> bytes | None:
        """A page on a version's findings, or on its latest look at one source of results, if any."""
        snapshot = self._session.snapshot()
        if page == "investigators" or page == "sample":
            latest = snapshot.state.latest.get((version, page))
            stored = latest.judgements[0].report if latest else None
        else:
            stored = getattr(Caseworks(snapshot.workspace.database).get(str(version)), page, None)
        return snapshot.files.get(stored) if stored else None
