"""What a person had typed when their session ended, kept until they have signed in again."""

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


class _Kept(Record):
    key: str
    draft: Draft
    ends: datetime


class Drafts:
    def __init__(self, database: Database) -> None:
        self._kept = Documents(database, "draft", _Kept)

    def keep(self, draft: Draft) -> str:
        """Returns the key that finds it again."""
        key, now = secrets.token_hex(16), datetime.now(UTC)
        with self._kept.write() as transaction:
            newest_first = sorted(transaction.all(), key=lambda each: each.ends, reverse=True)
            for place, each in enumerate(newest_first, start=1):
                if each.ends < now or place >= _MOST:
                    transaction.remove(each.key)
            transaction.put(key, _Kept(key=key, draft=draft, ends=now + KEPT_FOR))
        return key

    def find(self, key: str) -> Draft | None:
        kept = self._kept.get(key) if key.isalnum() else None
        return kept.draft if kept and kept.ends > datetime.now(UTC) else None
