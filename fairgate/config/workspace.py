"""A workspace's whole config."""

from fnmatch import fnmatch
from typing import Annotated, Self

from pydantic import Field, model_validator

from fairgate.config.base import Name, Section, is_default, is_unset
from fairgate.config.classes import Classes, class_by_code, error_classes
from fairgate.config.codes import code_key, column_key
from fairgate.config.data import Closing, Data, Filter, Flagging, Reading, Source
from fairgate.config.features import Features, Leakage
from fairgate.config.gate import Gate
from fairgate.config.groups import Groups
from fairgate.config.queries import Inbox, Queries
from fairgate.config.service import (
    Findings,
    FollowUp,
    Label,
    Monitoring,
    Scoring,
    Worklist,
    is_named_like_a_place,
)
from fairgate.config.training import ScreenRule, Training
from fairgate.core.errors import did_you_mean


class About(Section):
    """What a report says about the programme."""

    purpose: Annotated[Name | None, Field(description="The model's purpose.")] = None
    owner: Annotated[Name | None, Field(description="The responsible office.")] = None
    appeal: Annotated[Name | None, Field(description="How claimants can appeal.")] = None
    simulated: Annotated[bool, Field(description="Label reports as simulated.")] = False


class Signatures(Section):
    always: Annotated[bool, Field(description="Require a signature even after a pass.")] = False
    second_person: Annotated[bool, Field(description="Whoever started a run cannot approve it.")] = False


