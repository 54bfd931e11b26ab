"""Read a model that an agency already has: a score column, a list of rules or a scikit-learn estimator."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairgate.audits.stored import MissingColumns, StoredAudits
from fairgate.config import Config, parse_config
from fairgate.config.base import Section
from fairgate.config.classes import correct_class, error_classes
from fairgate.config.codes import column_key
from fairgate.config.features import Features
from fairgate.config.load import read_yaml
from fairgate.config.training import ScreenRule
from fairgate.core.errors import DataError, UsageError, did_you_mean
from fairgate.core.records import digest
from fairgate.evaluation.flag_column import as_classes, as_true_and_false
from fairgate.intake.arrow import to_arrow
from fairgate.intake.codes import as_codes, is_among
from fairgate.intake.columns import audit_request
from fairgate.intake.numbers import to_numbers
from fairgate.model import skops_file
from fairgate.model.encoding import Encoding
from fairgate.model.estimator import Estimator, EstimatorSetup, common_values
from fairgate.model.kinds import Model, RuleList, ScoreColumn
from fairgate.model.submitted import Submitted
from fairgate.promotion.kept_columns import columns_to_keep
from fairgate.promotion.terms import narrowed_to
from fairgate.storage.snapshot import Snapshot
from fairgate.training.plan import choose_test_year


@dataclass(frozen=True)
class SubmitOptions:
    """The options of `fairgate submit`. `rules` and `model` are paths."""

    score: str | None = None
    rules: str | None = None
    model: str | None = None
    class_: str | None = None
    threshold: float | None = None

    def check(self) -> None:
        if sum(bool(each) for each in (self.score, self.rules, self.model)) != 1:
            raise UsageError("Give one of --score COLUMN, --rules FILE and --model FILE.skops.")
        if self.rules and (self.class_ or self.threshold is not None):
            raise UsageError("Each rule names its own class and limits. Leave out --class and --threshold.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise UsageError("--threshold must be a finite number.")
        for path in filter(None, [self.rules, self.model]):
            if not Path(path).is_file():
                raise UsageError(f"There is no file {path}.")


@dataclass(frozen=True, repr=False)
class Submission:
    """A submitted model whose inputs were found among the stored audits of its test year."""

    facts: Submitted
    config: Config
    """The programme's, narrowed to the classes that the model looks for."""
    test_year: int
    inputs: list[str]
    make_model: Callable[[pd.DataFrame, Encoding], Model]
    """Builds it, given the test year's features."""


def read_submission(snapshot: Snapshot, options: SubmitOptions, year: int | None) -> Submission:
    options.check()
    audits = StoredAudits(snapshot)
    columns = _StoredColumns(audits, choose_test_year(audits, year, for_training=False))
    if options.score:
        return _score_column(columns, options.score, options)
    if options.rules:
        return _rule_list(columns, Path(options.rules))
    assert options.model is not None
    return _estimator(columns, Path(options.model).read_bytes(), options)


