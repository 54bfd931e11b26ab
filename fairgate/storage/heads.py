"""A chain cannot show that its own tail is gone, so each head also leaves a mark outside the database."""

import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from fairgate.storage.files import FileStore
from fairgate.storage.state import State

_FOLDER = "heads"
_MARK = re.compile(r"(\d+)-(\w+)")
_SPAN = 100
_MOST_AT_ONCE = 500


class Head(NamedTuple):
    number: int
    hash: str

    @property
    def name(self) -> str:
        return f"{self.number:08d}-{self.hash}"


def list_heads(files: FileStore) -> list[Head]:
    """The marks in the store, oldest first. Other files, such as a folder marker, are ignored."""
    marks = filter(None, map(_MARK.fullmatch, files.names(_FOLDER)))
    return [Head(int(mark[1]), mark[2]) for mark in marks]


def mark_head(files: FileStore, state: State, marks: int) -> int:
    """Mark the head of entries that have been committed, and now and then thin out the old marks.

    `marks` is how many there were when they were last counted. Returns how many there are now.
    """
    files.put(_FOLDER, b"", "", stem=Head(len(state.entries), state.head).name)
    marks += 1
    if marks < 2 * _SPAN + len(state.entries) // _SPAN:
        return marks
    # Another process may be at it too, or the bucket may forbid deleting. Spare marks only cost time.
    with suppress(OSError):
        heads = list_heads(files)
        marks = len(heads)
        for head in _spare(heads, state)[:_MOST_AT_ONCE]:
            files.remove(f"{_FOLDER}/{head.name}")
            marks -= 1
    return marks


def _spare(heads: list[Head], state: State) -> list[Head]:
    """Old marks that say nothing new: a chain that passes through a later head passes through theirs too.

    The newest hundred stay, and one for each hundred entries. So does any that is not on this chain.
    """
    on_chain = [head for head in heads if state.hash_at(head.number) == head.hash]
    return [
        head for head, later in pairwise(on_chain[:-_SPAN]) if head.number // _SPAN == later.number // _SPAN
    ]
