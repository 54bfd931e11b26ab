"""Find out how an expectation, or its row condition, uses each column that it names."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import great_expectations.expectations as gxe
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.row_conditions import PassThroughCondition

_ISO_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ][\d:.]+Z?)?")
_QUERY_TOKEN = re.compile(r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`(?P<name>(?:``|[^`])+)`|[&|]""")
_ORDERING = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.BinOp)
_ORDERING_METHODS = {"between", "gt", "ge", "lt", "le", "abs"}


@dataclass(frozen=True)
class Usage:
    """One use of a column."""

    column: str
    values: tuple[Any, ...] = ()
    """The values that the column is compared with."""
    ordered: bool = False
    """Whether it is compared by order, and not only for equality."""
    date_parts: bool = False
    """Whether a condition reads a part of a date, as in `claimed.dt.year`."""

    @property
    def of_dates(self) -> bool:
        return self.date_parts or (bool(self.values) and all(map(iso_day, self.values)))

    @property
    def of_numbers(self) -> bool:
        return self.ordered and not self.of_dates and not any(isinstance(each, str) for each in self.values)


def iso_day(value: object) -> str | None:
    """Return a date, or an ISO date string, as YYYY-MM-DD. Return None for any other value."""
    found = _ISO_DATE.fullmatch(value.isoformat()[:10] if isinstance(value, date) else str(value))
    return found[1] if found else None


def columns_of(expectation: gxe.Expectation) -> list[str]:
    """Return the columns that an expectation tests."""
    named = [getattr(expectation, key, None) for key in ("column", "column_A", "column_B")]
    return [name for name in [*named, *(getattr(expectation, "column_list", None) or ())] if name]


def tested_usages(expectation: gxe.Expectation) -> list[Usage]:
    """Return how an expectation uses each column that it tests."""
    name, columns = expectation.expectation_type, columns_of(expectation)
    if pairs := getattr(expectation, "value_pairs_set", None):
        return [Usage(*each) for each in zip(columns, zip(*pairs, strict=True), strict=True)]
    ordered = any(word in name for word in ("between", "greater", "sum", "creasing", "z_scores"))
    ordered &= not any(word in name for word in ("length", "proportion", "count"))
    if ordered:
        values = [getattr(expectation, key, None) for key in ("min_value", "max_value")]
    else:
        values = getattr(expectation, "value_set", None) or []
    return [Usage(column, tuple(each for each in values if each is not None), ordered) for column in columns]


def query_of(expectation: gxe.Expectation) -> str | None:
    """Return an expectation's row condition as a pandas query, whichever form it was given in."""
    condition = getattr(expectation, "row_condition", None)
    if condition is None or isinstance(condition, str):
        return condition
    if isinstance(condition, PassThroughCondition):
        return condition.pass_through_filter
    return str(PandasExecutionEngine().condition_to_filter_clause(condition))


def condition_usages(expectation: gxe.Expectation) -> list[Usage]:
    """Return how an expectation's row condition uses each column. Raises SyntaxError if it is invalid."""
    query = query_of(expectation)
    if not query:
        return []
    quoted: dict[str, str] = {}

    def as_python(token: re.Match[str]) -> str:
        if token["name"]:
            stand_in = f"_column_{len(quoted)}_"
            quoted[stand_in] = token["name"].replace("``", "`")
            return stand_in
        return token["text"] or (" and " if token[0] == "&" else " or ")

    tree = ast.parse(_QUERY_TOKEN.sub(as_python, query).strip(), mode="eval")
    usages = []
    for test in _tests(tree.body):
        nodes = list(ast.walk(test))
        methods = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        functions = [node.func for node in nodes if isinstance(node, ast.Call)]
        names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]
        ordered = any(isinstance(node, _ORDERING) for node in nodes) or bool(methods & _ORDERING_METHODS)
        for name in names:
            column = quoted.get(name, name)
            if methods & {"str", "dt"}:
                usages.append(Usage(column, date_parts="dt" in methods))
            else:
                usages.append(Usage(column, tuple(_constants(test)), ordered))
    return usages


def _tests(node: ast.expr) -> Iterator[ast.expr]:
    """Split a condition into the comparisons that `and`, `or` and `not` combine."""
    if isinstance(node, ast.BoolOp):
        for part in node.values:
            yield from _tests(part)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert):
        yield from _tests(node.operand)
    else:
        yield node


def _constants(node: ast.AST) -> Iterator[Any]:
    is_signed = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
    if is_signed or isinstance(node, ast.Constant):
        yield ast.literal_eval(ast.unparse(node))
    elif not isinstance(node, ast.keyword):
        for child in ast.iter_child_nodes(node):
            yield from _constants(child)