class Config(Section):
    name: Annotated[
        str, Field(pattern=r"^\w[\w .-]{0,99}$", description="Name of the programme and its MLflow model.")
    ]
    about: Annotated[About, Field(description="Text for reports.")] = About()
    data: Annotated[Data, Field(description="The audit files' columns.")]
    sources: Annotated[dict[Name, Source], Field(description="Senders whose files differ.")] = {}
    serves: Annotated[Filter, Field(description="Cases to score, as in {STATE: 31}. Training uses all.")] = {}
    closing: Annotated[Closing | None, Field(description="When a year closes automatically.")] = None
    features: Annotated[Features, Field(description="Inputs of a trained model.")] = Features()
    classes: Annotated[Classes, Field(description="Audit outcomes. Exactly one has no `effect`.")]
    groups: Annotated[Groups, Field(description="Protected attributes to test.")]
    training: Annotated[Training, Field(description="How models are trained.")] = Training()
    screen: Annotated[
        tuple[ScreenRule, ...], Field(description="Current rules, as a baseline. The first match wins.")
    ] = ()
    screen_column: Annotated[
        Name | None, Field(description="Column of current flags, instead of `screen`.", exclude_if=is_unset)
    ] = None
    review_cost: Annotated[
        float | None, Field(gt=0, description="Cost of one review.", exclude_if=is_unset)
    ] = None
    leakage: Annotated[Leakage, Field(description="The check for leaking features.")] = Leakage()
    gate: Annotated[Gate, Field(description="Limits for promotion.")] = Gate()
    signatures: Annotated[Signatures, Field(description="Who must sign.")] = Signatures()
    follow_up: Annotated[FollowUp, Field(description="Follow-up samples.")] = FollowUp()
    findings: Annotated[
        Findings,
        Field(description="How investigators' findings are read.", exclude_if=is_default(Findings())),
    ] = Findings()
    scoring: Annotated[Scoring, Field(description="How the champion scores.")] = Scoring()
    worklist: Annotated[Worklist, Field(description="What investigators receive.")] = Worklist()
    labels: Annotated[
        dict[Name, Label], Field(description="Wording of features in worklists and notices.")
    ] = {}
    monitoring: Annotated[Monitoring, Field(description="Alert thresholds.")] = Monitoring()
    # These two are not stored: they only say where tables come from, and each table's hash is recorded.
    queries: Annotated[Queries, Field(description="SQL by name, read as `sql:NAME`.", exclude=True)] = {}
    inbox: Annotated[Inbox, Field(description="Queries that replace the inbox's folders.", exclude=True)] = (
        Inbox()
    )
    # Not stored, because it affects no model or decision.
    audit: Annotated[Flagging | None, Field(description="Used only by `fairgate audit`.", exclude=True)] = (
        None
    )

    @property
    def has_baseline(self) -> bool:
        return bool(self.screen or self.screen_column)

    @property
    def person(self) -> tuple[str, ...]:
        """The columns by which a person is looked up, held and erased. Empty if none are named."""
        return self.data.person or self.worklist.person

    def places(self, features: Features) -> list[str]:
        """Return the columns that say where a case is from, for a model with these features."""
        # A submitted model may not use the programme's own places.
        coded = [
            *features.categorical,
            *(features.rules.match if features.rules else ()),
            *self.features.categorical,
        ]
        chosen = (
            filter(is_named_like_a_place, coded) if self.scoring.split_by is None else self.scoring.split_by
        )
        names = [*self.serves, *chosen, *filter(None, [self.worklist.office])]
        spellings = {
            column_key(name): name
            for name in [
                *names,
                *self.worklist.columns,
                *self.serves,
                *self.features.columns,
                *features.columns,
            ]
        }
        return list(dict.fromkeys(spellings[column_key(name)] for name in names))

    @property
    def office(self) -> str | None:
        """The office column for `worklist.limit`. None unless a limit is set by office."""
        if not any(isinstance(limit, dict) for limit in self.worklist.limit.values()):
            return None
        places = self.places(self.features)
        if len(places) > 1 and not self.worklist.office:
            places = [name for name in places if name not in self.serves]
        return self.worklist.office or (places[0] if len(places) == 1 else None)

    def source_of(self, file_name: str) -> str | None:
        """Return the name of the first source whose patterns match a file name."""
        for name, source in self.sources.items():
            if any(fnmatch(file_name.casefold(), pattern.casefold()) for pattern in source.files):
                return name
        return None

    def reading(self, source: str | None) -> Reading:
        """Return the settings for reading a source's files. Its own override those under `data`."""
        own = self.sources[source].model_dump(exclude_defaults=True) if source else {}
        settings = self.data.model_dump() | own
        return Reading(**{name: settings.get(name) for name in Reading.model_fields})

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        errors = error_classes(self.classes)
        for name, outcome in errors.items():
            if (outcome.capacity is None) == (outcome.cases_per_month is None):
                raise ValueError(
                    f"classes.{name} needs one of `capacity` (the share of cases to flag, as in 0.05) "
                    "and `cases_per_month`."
                )
        if sum(outcome.capacity or 0 for outcome in errors.values()) >= 1:
            raise ValueError("the capacities under `classes` must add up to less than 1. Lower them.")
        for code in self.data.pending:
            owner = class_by_code(self.classes).get(code_key(code))
            if owner:
                raise ValueError(f"'{code}' is under both classes.{owner} and data.pending. Keep one.")
        self.gate.check_against(self.classes, self.groups)
        return self

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        errors = error_classes(self.classes)
        for name, limit in self.worklist.limit.items():
            if name not in errors:
                raise ValueError(
                    f"worklist.limit: '{name}' is not an error class.{did_you_mean(name, errors)}"
                )
            if isinstance(limit, dict) and not self.office:
                raise ValueError(
                    f"worklist.limit.{name} is by office. Name that column as `worklist.office`."
                )
        return self

    @model_validator(mode="after")
    def _check_money(self) -> Self:
        by_money = {name: each for name, each in self.classes.items() if each.rank_by == "money"}
        if (by_money or self.review_cost) and not self.data.amount:
            setting = "`rank_by: money`" if by_money else "`review_cost`"
            raise ValueError(f"{setting} needs `data.amount`, the column with the money in error.")
        for name, outcome in by_money.items():
            if not outcome.moves_money:
                raise ValueError(f"classes.{name} is neutral, so it moves no money. Remove its `rank_by`.")
        if by_money and self.training.eliminate:
            raise ValueError(
                "`training.eliminate` would drop the features that tell only an error's size, which "
                "`rank_by: money` needs. Keep one of the two."
            )
        return self

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        data = self.data
        reserved: dict[str | None, str] = {
            attribute.column: f"the column of groups.{name}" for name, attribute in self.groups.items()
        }
        reserved |= dict.fromkeys(data.keep, "under `data.keep`")
        reserved[data.auditor] = "the auditor"
        reserved |= dict.fromkeys(data.person, "the person")
        reserved |= dict.fromkeys(data.id, "the id")
        reserved |= {data.outcome: "the outcome", data.weight: "the sampling weight"}
        reserved[data.amount] = "the amount that the audit found"
        reserved[data.selection.column if data.selection else None] = "how a case was chosen for audit"
        roles = {column_key(column): role for column, role in reserved.items() if column}
        for column in self.features.columns:
            for spelling in (column, *data.aliases.get(column, ())):
                role = roles.get(column_key(spelling))
                if role:
                    raise ValueError(
                        f"'{spelling}' is {role}, so no feature may use it. Remove it from `features`."
                    )
        names = self.features.names
        for name in self.leakage.vouched:
            if name not in names:
                raise ValueError(f"leakage.vouched: '{name}' is not a feature.{did_you_mean(name, names)}")
        return self

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        self.inbox.check_against(self.queries)
        named = [source.repeats.source for source in self.sources.values() if source.repeats]
        for name in [*named, *(self.closing.sources if self.closing else ())]:
            if name not in self.sources:
                raise ValueError(f"'{name}' is not under `sources`.{did_you_mean(name, self.sources)}")
        for name in named:
            if self.sources[name].repeats:
                raise ValueError(f"sources.{name} is repeated by another, so it may not have `repeats` too.")
        return self

    @model_validator(mode="after")
    def _check_screen(self) -> Self:
        """Refuse a baseline rule that cannot be applied, or that uses the audit's own result."""
        features, data = self.features, self.data
        if self.screen and self.screen_column:
            raise ValueError("`screen_column` takes the place of `screen`. Keep one.")
        for rule in self.screen:
            if rule.flag not in error_classes(self.classes):
                raise ValueError(f"screen: '{rule.flag}' is not an error class.")
            for name, condition in rule.when.items():
                if (condition.is_ and name in features.number_names) or (
                    condition.numeric and name in features.category_names
                ):
                    raise ValueError(
                        f"screen: for '{name}', `is` suits categories and `above` suits numbers."
                    )
        found_by_audit = {column_key(name) for name in (data.outcome, data.amount) if name}
        for name in baseline_columns(self):
            if column_key(name) in found_by_audit:
                raise ValueError(
                    f"'{name}' is what the audit found, so today's practice cannot have used it."
                )
            if column_key(name) == column_key(data.period):
                raise ValueError(
                    f"screen: '{name}' is the period, which a rule cannot test. Use another column."
                )
        return self


def baseline_columns(config: Config) -> list[str]:
    """Return the columns that `screen` or `screen_column` needs, other than features."""
    if config.screen_column:
        return [config.screen_column]
    names = dict.fromkeys(name for rule in config.screen for name in rule.when)
    return [name for name in names if name not in config.features.names]
