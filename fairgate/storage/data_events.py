"""Ledger events about claimants' rows. They hold counts and hashes, never a value."""

from datetime import date
from typing import Literal

from fairgate.core.errors import Cause
from fairgate.core.records import Record
from fairgate.storage.files import StoredFile


class BatchStored(Record):
    kind: Literal["batch"] = "batch"
    batch: int
    file: str
    """The file's name, without its folder."""
    file_hash: str
    source: str | None
    settings_hash: str
    """Equal when reading the file again could give nothing new."""
    keys_hash: str
    """Of the settings that give each row its id and year."""
    content_hash: str
    rows: int
    quarantined: int
    years: dict[int, int]
    replace: bool
    stored: StoredFile
    quarantine: StoredFile | None
    suite: StoredFile
    report: StoredFile
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    """As the file showed them. The few rows in its quarantine may not."""
    rereads: int | None = None
    """An earlier batch of the same file, whose place this one takes."""
    checked_for_picks: bool = False
    """Whether its random audits were compared with models' flags. Format 1 did not, nor record the next."""
    selection_column: str | None = None
    """That of `data.selection` when it was stored."""


class BatchWithdrawn(Record):
    kind: Literal["withdrawal"] = "withdrawal"
    batch: int
    reason: str


class YearClosed(Record):
    kind: Literal["closure"] = "closure"
    year: int
    reason: str


class Scored(Record):
    kind: Literal["scores"] = "scores"
    version: int
    file: str
    run_hash: str
    """Equal when scoring again could give nothing new."""
    rows: int
    flagged: int
    parts: tuple[StoredFile, ...]
    flag_values: tuple[StoredFile, ...] = ()
    """The features of the flagged cases. Format 1 kept none of these, nor any field below."""
    referrals: StoredFile | None = None
    """Each flag with its person and groups, and what the run did with it."""
    wording: StoredFile | None = None
    """The labels and usual values that its notices use."""
    held_back: int = 0
    release: int | None = None
    """The entry that let the file through, if it was held."""
    unchecked: tuple[str, ...] = ()
    """What the check before release could not do."""
    counts: StoredFile | None = None
    """Its cases by group and flag."""
    rescored: StoredFile | None = None
    """The cases that it scored again, among those that earlier lists had flagged."""
    listed: bool = True
    """Whether it wrote a worklist. Before format 3 that was not recorded, and every run counted as a list."""
    closed: int = 0
    """Flags that its list left off, as their case had a result."""
    withdrawn: int = 0
    """Open flags of earlier lists that it took back."""
    over_limit: int = 0
    """Flags that its list left off, as `worklist.limit` had no room for them."""
    period: str | None = None
    """Of its cases, such as "2024-03"."""
    replaces: tuple[int, ...] = ()
    """The entries of earlier lists, most of whose cases it scored again."""
    twins: StoredFile | None = None
    """The cases whose id or person the file also spelt with other leading zeros."""


class ListWithdrawn(Record):
    """A worklist was taken back, and with it the flags that had not been worked."""

    kind: Literal["list_withdrawal"] = "list_withdrawal"
    list: int
    reason: str


class FileReleased(Record):
    """A reviewer has let a held file of cases through: these bytes, for this version and these causes."""

    kind: Literal["file_release"] = "file_release"
    version: int
    file: str
    file_hash: str
    causes: tuple[Cause, ...]
    reason: str


class LookedUp(Record):
    """A reviewer asked to see one claimant's scores or notice. Whose they were is not recorded."""

    kind: Literal["lookup"] = "lookup"
    by: Literal["case", "person", "sample"]
    shown: Literal["scores", "notice", "sheet"]
    reason: str
    sample: int | None = None
    """Set where the sheet of a follow-up sample was downloaded. That takes no reason."""


class Held(Record):
    kind: Literal["hold"] = "hold"
    hold: int
    reason: str
    years: tuple[int, ...]
    cases: int
    ids: StoredFile | None
    people: int = 0
    people_ids: StoredFile | None = None


class Released(Record):
    kind: Literal["release"] = "release"
    hold: int
    reason: str


class Purged(Record):
    kind: Literal["purge"] = "purge"
    reason: str
    before: date | None
    ids_asked: int
    erased: int
    erased_from: dict[str, int] = {}
    """By folder of the store."""
    kept_under_hold: int
    replaced: dict[str, StoredFile | None]
    """By the key under which a file was first stored: what is left of it."""
    ids_as_spelt: int = 0
    """Those matched in one spelling only, as the same number with other leading zeros is another case."""
    remembered: StoredFile | None = None
    """Keyed hashes of every id erased so far. Format 1 kept none."""
    people_asked: int = 0
    remembered_people: StoredFile | None = None
    """The same for every person erased so far."""


class Readmitted(Record):
    """Later files may again bring in some erased ids, or cases from a day on."""

    kind: Literal["readmission"] = "readmission"
    reason: str
    since: date | None
    ids_asked: int
    remembered: StoredFile | None
    """Keyed hashes of the ids that stay erased."""
    people_asked: int = 0
    remembered_people: StoredFile | None = None
