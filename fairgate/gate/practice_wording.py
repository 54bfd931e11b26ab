"""Put a comparison with today's practice into sentences."""

from fairgate.gate.harm import least_shown
from fairgate.gate.money_results import Estimate
from fairgate.gate.practice_results import PracticeComparison
from fairgate.gate.results import Check
from fairgate.gate.wording import TEST_NAMES, spoken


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