class _StoredColumns:
    """Finds a model's inputs among the config's features and the columns of the test year's audits."""

    def __init__(self, audits: StoredAudits, year: int) -> None:
        self.audits, self.year, self.config = audits, year, audits.config
        names = [*columns_to_keep(audits.snapshot), *audit_request(self.config).names]
        self._spellings = {column_key(name): name for name in [*names, *self.config.features.names]}

    def find(self, name: str) -> str:
        """Return the config's spelling of a feature or column. Raises if no model may use it."""
        own = self._spellings.get(column_key(name))
        if own is None:
            raise DataError(
                f"The model needs '{name}', which is not stored with the audits."
                f"{did_you_mean(name, self._spellings.values())} List it under `data.keep`, and ingest "
                f"the audits of {self.year} again."
            )
        if own not in self.config.features.names and (role := self._reserved().get(column_key(own))):
            raise UsageError(f"'{own}' is {role}, so no model may use it.")
        return own

    def values(self, name: str) -> pd.Series:
        try:
            return self.audits.frame([self.year], [name])[name]
        except MissingColumns as error:
            raise DataError(f"{error} The model needs that column, so check that the file has it.") from None

    def features(self, is_number: Mapping[str, bool]) -> Features:
        """Make these inputs the model's features. Those that the config makes are made in the same way."""
        listed = self.config.features
        plain = [name for name in is_number if name in (*listed.numeric, *listed.categorical)]
        further = [name for name in is_number if name not in listed.names]
        for name in further:
            values = self.values(name)
            if values.isna().all():
                raise DataError(f"'{name}' is blank in every audit of {self.year}. Ingest them with it.")
            if is_number[name] and (others := _count_non_numbers(values)):
                raise DataError(
                    f"The model uses '{name}' as a number, but {others:,} of its stored values are not "
                    "numbers. If they mean a blank, list them under `data.missing` and ingest again."
                )
        own = listed.only([name for name in is_number if name in listed.names])
        return own.model_copy(
            update={
                "numeric": tuple(name for name in (*plain, *further) if is_number[name]),
                "categorical": tuple(name for name in (*plain, *further) if not is_number[name]),
            }
        )

    def holds_numbers(self, name: str) -> bool:
        features = self.config.features
        if name in features.names:
            return name in features.number_names
        return not _count_non_numbers(self.values(name))

    def holds_true_and_false(self, name: str) -> bool:
        features = self.config.features
        if name in features.names and name not in features.categorical:
            return False
        return bool(is_among(self.values(name).dropna(), ["true", "false"]).all())

    def _reserved(self) -> dict[str, str]:
        data = self.config.data
        roles: dict[str | None, str] = dict.fromkeys(self.config.person, "the person")
        roles[data.auditor] = "the auditor"
        roles |= dict.fromkeys(data.id, "the id")
        roles |= dict.fromkeys([data.outcome, data.amount], "what the audit found")
        roles |= {data.period: "the period", data.weight: "the sampling weight"}
        roles[data.selection.column if data.selection else None] = "how a case was chosen for audit"
        return {column_key(name): role for name, role in roles.items() if name}


def _count_non_numbers(values: pd.Series) -> int:
    return int(to_numbers(to_arrow(values))[1].sum())


def _sought_class(config: Config, asked: str | None) -> str:
    """Return the class that one score is for: the one asked for, or else the only likely one."""
    errors = error_classes(config.classes)
    if asked and asked not in errors:
        hint = did_you_mean(asked, errors) or f" Use one of: {', '.join(errors)}."
        raise UsageError(f"--class: '{asked}' is not an error class.{hint}")
    possible = [name for name, each in errors.items() if each.effect == "adverse"] or list(errors)
    if not asked and len(possible) > 1:
        raise UsageError(f"Say which error the scores are for, with --class: {', '.join(errors)}.")
    return asked or possible[0]


def _fingerprint(config: Config, *identity: object) -> str:
    """Hash a model's identity with the outcomes that it looks for, whatever their classes are called."""
    return digest([identity, sorted(sorted(each.values) for each in error_classes(config.classes).values())])


def _score_column(columns: _StoredColumns, asked: str, options: SubmitOptions) -> Submission:
    name, sought = columns.find(asked), _sought_class(columns.config, options.class_)
    config = narrowed_to(columns.config, [sought])
    facts = Submitted(
        kind="score",
        features=columns.features({name: True}),
        # Nothing shows whether a column holds the same model's scores in another year.
        fingerprint=_fingerprint(config, column_key(name), options.threshold, columns.year),
        column=name,
        threshold=options.threshold,
    )
    model = ScoreColumn(name, list(config.classes).index(sought), len(config.classes))
    return Submission(facts, config, columns.year, [name], lambda *_: model)


class _RuleFile(Section):
    screen: tuple[ScreenRule, ...]


def _read_rules(path: Path, classes: Collection[str]) -> tuple[ScreenRule, ...]:
    """Read a bare list, or the `screen` of a config or of what `explore` proposes."""
    given = read_yaml(path)
    listed = given.get("screen") if isinstance(given, dict) else given
    if not listed or not isinstance(listed, list):
        raise UsageError(
            f"{path.name} holds no list of rules. Write them as `screen` is written in the config: "
            "`- {flag: CLASS, when: {COLUMN: {above: 3}}}`."
        )
    rules = parse_config({"screen": listed}, _RuleFile, source=path.name).screen
    for number, rule in enumerate(rules, start=1):
        if rule.flag not in classes:
            raise UsageError(
                f"Rule {number} flags '{rule.flag}', which is not an error class. "
                f"Use one of: {', '.join(classes)}."
            )
        if len(set(map(column_key, rule.when))) < len(rule.when):
            raise UsageError(f"Rule {number} names a column twice. Put its conditions together.")
    return rules


