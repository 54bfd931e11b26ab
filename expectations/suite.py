"""The Great Expectations suite that a batch must meet: built from the config, plus the user's own."""

import json
from pathlib import Path
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from fairgate.config import Config
from fairgate.core.errors import ConfigError
from fairgate.intake.header import Kind, Request
from fairgate.intake.read import ID, YEAR

FOLDER = "expectations"
MIN_ROWS_FOR_BLANKS = 200


def build_suite(
    config: Config, request: Request, *, rows: int = MIN_ROWS_FOR_BLANKS
) -> list[gxe.Expectation]:
    """Each expectation's `meta` says what a failure means. Those with `each_row` quarantine rows."""
    data = config.data

    def each_row(column: str | None, reason: str) -> dict[str, Any]:
        return {"meta": {"column": column, "reason": reason, "each_row": True}}

    def whole(column: str | None, reason: str) -> dict[str, Any]:
        return {"meta": {"column": column, "reason": reason}}

    required = [name for name in request.kinds if name not in request.optional]
    outcomes = [*(code for each in config.classes.values() for code in each.values), *data.pending]
    suite: list[gxe.Expectation] = [
        gxe.ExpectTableColumnsToMatchSet(
            column_set=required, exact_match=False, **whole(None, "lacks a column")
        ),
        gxe.ExpectTableRowCountToBeBetween(min_value=1, **whole(None, "has no usable row")),
        gxe.ExpectColumnValuesToNotBeNull(
            column=data.outcome, **each_row(data.outcome, "is blank: give an outcome, or one from `pending`")
        ),
        gxe.ExpectColumnValuesToBeInSet(
            column=data.outcome,
            value_set=outcomes,
            **each_row(
                data.outcome, "is an unknown outcome: correct it, or list it under `classes` or `pending`"
            ),
        ),
        gxe.ExpectColumnValuesToNotBeNull(column=YEAR, **each_row(data.period, "is blank: give the period")),
    ]
    if data.weight:
        positive = each_row(data.weight, "is not a weight above zero: correct it")
        suite += [
            gxe.ExpectColumnValuesToNotBeNull(column=data.weight, **positive),
            gxe.ExpectColumnValuesToBeBetween(column=data.weight, min_value=0, strict_min=True, **positive),
        ]
    if data.id:
        name = ", ".join(data.id)
        suite += [
            gxe.ExpectColumnValuesToNotBeNull(column=ID, **each_row(name, "is blank: give the id")),
            gxe.ExpectCompoundColumnsToBeUnique(
                column_list=[ID, YEAR],
                **each_row(name, "is shared by rows of one year that differ: keep the right one"),
            ),
        ]
    for name in required:
        if request.kinds[name] == "number":
            suite.append(
                gxe.ExpectColumnValuesToBeOfType(
                    column=name, type_="float64", **whole(name, "is not numeric")
                )
            )
        if name in config.features.columns and rows >= MIN_ROWS_FOR_BLANKS:
            reason = (
                f"is blank in more than {data.max_blank:.0%} of rows: check the export, "
                "or list it under `features.optional`"
            )
            suite.append(
                gxe.ExpectColumnProportionOfNonNullValuesToBeBetween(
                    column=name, min_value=round(1 - data.max_blank, 9), **whole(name, reason)
                )
            )
    return suite


def own_expectations(workspace: Path) -> list[gxe.Expectation]:
    """Those of every suite saved as JSON in the workspace's `expectations` folder."""
    found: list[gxe.Expectation] = []
    for path in sorted((workspace / FOLDER).glob("*.json")):
        try:
            given = json.loads(path.read_bytes())["expectations"]
            # One by one, because loading a whole suite drops an expectation that it cannot read.
            found += [ExpectationConfiguration(**each).to_domain_obj() for each in given]
        except (ValueError, KeyError, TypeError, gx.exceptions.GreatExpectationsError) as error:
            raise ConfigError(
                f"{path} is not a Great Expectations suite ({type(error).__name__}: {error}). "
                "`fairgate suite` prints one in the right form."
            ) from None
    # A saved copy of the built suite would repeat it, and would not follow the config.
    return [each for each in found if "reason" not in (each.meta or {})]


def columns_of(expectation: gxe.Expectation) -> list[str]:
    named = [getattr(expectation, key, None) for key in ("column", "column_A", "column_B")]
    return [name for name in [*named, *(getattr(expectation, "column_list", None) or ())] if name]


def columns_needed(expectations: list[gxe.Expectation]) -> dict[str, Kind]:
    """A column that only the user's expectations name is a number if one of them compares it with one."""
    kinds: dict[str, Kind] = {}
    for expectation in expectations:
        name = expectation.expectation_type
        numeric = any(word in name for word in ("between", "greater", "sum", "creasing", "z_scores"))
        numeric &= not any(word in name for word in ("length", "proportion", "count"))
        for column in columns_of(expectation):
            kinds[column] = "number" if numeric else kinds.get(column, "code")
    return {column: kind for column, kind in kinds.items() if not column.startswith("@")}


def suite_json(name: str, expectations: list[gxe.Expectation]) -> str:
    listed = [each.configuration.to_json_dict() for each in expectations]
    return json.dumps({"name": name, "expectations": listed}, indent=1)
