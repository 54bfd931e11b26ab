"""Which columns today's practice reads, and whether it may."""

from typing import TYPE_CHECKING

from fairgate.config.classes import error_classes
from fairgate.config.codes import column_key

if TYPE_CHECKING:
    from fairgate.config.workspace import Config


def check_baseline(config: "Config") -> None:
    """Raise a ValueError for a rule that cannot be applied, or that knows what the audit found."""
    features, data = config.features, config.data
    if config.screen and config.screen_column:
        raise ValueError("`screen_column` takes the place of `screen`. Keep one.")
    for rule in config.screen:
        if rule.flag not in error_classes(config.classes):
            raise ValueError(f"screen: '{rule.flag}' is not an error class.")
        for name, condition in rule.when.items():
            if (condition.is_ and name in features.number_names) or (
                condition.numeric and name in features.category_names
            ):
                raise ValueError(f"screen: for '{name}', `is` suits categories and `above` suits numbers.")
    found_by_audit = {column_key(name) for name in (data.outcome, data.amount) if name}
    for name in baseline_columns(config):
        if column_key(name) in found_by_audit:
            raise ValueError(f"'{name}' is what the audit found, so today's practice cannot have used it.")
        if column_key(name) == column_key(data.period):
            raise ValueError(f"screen: '{name}' is the period, which a rule cannot test. Use another column.")


def baseline_columns(config: "Config") -> list[str]:
    """What today's practice reads besides the features, as the config spells it there."""
    if config.screen_column:
        return [config.screen_column]
    names = dict.fromkeys(name for rule in config.screen for name in rule.when)
    return [name for name in names if name not in config.features.names]
