"""What a person had typed in a form when they left it or their session ended, kept until they return."""

import secrets
from datetime import UTC, datetime, timedelta

from fairgate.core.records import Record
from fairgate.storage.database import Database
from fairgate.storage.documents import Documents

KEPT_FOR = timedelta(hours=1)
_MOST = 100
"""Nobody is signed in when one is stored, so their number has a limit."""


class Draft(Record):
    page: str = ""
    """The path of the page that holds the form."""
    action: str = ""
    reason: str = ""
    ticked: tuple[int, ...] = ()
    owner: str = ""
    """Stands for the account that the form was shown to. No other account gets the draft."""
    interrupted: bool = False
    """Whether they had sent the form, and it was not acted on because their session had ended."""


class _Kept(Record):
    key: str
    draft: Draft
    ends: datetime


class Drafts:
    def __init__(self, database: Database) -> None:
        self._kept = Documents(database, "draft", _Kept)

    def keep(self, draft: Draft, *, replacing: str = "") -> str:
        """Return the key that finds it again. `replacing` is the key of this browser's last draft."""
        key, now = secrets.token_hex(16), datetime.now(UTC)
        with self._kept.write() as transaction:
            newest_first = sorted(transaction.all(), key=lambda each: each.ends, reverse=True)
            for place, each in enumerate(newest_first, start=1):
                if each.ends < now or place >= _MOST or each.key == replacing:
                    transaction.remove(each.key)
            transaction.put(key, _Kept(key=key, draft=draft, ends=now + KEPT_FOR))
        return key

    def find(self, key: str, owner: str) -> Draft | None:
        kept = self._kept.get(key) if key.isalnum() else None
        return kept.draft if kept and kept.draft.owner == owner and kept.ends > datetime.now(UTC) else None
