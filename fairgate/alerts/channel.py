"""One Apprise URL: how much it takes in a message, and sending to it."""

import logging
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal
from urllib.parse import parse_qs

if TYPE_CHECKING:
    from apprise import Apprise

Level = Literal["failure", "warning", "success", "info"]
"""Apprise's types, by which receivers colour or route a message."""

_PAUSES = (0, 0.5, 2)
_JOINING = 30
"""Room for what Apprise adds where a service takes the title and the body as one text."""
_PAGERS = ("pagerduty", "opsgenie", "jira", "pagertree", "signl4", "spike")
_MAIL = ("mailto", "mailtos")
_MENTION = re.compile(r"@(?=[\w&])|<(?=!)")
"""The start of @everyone, <@&123> or Slack's <!channel>."""


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    level: Level = "info"


def new_channel() -> "Apprise":
    import apprise

    # Apprise's log quotes the address, which holds the secret.
    logging.getLogger("apprise").disabled = True
    return apprise.Apprise(
        asset=apprise.AppriseAsset(app_id="Fairgate", image_url_mask="", image_url_logo="")
    )


class Channel:
    def __init__(self, url: str) -> None:
        self._url = url
        self.sets_overflow = "overflow" in parse_qs(url.partition("?")[2].lower())
        """Whether the address itself says what to do with a message that is too long."""
        scheme = url.partition(":")[0].lower()
        self.always_pages = scheme in _PAGERS
        """Whether the service cannot take news that an alert has cleared, and may open an incident for it."""
        self._is_mail = scheme in _MAIL
        self._services = list(self._open())

    def fits(self, message: Message) -> bool:
        """Whether the service takes this whole, by the limits that Apprise knows for it."""
        characters = len(self._inert(message.title + message.body)) + _JOINING
        lines = message.body.count("\n") + 2
        return all(
            characters <= service.body_maxlen and not 0 < service.body_max_line_count < lines
            for service in self._services
        )

    def send(self, message: Message) -> bool:
        """Send a message, with a few tries. Returns whether it was taken."""
        return self._try(message, _PAUSES)

    def send_once(self, message: Message) -> bool:
        return self._try(message, [0])

    def _try(self, message: Message, pauses: Sequence[float]) -> bool:
        import apprise

        if not self._services:
            return False
        channel = self._open()
        title, body = self._inert(" ".join(message.title.split())), self._inert(message.body)
        level = apprise.NotifyType(message.level)
        for pause in pauses:
            time.sleep(pause)
            if channel.notify(body, title, level, body_format=apprise.NotifyFormat.TEXT):
                return True
        return False

    def _inert(self, text: str) -> str:
        """Break each mention with a zero-width space, so that a file's name cannot notify a whole chat."""
        return text if self._is_mail else _MENTION.sub("\\g<0>\u200b", text)

    def _open(self) -> "Apprise":
        import apprise

        channel = new_channel()
        channel.add(self._url)
        if not self.sets_overflow:
            for service in channel:
                service.overflow_mode = apprise.OverflowMode.SPLIT
        return channel
