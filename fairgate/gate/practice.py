"""The result of comparing a candidate with today's practice at equal workload, and its wording.

The comparison does not affect the verdict, but it can require a signature.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from fairgate.core.records import Record
from fairgate.gate.disparity import disparity_lower_bound
from fairgate.gate.results import Check, Estimate
from fairgate.gate.wording import TEST_NAMES, display_name


class SelectionResult(Record):
    """One selection method's results for one error class."""

    flagged: float
    """The proportion of cases flagged."""
    recall: float
    precision: float | None
    worst: Check | None
    """The block check with the worst disparity, or None if no block check has an estimate."""


class PracticeComparison(Record):
    """A candidate against today's practice for one error class, when both flag as many audits."""

    class_: Annotated[str, Field(alias="class")]
    """The error class. Its JSON key is "class"."""
    model: SelectionResult
    """The candidate's results."""
    practice: SelectionResult
    """The results of today's practice."""
    recall_gain: Estimate
    """The candidate's recall minus that of practice, on the same cases."""
    money_gain: Estimate | None
    """The same difference for the proportion of money found."""
    overlap: float
    """The proportion of practice's flags that the candidate also flags."""
    worse: bool
    """Whether the candidate is significantly worse, and not significantly better at what it ranks by."""
    fairer: bool
    """Whether practice has a disparity significantly larger than any estimated for the candidate."""

    @property
    def outcome(self) -> Literal["worse", "mixed", "better", "not shown"]:
        """The overall result. "mixed" is a gain in errors or money, whichever it ranks by, and a loss in the
        other.
        """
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
    """Summarise a comparison in one sentence."""
    if comparison.outcome == "worse":
        # The chart beside this sentence shows recall, which may be higher although less money is found.
        result = "does worse than" if comparison.recall_gain.high < 0 else "finds less of the money than"
    elif comparison.outcome == "mixed":
        more, less = ("errors", "less money") if comparison.recall_gain.low > 0 else ("money", "fewer errors")
        result = f"finds more {more} but {less} than"
    elif comparison.outcome == "better":
        result = "does better than"
    else:
        result = "is not shown to do better or worse than"
    fairer = f", {'but' if comparison.worse else 'and'} is fairer" if comparison.fairer else ""
    return f"For {display_name(comparison.class_)}, the model {result} today's practice{fairer}."


def describe_comparison(comparison: PracticeComparison) -> str:
    """Describe the figures behind the headline."""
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
    doubt = "" if disparity_lower_bound(check) > 1 else ", which chance could explain"
    return f"{factor} times the {measure} for “{check.group}” against “{check.reference}”{doubt}"


def reasons_for_signature(comparisons: Iterable[PracticeComparison]) -> list[str]:
    """Return why the comparisons need a signature. The reasons are published, so they contain no figures."""
    return [
        f"For {display_name(each.class_)}, it does worse than today's practice, "
        "and is not shown to be fairer."
        for each in comparisons
        if each.needs_signature
    ]
