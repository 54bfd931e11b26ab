"""Which encoding text is in, where a setting and the text itself disagree."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fairgate.core.errors import DataError

# Accented text in these is all but never valid UTF-8, so text that is valid UTF-8 is UTF-8.
_WESTERN = ("ascii", "cp1252", "iso8859-1", "iso8859-15")


def is_western(encoding: str) -> bool:
    try:
        return codecs.lookup(encoding).name in _WESTERN
    except LookupError:
        return False


def shows_utf8(path: Path, setting: str) -> bool:
    """Whether a text file is UTF-8, although the setting names another encoding."""
    with path.open("rb") as stream:
        if stream.peek(3).startswith(codecs.BOM_UTF8):
            return True
        if not is_western(setting):
            return False
        try:
            for _ in codecs.iterdecode(iter(lambda: stream.read(2**22), b""), "utf-8"):
                pass
        except UnicodeError:
            return False
    return True


def decoded(texts: Sequence[bytes], encoding: str) -> list[str]:
    """Decode texts that belong together, such as a column's."""
    if is_western(encoding):
        with suppress(UnicodeError):
            return [text.decode() for text in texts]
    try:
        return [text.decode(encoding) for text in texts]
    except UnicodeError:
        raise not_encoded(encoding) from None


def not_encoded(encoding: str) -> DataError:
    """Make the error for a file that is not text in this encoding."""
    return DataError(
        f"It is not {encoding} text. Save it as UTF-8, or name its encoding with the `encoding` setting "
        "(Windows mostly writes cp1252 or utf-16)."
    )
