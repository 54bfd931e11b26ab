"""Queries on the agency's own database, and the ones that the scheduled flows run."""

import re
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import parse_qsl

from pydantic import AfterValidator, Field, StringConstraints

from fairgate.config.base import Section
from fairgate.config.data import Names
from fairgate.core.errors import did_you_mean

SQL = "sql:"
"""The prefix that marks a query or table where a file is expected."""
TABLE = r"sql:(?:([^\W\d]\w*)\.)?([^\W\d]\w{0,62})"
"""`sql:TABLE` or `sql:SCHEMA.TABLE`."""

QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)


def _check_select(text: str) -> str:
    """Catch an obvious mistake early. The real protection is the read-only transaction."""
    text = text.strip().rstrip(";")
    code = QUOTED_OR_COMMENT.sub(" ", text)
    if not re.match(r"(?i)[\s(]*(select|with|values|table)\b", code) or ";" in code.strip().rstrip(";"):
        raise ValueError("a query must be a single SELECT statement.")
    return text


Queries = dict[
    Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")], Annotated[str, AfterValidator(_check_select)]
]


def is_sql(given: object) -> bool:
    return isinstance(given, str) and given.startswith(SQL)


def split_query(given: str) -> tuple[str, dict[str, str]]:
    """Split `sql:cases?month=2024-01` into the query's name and the values to bind."""
    name, _, values = given.removeprefix(SQL).partition("?")
    return name, dict(parse_qsl(values, keep_blank_values=True))


class Inbox(Section):
    """Queries for the scheduled flows. Each replaces the inbox folder of the same name."""

    audits: Annotated[Names, Field(description="Queries for audits, as `sql:NAME`.")] = ()
    caseload: Annotated[str | None, Field(description="Query for retraining's caseload.")] = None
    cases: Annotated[Names, Field(description="Queries for cases to score.")] = ()
    findings: Annotated[Names, Field(description="Queries for findings.")] = ()
    worklists: Annotated[
        str | None, Field(pattern=f"^{TABLE}$", description="Table for worklists, as `sql:TABLE`.")
    ] = None

    def check_against(self, queries: Mapping[str, str]) -> None:
        for given in filter(None, [*self.audits, self.caseload, *self.cases, *self.findings]):
            name, _ = split_query(given)
            if not is_sql(given):
                raise ValueError("`inbox` takes queries, each written as sql:NAME.")
            if name not in queries:
                raise ValueError(f"inbox: '{name}' is not under `queries`.{did_you_mean(name, queries)}")
