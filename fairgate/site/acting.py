"""Put an action on the record once, however often its form is sent."""

from collections.abc import Callable

from fastapi import Response
from fastapi.responses import RedirectResponse

from fairgate.api.values import Entry, Event
from fairgate.core.errors import UsageError
from fairgate.site.visit import DRAFT_COOKIE, Visit


def act_once(
    visit: Visit, act: Callable[[], object], *, seen: int, is_it: Callable[[Event], bool]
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
    response = RedirectResponse(f"/?recorded={entry.number}" if entry else "/", 303)
    response.delete_cookie(DRAFT_COOKIE)
    return response
