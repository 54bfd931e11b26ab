"""Build a batch's Great Expectations suite from the config, and load the user's own suites."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from fairgate.config import Config
from fairgate.core.errors import ConfigError
from fairgate.expectations.usage import condition_usages, tested_usages
from fairgate.intake.columns import Kind, Request
from fairgate.intake.read import ID, YEAR

FOLDER = "expectations"
MIN_ROWS_FOR_BLANKS = 200


def build_suite(
    config: Config, request: Request, *, rows: int = MIN_ROWS_FOR_BLANKS
) -> list[gxe.Expectation]:
    """Build the expectations that the config implies for a batch with this many rows.

    Each expectation's `meta` says what a failure means, and whether it quarantines rows or refuses the batch.
    """
    required = [name for name in request.kinds if name not in request.optional]
    suite: list[gxe.Expectation] = [
        gxe.ExpectTableColumnsToMatchSet(
            column_set=required, exact_match=False, meta=_refuses(None, "lacks a column")
        ),
        gxe.ExpectTableRowCountToBeBetween(min_value=1, meta=_refuses(None, "has no usable row")),
        *_row_expectations(config),
    ]
    max_blank = config.data.max_blank
    too_blank = (
        f"is blank in more than {max_blank:.0%} of rows: check the export, "
        "or list it under `features.optional`"
    )
    for name in required:
        if request.kinds[name] == "number":
            meta = _refuses(name, "is not numeric")
            suite.append(gxe.ExpectColumnValuesToBeOfType(column=name, type_="float64", meta=meta))
        if name in config.features.columns and rows >= MIN_ROWS_FOR_BLANKS:
            suite.append(
                gxe.ExpectColumnProportionOfNonNullValuesToBeBetween(
                    column=name, min_value=round(1 - max_blank, 9), meta=_refuses(name, too_blank)
                )
            )
    return suite


def _row_expectations(config: Config) -> Iterator[gxe.Expectation]:
    """Require a known outcome and a period in each row, and a weight and an id if the config names them."""
    data = config.data
    outcomes = [code for each in config.classes.values() for code in each.values] + list(data.pending)
    meta = _quarantines(data.outcome, "is blank: give an outcome, or one from `pending`")
    yield gxe.ExpectColumnValuesToNotBeNull(column=data.outcome, meta=meta)
    meta = _quarantines(
        data.outcome, "is an unknown outcome: correct it, or list it under `classes` or `pending`"
    )
    yield gxe.ExpectColumnValuesToBeInSet(column=data.outcome, value_set=outcomes, meta=meta)
    meta = _quarantines(data.period, "is blank: give the period")
    yield gxe.ExpectColumnValuesToNotBeNull(column=YEAR, meta=meta)
    if data.weight:
        meta = _quarantines(data.weight, "is not a weight above zero: correct it")
        yield gxe.ExpectColumnValuesToNotBeNull(column=data.weight, meta=meta)
        yield gxe.ExpectColumnValuesToBeBetween(column=data.weight, min_value=0, strict_min=True, meta=meta)
    if data.id:
        name = ", ".join(data.id)
        yield gxe.ExpectColumnValuesToNotBeNull(column=ID, meta=_quarantines(name, "is blank: give the id"))
        meta = _quarantines(name, "is shared by rows of one year that differ: keep the right one")
        yield gxe.ExpectCompoundColumnsToBeUnique(column_list=[ID, YEAR], meta=meta)


def _refuses(column: str | None, reason: str) -> dict[str, Any]:
    return {"column": column, "reason": reason}


def _quarantines(column: str | None, reason: str) -> dict[str, Any]:
    return {"column": column, "reason": reason, "each_row": True}


def own_expectations(workspace: Path) -> list[gxe.Expectation]:
    """Load the expectations of every suite saved as JSON in the workspace's `expectations` folder."""
    found: list[gxe.Expectation] = []
    for path in sorted((workspace / FOLDER).glob("*.json")):
        try:
            found += expectations_in(path.read_bytes())
            for expectation in found:
                condition_usages(expectation)
        except (ValueError, KeyError, TypeError, SyntaxError, gx.exceptions.GreatExpectationsError) as error:
            raise ConfigError(
                f"{path} is not a Great Expectations suite ({type(error).__name__}: {error}). "
                "`fairgate suite` prints one in the right form."
            ) from None
    # A saved copy of the built suite would repeat it, and would not follow the config.
    return [each for each in found if "reason" not in (each.meta or {})]


def expectations_in(suite: str | bytes) -> list[gxe.Expectation]:
    """Load a suite's JSON one expectation at a time. Loading it whole would silently drop an invalid one."""
    return [ExpectationConfiguration(**each).to_domain_obj() for each in json.loads(suite)["expectations"]]


def columns_needed(expectations: list[gxe.Expectation], config: Config) -> dict[str, Kind]:
    """Infer the type of each column that the expectations or their conditions name, from how they use it."""
    tests = [usages for each in expectations for usages in (tested_usages(each), condition_usages(each))]
    usages = [usage for test in tests for usage in test]
    dates = {usage.column for usage in usages if usage.of_dates}
    known_dates = {*dates, config.data.period, *config.features.dates}
    for test in tests:
        # Columns that are compared only with each other are dates if one of them is.
        compared = {usage.column for usage in test if usage.ordered and not usage.values}
        if compared & known_dates:
            dates |= compared
    kinds: dict[str, Kind] = {usage.column: "code" for usage in usages}
    kinds |= dict.fromkeys([usage.column for usage in usages if usage.of_numbers], "number")
    kinds |= dict.fromkeys(sorted(dates), "date")
    return {column: kind for column, kind in kinds.items() if not column.startswith("@")}


def suite_json(name: str, expectations: list[gxe.Expectation]) -> str:
    listed = [each.configuration.to_json_dict() for each in expectations]
    return json.dumps({"name": name, "expectations": listed}, indent=1)
