"""What the ledger records."""

import getpass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from fairgate.config.base import Record
from fairgate.storage.batch_events import BatchStored, BatchWithdrawn
from fairgate.storage.files import StoredFile


class Actor(Record):
    """Who acted, and how that is known."""

    name: str
    identified_by: Literal["system user", "account", "demo", "fairgate"]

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
    config: StoredFile
    policy: StoredFile
    model: StoredFile
    evidence: StoredFile
    facts: StoredFile
    report: StoredFile


class Signed(Record):
    kind: Literal["signature"] = "signature"
    version: int
    approved: bool
    reason: str
    report_hash: str
    model_hash: str
    acknowledged: tuple[str, ...] = ()


class BlockCheckFailed(Record):
    """A model that was promoted has since failed a block check on newer audits."""

    kind: Literal["block_failure"] = "block_failure"
    version: int
    checks: tuple[str, ...]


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


Event = (
    BatchStored
    | BatchWithdrawn
    | PolicyRecorded
    | DecisionMade
    | Signed
    | BlockCheckFailed
    | RolledBack
    | Suspended
    | Resumed
)


class Entry(Record):
    number: int
    previous: str
    """The hash of the entry before."""
    at: datetime
    actor: Actor
    event: Annotated[Event, Field(discriminator="kind")]
