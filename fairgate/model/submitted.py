"""What the record says about a model that was made outside Fairgate."""

from collections.abc import Callable
from typing import Literal

from fairgate.config.features import Features
from fairgate.config.training import Condition, ScreenRule
from fairgate.core.records import Record

RULE_NUMBER, OUTSIDE_SCORE = "rule_number", "outside_score"
"""A worklist has one of these columns in place of `probability`."""


class Submitted(Record):
    """A score column, a list of rules or a scikit-learn estimator."""

    kind: Literal["score", "rules", "estimator"]
    features: Features
    """Its inputs, which need not be the config's features."""
    fingerprint: str
    """Equal for two submissions of the same model."""
    column: str | None = None
    threshold: float | None = None
    """Scores at or above it are flagged. Without one, scores are cut at capacity."""
    rules: tuple[ScreenRule, ...] = ()
    estimator: str | None = None
    """The class names of its steps."""

    @property
    def summary(self) -> str:
        """A noun phrase for reports, such as "a list of 3 rules"."""
        if self.kind == "rules":
            return f"a list of {len(self.rules)} rules" if len(self.rules) > 1 else "a single rule"
        if self.kind == "score":
            return f"the outside score '{self.column}'"
        return f"a scikit-learn estimator ({self.estimator})"

    @property
    def how_it_flags(self) -> str:
        if self.kind == "rules":
            return "A case is flagged if it meets a rule, and the first rule that it meets decides."
        if self.threshold is not None:
            return f"A case is flagged if its score is {plain_number(self.threshold)} or more."
        return "The cases with the highest scores are flagged, up to the reviewers' capacity."


def plain_number(value: float) -> str:
    """Write a number in full, since rounding could put it on the wrong side of a limit."""
    return f"{value:,.12g}"


def _plain_value(_name: str, value: object) -> str:
    return plain_number(value) if isinstance(value, float) else str(value)


def describe_rule(
    rule: ScreenRule,
    label: Callable[[str], str] = str,
    value: Callable[[str, object], str] = _plain_value,
) -> str:
    """Put a rule's conditions into words: "employers is above 3, and state is NM or NE".

    `label` gives the words for a column, and `value` those for one of its values.
    """

    def describe(name: str, condition: Condition) -> str:
        limits = {"above": condition.above, "at most": condition.at_most}
        span = [f"{word} {value(name, limit)}" for word, limit in limits.items() if limit is not None]
        options = [*(value(name, code) for code in condition.is_), " and ".join(span)]
        if condition.blank:
            options.append("blank")
        return f"{label(name)} is {' or '.join(filter(None, options))}"

    return ", and ".join(describe(name, condition) for name, condition in rule.when.items())
