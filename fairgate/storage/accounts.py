"""Accounts for the review site, with their sessions and unsent forms."""

import hashlib
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from fairgate.core.errors import UsageError
from fairgate.core.records import Record
from fairgate.storage.database import Database, Documents
from fairgate.storage.events import Actor

AccountRole = Literal["viewer", "reviewer"]

MIN_PASSWORD = 12
MAX_ATTEMPTS = 5
LOCKED_FOR = timedelta(minutes=15)
SESSION_LASTS = timedelta(hours=8)
_DRAFT_LIFETIME = timedelta(hours=1)
_MAX_DRAFTS = 100
"""Drafts can be stored without signing in, so their number is limited."""

_NAME = re.compile(r"\w[\w.@-]{0,99}")


class Account(Record):
    """A person who can sign in to the review site."""

    name: str
    role: AccountRole
    password_hash: str
    attempts: tuple[datetime, ...] = ()
    issuer: str | None = None
    subject: str | None = None
    """With `issuer`, identifies someone who uses single sign-on and has no password here."""

    @property
    def actor(self) -> Actor:
        how: Literal["account", "single sign-on"] = "single sign-on" if self.issuer else "account"
        return Actor(name=self.name, identified_by=how, issuer=self.issuer, subject=self.subject)


class Session(Record):
    token_hash: str
    account: str
    password_hash: str
    """The hash at sign-in. Changing the password therefore ends the session."""
    ends: datetime
    signed_on: bool = False


class Draft(Record):
    """What someone had typed in a form when they left it or their session ended."""

    page: str = ""
    """The path of the page that holds the form."""
    action: str = ""
    reason: str = ""
    ticked: tuple[int, ...] = ()
    owner: str = ""
    """Identifies the account that the form was shown to. No other account can see the draft."""
    interrupted: bool = False
    """Whether the form was submitted, but ignored because the session had ended."""


class _StoredDraft(Record):
    key: str
    draft: Draft
    ends: datetime


class Drafts:
    def __init__(self, database: Database) -> None:
        self._stored = Documents(database, "draft", _StoredDraft)

    def keep(self, draft: Draft, *, replacing: str = "") -> str:
        """Store a draft and return its key. `replacing` is the key of this browser's previous draft."""
        key, now = secrets.token_hex(16), datetime.now(UTC)
        with self._stored.write() as transaction:
            newest_first = sorted(transaction.all(), key=lambda each: each.ends, reverse=True)
            for place, each in enumerate(newest_first, start=1):
                if each.ends < now or place >= _MAX_DRAFTS or each.key == replacing:
                    transaction.remove(each.key)
            transaction.put(key, _StoredDraft(key=key, draft=draft, ends=now + _DRAFT_LIFETIME))
        return key

    def find(self, key: str, owner: str) -> Draft | None:
        kept = self._stored.get(key) if key.isalnum() else None
        return kept.draft if kept and kept.draft.owner == owner and kept.ends > datetime.now(UTC) else None


