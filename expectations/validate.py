"""Run a suite. Great Expectations' results hold cell values, so return only counts and row numbers."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from fairgate.expectations.comparable import comparable
from fairgate.expectations.suite import expectations_in, suite_json
from fairgate.expectations.usage import columns_of, condition_usages
from fairgate.intake.lazy_frame import LazyFrame, columns_at_once
from fairgate.intake.read import ROW, Fault


@dataclass
class Validation:
    """The result of running expectations on a batch."""

    faults: list[Fault] = field(default_factory=list)
    """Rows to quarantine."""
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    met: int = 0


def validate(rows: LazyFrame, built: list[gxe.Expectation], own: list[gxe.Expectation]) -> Validation:
    """Run the built-in and the user's expectations on a batch. Each expectation sees all the rows at once."""
    header = rows.take(np.empty(0, np.intp)).load()
    types = tuple((str(name), str(dtype)) for name, dtype in header.dtypes.items())
    of_schema = [each for each in built if _tests_schema(each, header)]
    validation = deepcopy(_validate_schema(types, suite_json("schema", of_schema)))
    others = [each for each in built if not _tests_schema(each, header)]
    for some in _few_columns_at_a_time(others, columns_at_once(len(rows))):
        _run(rows.load([ROW, *(name for each in some for name in columns_of(each))]), some, validation)
    for expectation in own:
        named = [*columns_of(expectation), *(usage.column for usage in condition_usages(expectation))]
        try:
            plain, tested = comparable(expectation, rows.load([ROW, *named]))
        except (KeyError, TypeError, ValueError, AttributeError, NotImplementedError):
            column = ", ".join(columns_of(expectation))
            validation.refusals.append(_untested(column, expectation.expectation_type))
        else:
            _run(header if _tests_header(plain) else tested, [plain], validation)
    return validation


def _tests_header(expectation: gxe.Expectation) -> bool:
    """Return whether an expectation tests only which columns exist, and so needs no rows."""
    return str(expectation.expectation_type).startswith("expect_table_column")


def _tests_schema(expectation: gxe.Expectation, header: pd.DataFrame) -> bool:
    """Return whether column names and types alone decide an expectation. Object columns are tested by row."""
    if isinstance(expectation, gxe.ExpectColumnValuesToBeOfType):
        return expectation.column in header and header[expectation.column].dtype != object
    return _tests_header(expectation)


@lru_cache(maxsize=8)
def _validate_schema(types: tuple[tuple[str, str], ...], suite: str) -> Validation:
    """Run a suite on an empty frame. It is cached, since it is slow and most files share a schema."""
    validation = Validation()
    header = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in types})
    _run(header, expectations_in(suite), validation)
    return validation


def _few_columns_at_a_time(
    expectations: list[gxe.Expectation], width: int
) -> Iterator[list[gxe.Expectation]]:
    """Yield the expectations for `width` columns at a time.

    They are grouped by column, as Great Expectations groups them, so `width` cannot change the order of
    results.
    """
    by_column: dict[str | None, list[gxe.Expectation]] = {}
    for each in expectations:
        by_column.setdefault(getattr(each, "column", None), []).append(each)
    # A row-level expectation copies every column that it is given, so run those without the feature columns.
    for _, alike in groupby(by_column.values(), _any_tests_each_row):
        groups = list(alike)
        for start in range(0, len(groups), width):
            yield [each for group in groups[start : start + width] for each in group]


def _any_tests_each_row(built: list[gxe.Expectation]) -> bool:
    return any("each_row" in (each.meta or {}) for each in built)


def _untested(column: str | None, expectation_type: str) -> str:
    subject = f"'{column}'" if column else "The file"
    return (
        f"{subject} could not be tested by {expectation_type}. Check that the file has its columns and "
        "those of its row condition, and that it suits their type."
    )


@cache
def batch_definition() -> Any:
    """Set up Great Expectations in memory, once per process."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return (
        context.data_sources.add_pandas("files")
        .add_dataframe_asset("rows")
        .add_batch_definition_whole_dataframe("all")
    )


def _run(frame: pd.DataFrame, expectations: list[gxe.Expectation], validation: Validation) -> None:
    batch = batch_definition().get_batch({"dataframe": frame})
    suite = gx.ExpectationSuite(name="batch", expectations=[each.copy() for each in expectations])
    outcome = batch.validate(
        suite, result_format={"result_format": "COMPLETE", "partial_unexpected_count": 0}
    )
    for result in outcome.results:
        if result.success:
            validation.met += 1
            continue
        settings = result.expectation_config
        meta = settings.meta or {}
        named = ", ".join(columns_of(settings.to_domain_obj())) or None
        column = meta.get("column", named)
        reason = meta.get("reason", f"does not meet {settings.type}")
        positions = result.result.get("unexpected_index_list")
        # A user's expectation has no `reason`, and quarantines whichever rows it can name.
        each_row = meta.get("each_row", "reason" not in meta)
        subject = f"'{column}'" if column else "The file"
        if not result.result:
            validation.refusals.append(_untested(column, settings.type))
        elif settings.severity != "critical":
            validation.warnings.append(f"{subject} {reason}.")
        elif positions and each_row:
            validation.faults.append(Fault(column, reason, frame[ROW].loc[positions].to_numpy()))
        else:
            validation.refusals.append(f"{subject} {reason}.")
