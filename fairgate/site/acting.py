"""Ask before an action, and put it on the record once, however often its form is sent."""

from collections.abc import Callable, Sequence

from fastapi import Response
from fastapi.responses import RedirectResponse

from fairgate.api.values import Draft, Entry, Event
from fairgate.core.errors import UsageError
from fairgate.site.history import describe_entry
from fairgate.site.visit import DRAFT_COOKIE, Visit


def require_reason(typed: Draft) -> None:
    if not typed.reason.strip():
        raise UsageError("The record needs a reason. Say why in a sentence.")


def ask_first(visit: Visit, typed: Draft, act: str, *, path: str, effects: Sequence[str]) -> Response:
    """Show what is about to be done, such as "withdraw list 3", with a button that posts to `path`."""
    require_reason(typed)
    seen = len(visit.programme.record.entries())
    return visit.page("ask.html", typed=typed, act=act, path=path, effects=effects, seen=seen)


def just_recorded(visit: Visit, number: int) -> str | None:
    """Describe the entry to which `act_once` has sent someone."""
    entries = visit.programme.record.entries()
    return f"Entry {number}: {describe_entry(entries[number - 1])}" if 0 < number <= len(entries) else None


def act_once(
    visit: Visit, act: Callable[[], object], *, seen: int, is_it: Callable[[Event], bool], page: str = "/"
) -> Response:
    """Act, unless this person has done so since the ledger had `seen` entries, and show the entry.

    Of two clicks at once the ledger refuses the second, and the browser shows only that one's answer.
    """

    def recorded() -> Entry | None:
        since = visit.programme.record.entries()[seen:]
        return next((each for each in since if each.actor == visit.account.actor and is_it(each.event)), None)

    if not recorded():
        try:
            act()
        except UsageError:
            if not recorded():
                raise
    entry = recorded()
    response = RedirectResponse(f"{page}?recorded={entry.number}" if entry else page, 303)
    response.delete_cookie(DRAFT_COOKIE)
    return response
