"""Run a suite. Great Expectations' results hold cell values, so only counts and row numbers leave here."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from fairgate.expectations.comparable import comparable
from fairgate.expectations.usage import columns_of
from fairgate.intake.read import ROW, Fault


@dataclass
class Validation:
    """What the expectations found in a batch."""

    faults: list[Fault] = field(default_factory=list)
    """Rows to quarantine."""
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    met: int = 0


def validate(frame: pd.DataFrame, built: list[gxe.Expectation], own: list[gxe.Expectation]) -> Validation:
    """Run the built expectations and the user's own on a batch."""
    validation = Validation()
    _run(frame, built, validation)
    for expectation in own:
        try:
            plain, rows = comparable(expectation, frame)
        except (KeyError, TypeError, ValueError, AttributeError, NotImplementedError):
            column = ", ".join(columns_of(expectation))
            validation.refusals.append(_untested(column, expectation.expectation_type))
        else:
            _run(rows, [plain], validation)
    return validation


def _untested(column: str | None, expectation_type: str) -> str:
    subject = f"'{column}'" if column else "The file"
    return (
        f"{subject} could not be tested by {expectation_type}. Check that the file has its columns and "
        "those of its row condition, and that it suits their type."
    )


@cache
def batch_definition() -> Any:
    """Set Great Expectations up in memory, once for the process."""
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