class Accounts:
    """The accounts of one programme."""

    def __init__(self, database: Database) -> None:
        self._accounts = Documents(database, "account", Account)
        self._signed_on = Documents(database, "sign-on", Account)
        self._sessions = Documents(database, "session", Session)
        self.drafts = Drafts(database)

    def all(self) -> list[Account]:
        """List the local accounts.

        Returns:
            Each account, with its `name` and `role`.
        """
        return self._accounts.all()

    def set(self, name: str, role: AccountRole | None, password: str) -> None:
        """Add an account, or reset its password.

        Args:
            name: The account's name.
            role: `viewer`, `reviewer`, or None to keep it. New accounts default to `viewer`.
            password: Its password.

        Raises:
            UsageError: The name is invalid, or the password is too short.
        """
        if not _NAME.fullmatch(name):
            raise UsageError("An account's name may hold only letters, digits and . _ @ -")
        if len(password) < MIN_PASSWORD:
            raise UsageError(f"The password needs at least {MIN_PASSWORD} characters.")
        hashed = PasswordHasher().hash(password)
        with self._accounts.write() as transaction:
            known = transaction.get(name.casefold())
            role = role or (known.role if known else "viewer")
            transaction.put(name.casefold(), Account(name=name, role=role, password_hash=hashed))

    def change_password(self, name: str, current: str, new: str) -> None:
        """Change a password, and end the account's sessions.

        Args:
            name: The account's name.
            current: The old password.
            new: The new one.

        Raises:
            UsageError: The old one is wrong, or the new one is too short.
        """
        self.set(self.authenticate(name, current).name, None, new)

    def sign_on(self, *, issuer: str, subject: str, name: str, role: AccountRole | None) -> Account | None:
        """Store what a sign-on provider says about a person. Without a role, their sessions end."""
        with self._signed_on.write() as transaction:
            if role is None:
                transaction.remove(_sign_on_key(issuer, subject))
                return None
            account = Account(name=name, role=role, password_hash="", issuer=issuer, subject=subject)
            transaction.put(_sign_on_key(issuer, subject), account)
        return account

    def role_of(self, actor: Actor) -> AccountRole | None:
        account = (self._signed_on if actor.issuer else self._accounts).get(_key(actor))
        return account.role if account else None

    def remove(self, name: str) -> None:
        """Remove an account.

        Args:
            name: The account's name.

        Raises:
            UsageError: There is no such account.
        """
        with self._accounts.write() as transaction:
            if transaction.get(name.casefold()) is None:
                raise UsageError(f"There is no account '{name}'. `fairgate account list` shows them.")
            transaction.remove(name.casefold())

    def authenticate(self, name: str, password: str) -> Account:
        """Return the account with this name and password, or raise `UsageError`.

        Every refusal has the same message and takes the same time, so it does not reveal which accounts
        exist.
        """
        key, now = name.strip().casefold(), datetime.now(UTC)
        # Count the attempt before checking it, so that parallel guesses cannot exceed the limit.
        with self._accounts.write() as transaction:
            account = transaction.get(key) if _NAME.fullmatch(key) else None
            recent = [at for at in account.attempts if now - at < LOCKED_FOR] if account else []
            if account and len(recent) < MAX_ATTEMPTS:
                transaction.put(key, account.model_copy(update={"attempts": (*recent, now)}))
            else:
                account = None
        if account is None:
            PasswordHasher().hash(password)
        else:
            with suppress(VerificationError):
                PasswordHasher().verify(account.password_hash, password)
                with self._accounts.write() as transaction:
                    if current := transaction.get(key):
                        transaction.put(key, current.model_copy(update={"attempts": ()}))
                return account
        raise UsageError(
            f"The name or password is wrong. After {MAX_ATTEMPTS} wrong tries an account is locked "
            f"for {LOCKED_FOR.seconds // 60} minutes."
        )

    def open_session(self, account: Account) -> str:
        """Start a session and return its token."""
        token, now = secrets.token_urlsafe(32), datetime.now(UTC)
        session = Session(
            token_hash=_hash(token),
            account=_key(account.actor),
            signed_on=account.issuer is not None,
            password_hash=account.password_hash,
            ends=now + SESSION_LASTS,
        )
        with self._sessions.write() as transaction:
            for ended in (each for each in transaction.all() if each.ends < now):
                transaction.remove(ended.token_hash)
            transaction.put(session.token_hash, session)
        return token

    def of_session(self, token: str) -> Account | None:
        """Return the account of a session, or None if the session has ended."""
        session = self._sessions.get(_hash(token))
        if session is None or session.ends < datetime.now(UTC):
            return None
        account = (self._signed_on if session.signed_on else self._accounts).get(session.account)
        return account if account and account.password_hash == session.password_hash else None

    def has_new_password(self, token: str) -> bool:
        """Return whether the password has changed since this session began."""
        session = self._sessions.get(_hash(token))
        account = self._accounts.get(session.account) if session else None
        return bool(session and account and account.password_hash != session.password_hash)

    def close_session(self, token: str) -> None:
        with self._sessions.write() as transaction:
            transaction.remove(_hash(token))


def _key(actor: Actor) -> str:
    return _sign_on_key(actor.issuer, actor.subject) if actor.issuer else actor.name.casefold()


def _sign_on_key(issuer: str, subject: str | None) -> str:
    return _hash(f"{issuer} {subject}")


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
