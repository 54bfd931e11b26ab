"""How a result shows itself in a terminal and in a notebook."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class Shown:
    """A result that reads as a few lines of text, with a table below them in a notebook."""

    def lines(self) -> Iterable[str]:
        raise NotImplementedError

    def _table(self) -> "pd.DataFrame | None":
        return None

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        text = f'<pre style="white-space: pre-wrap">{escape(str(self))}</pre>'
        table = self._table()
        if table is None or table.empty:
            return text
        return text + table.to_html(index=False, na_rep="", float_format="{:.3f}".format)