def _rule_list(columns: _StoredColumns, path: Path) -> Submission:
    rules = tuple(
        ScreenRule(flag=rule.flag, when={columns.find(name): each for name, each in rule.when.items()})
        for rule in _read_rules(path, error_classes(columns.config.classes))
    )
    is_number = {}
    for name in dict.fromkeys(name for rule in rules for name in rule.when):
        conditions = [rule.when[name] for rule in rules if name in rule.when]
        by_size, by_code = any(each.numeric for each in conditions), any(each.is_ for each in conditions)
        is_number[name] = by_size or (not by_code and columns.holds_numbers(name))
    config = narrowed_to(columns.config, {rule.flag for rule in rules})
    features = columns.features(is_number)
    identity = [(rule.model_dump(mode="json")["when"], config.classes[rule.flag].values[0]) for rule in rules]
    facts = Submitted(
        kind="rules", features=features, fingerprint=_fingerprint(config, identity), rules=rules
    )
    model = RuleList(rules, list(config.classes))
    return Submission(facts, config, columns.year, list(is_number), lambda *_: model)


def _estimator(columns: _StoredColumns, content: bytes, options: SubmitOptions) -> Submission:
    estimator = skops_file.load_estimator(content)
    skops_file.check_estimator(estimator)
    names = _class_names(estimator, columns.config, options.class_)
    sought = [name for name in error_classes(columns.config.classes) if name in names]
    if options.class_:
        sought = [name for name in sought if name == _sought_class(columns.config, options.class_)]
    if not sought:
        raise UsageError(f"None of the estimator's classes is {options.class_ or 'an error'}.")
    if options.threshold is not None and len(sought) > 1:
        raise UsageError(f"A threshold is for one class. Choose it with --class: {', '.join(sought)}.")
    config = narrowed_to(columns.config, sought)
    classes = list(config.classes)
    labels = tuple(classes.index(name if name in sought else correct_class(config.classes)) for name in names)

    inputs = {name: columns.find(name) for name in skops_file.used_columns(estimator)}
    encoded = skops_file.known_categories(estimator)
    is_number = {
        own: not (name in encoded or columns.holds_true_and_false(own)) for name, own in inputs.items()
    }
    facts = Submitted(
        kind="estimator",
        features=columns.features(is_number),
        fingerprint=_fingerprint(config, skops_file.content_hash(content), options.threshold),
        threshold=options.threshold,
        estimator=skops_file.step_names(estimator),
    )

    def make_model(features: pd.DataFrame, encoding: Encoding) -> Model:
        for name in encoded.keys() & inputs.keys():
            _check_codes(features[inputs[name]], encoded[name])
        values = common_values(features, encoding)
        setup = EstimatorSetup(inputs=inputs, labels=labels, class_count=len(classes), common_values=values)
        return Estimator(content, setup)

    return Submission(facts, config, columns.year, list(is_number), make_model)


def _check_codes(column: pd.Series, categories: np.ndarray) -> None:
    """Raise if an encoder knows few of the stored codes. It may ignore the others without a word."""
    known = is_among(column.dropna(), [str(each) for each in categories.tolist()])
    if known.sum() < len(known) / 2:
        raise DataError(
            f"The estimator was fitted on other codes for '{column.name}' than most audits have. Fit it on "
            "the codes as Fairgate reads them, or translate them under `data.codes`."
        )


def _class_names(estimator: Any, config: Config, asked: str | None) -> list[str]:
    """Return the programme's class for each of the estimator's: by name, by outcome, or as true and false."""
    own = as_codes(pd.Series(np.asarray(estimator.classes_).astype(str), dtype="str"))
    classes = list(config.classes)
    if (is_true := as_true_and_false(own, config.classes)) is not None:
        sought = _sought_class(config, asked)
        return [sought if each else correct_class(config.classes) for each in is_true]
    positions = as_classes(own, config.classes)
    if (positions < 0).any():
        raise UsageError(
            f"{(positions < 0).sum()} of the estimator's {len(own)} classes are not in the config. Fit it on "
            f"the outcome column, on the classes' names ({', '.join(classes)}), or on true and false."
        )
    return [classes[position] for position in positions]
