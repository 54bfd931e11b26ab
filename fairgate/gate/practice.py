"""Compare a candidate with today's practice. It changes no verdict, but it can call for a signature."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from fairgate.core.records import Record
from fairgate.gate.disparity import least_shown
from fairgate.gate.results import Check, Estimate
from fairgate.gate.wording import TEST_NAMES, spoken


class Side(Record):
    """One way of choosing cases, for one error class."""

    flagged: float
    recall: float
    precision: float | None
    worst: Check | None
    """The block check with the largest gap that the audits show. None if no block check has a figure."""


class PracticeComparison(Record):
    """One error class. The candidate is cut afresh, to flag the share of the audits that practice does."""

    class_: Annotated[str, Field(alias="class")]
    model: Side
    practice: Side
    recall_gain: Estimate
    """The candidate's share of the errors found, minus that of practice, on the same cases."""
    money_gain: Estimate | None
    """The same for the share of the money in error."""
    overlap: float
    """The share of practice's flags that the candidate flags too."""
    worse: bool
    fairer: bool

    @property
    def outcome(self) -> Literal["worse", "mixed", "better", "not shown"]:
        """`mixed` is more of what the model ranks by, errors or money, and less of the other."""
        gains = [gain for gain in (self.recall_gain, self.money_gain) if gain]
        if self.worse:
            return "worse"
        if any(gain.high < 0 for gain in gains):
            return "mixed"
        return "better" if any(gain.low > 0 for gain in gains) else "not shown"

    @property
    def needs_signature(self) -> bool:
        return self.worse and not self.fairer


def headline(comparison: PracticeComparison) -> str:
    if comparison.outcome == "worse":
        # The chart beside it shows errors found, of which such a model may have more.
        result = "does worse than" if comparison.recall_gain.high < 0 else "finds less of the money than"
    elif comparison.outcome == "mixed":
        more, less = ("errors", "less money") if comparison.recall_gain.low > 0 else ("money", "fewer errors")
        result = f"finds more {more} but {less} than"
    elif comparison.outcome == "better":
        result = "does better than"
    else:
        result = "is not shown to do better or worse than"
    fairer = f", {'but' if comparison.worse else 'and'} is fairer" if comparison.fairer else ""
    return f"For {spoken(comparison.class_)}, the model {result} today's practice{fairer}."


def describe_comparison(comparison: PracticeComparison) -> str:
    """The figures behind the headline."""
    model, practice = comparison.model, comparison.practice
    sentences = [
        f"With {practice.flagged:.1%} of cases flagged, it finds {model.recall:.1%} of these errors, and "
        f"today's practice {practice.recall:.1%}: {_points(comparison.recall_gain)}."
    ]
    if comparison.money_gain:
        sentences.append(f"Of the money in error, it finds {_points(comparison.money_gain)}.")
    if model.worst and practice.worst:
        sentences.append(
            f"Its worst disparity is {_disparity(model.worst)}; that of today's practice is "
            f"{_disparity(practice.worst)}."
        )
    return " ".join(sentences)


def _points(gain: Estimate) -> str:
    direction = "less" if gain.value < 0 else "more"
    allowed = f"{gain.low * 100:+.1f} to {gain.high * 100:+.1f}"
    return f"{abs(gain.value) * 100:.1f} points {direction} (the audits allow {allowed})"


def _disparity(check: Check) -> str:
    factor = f"at least {check.low:.2f}" if check.value is None else f"{check.value:.2f}"
    measure = TEST_NAMES[check.test].lower()
    doubt = "" if least_shown(check) > 1 else ", which chance could explain"
    return f"{factor} times the {measure} for “{check.group}” against “{check.reference}”{doubt}"


def reasons_for_signature(comparisons: Iterable[PracticeComparison]) -> list[str]:
    """They hold no figure, since a public copy gives them too."""
    return [
        f"For {spoken(each.class_)}, it does worse than today's practice, and is not shown to be fairer."
        for each in comparisons
        if each.needs_signature
    ]
