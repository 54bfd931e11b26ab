"""What the ledger records."""

import getpass
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from fairgate.core.records import Record
from fairgate.storage.data_events import (
    BatchStored,
    BatchWithdrawn,
    FileReleased,
    Held,
    ListWithdrawn,
    LookedUp,
    Purged,
    Readmitted,
    Released,
    Scored,
    YearClosed,
)
from fairgate.storage.files import StoredFile
from fairgate.storage.follow_up_events import FindingsStored, SampleDrawn
from fairgate.storage.reassessments import OlderEvent, Reassessed

FORMAT = 3
"""Of the entries that are written now."""


class Actor(Record):
    """Who acted, and how that is known."""

    name: str
    identified_by: Literal["system user", "account", "single sign-on", "demo", "fairgate"]
    issuer: str | None = Field(default=None, exclude_if=lambda value: value is None)
    subject: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """With single sign-on: the provider, and its lasting id for the person. A name can change hands."""

    @property
    def has_account(self) -> bool:
        return self.identified_by in ("account", "single sign-on")

    @property
    def how_known(self) -> str:
        if self.issuer:
            return f"{self.identified_by} at {self.issuer}, subject {self.subject}"
        return self.identified_by

    @classmethod
    def system_user(cls) -> "Actor":
        return cls(name=getpass.getuser(), identified_by="system user")


FAIRGATE = Actor(name="Fairgate", identified_by="fairgate")


class PolicyRecorded(Record):
    kind: Literal["policy"] = "policy"
    policy: StoredFile


class DecisionMade(Record):
    kind: Literal["decision"] = "decision"
    version: int
    name: str
    verdict: Literal["pass", "review", "fail"]
    promoted: bool
    test_year: int
    train_years: tuple[int, ...]
    champion: int | None
    """The version that served when this one was gated."""
    references: dict[str, str]
    batches: tuple[int, ...]
    inputs_hash: str
    """Equal for two runs that must give the same decision."""
    data_hash: str
    """Of the audits in its training and test years."""
    months: int
    waiver_ends: date | None
    caseload: StoredFile | None
    config: StoredFile
    policy: StoredFile
    model: StoredFile
    evidence: StoredFile
    facts: StoredFile
    report: StoredFile
    same_trees: tuple[int, ...] | None = None
    """Earlier versions with the same trees. Format 2 listed those of its test year, and format 1 none."""
    caseload_cases: int | None = None
    """How many cases its caseload counts for as evidence."""
    flow_run: str | None = None
    flow_run_url: str | None = None
    follows: int | None = None
    """The version that this one repeats, with the results of follow-up samples added."""
    samples: tuple[int, ...] = ()
    findings: tuple[int, ...] = ()
    """The files of results that it has seen."""
    outcome_terms: StoredFile | None = None
    """The config that put each of those results in its class."""
    submitted: Literal["score", "rules", "estimator"] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    programme_policy: StoredFile | None = Field(default=None, exclude_if=lambda value: value is None)
    """Set if the model looks for only some of the error classes, to which its own `policy` is narrowed."""

    @property
    def decided_under(self) -> StoredFile:
        """The programme's policy at the time."""
        return self.programme_policy or self.policy

    @property
    def command(self) -> str:
        """The command that makes a new decision on this model."""
        return "`fairgate submit`" if self.submitted else "`fairgate retrain`"


class Signed(Record):
    kind: Literal["signature"] = "signature"
    version: int
    approved: bool
    reason: str
    report_hash: str
    model_hash: str
    acknowledged: tuple[str, ...] = ()


class RolledBack(Record):
    kind: Literal["rollback"] = "rollback"
    version: int
    restored: int
    reason: str


class Suspended(Record):
    kind: Literal["suspension"] = "suspension"
    version: int
    reason: str


class Resumed(Record):
    kind: Literal["resumption"] = "resumption"
    version: int
    reason: str
    lifts: tuple[int, ...] = ()
    """The numbers of the suspensions. Format 1 named none, and lifted all of the version's."""


Event = (
    BatchStored
    | BatchWithdrawn
    | YearClosed
    | Scored
    | ListWithdrawn
    | FileReleased
    | LookedUp
    | Held
    | Released
    | Purged
    | Readmitted
    | Reassessed
    | PolicyRecorded
    | DecisionMade
    | Signed
    | RolledBack
    | Suspended
    | Resumed
    | SampleDrawn
    | FindingsStored
)


class _Header(Record):
    format: int = 1
    number: int
    previous: str
    """The hash of the entry before."""
    at: datetime
    actor: Actor


class Entry(_Header):
    event: Annotated[Event, Field(discriminator="kind")]


class _OlderEntry(_Header):
    event: OlderEvent


def read_entry(body: str) -> Entry:
    """Parse a stored entry, and convert an event of a kind that is no longer written."""
    try:
        return Entry.model_validate_json(body)
    except ValidationError:
        older = _OlderEntry.model_validate_json(body)
        return Entry(**dict(older) | {"event": older.event.converted(older.number)})
