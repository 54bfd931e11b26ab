"""Write the reference part of docs/api.md from the API's docstrings: `python -m tests.api_reference`."""

import inspect
import re
from collections import Counter
from dataclasses import dataclass

import fairgate
from fairgate.analysis.backtest import Backtest
from fairgate.analysis.explore import Exploration
from fairgate.api import results
from fairgate.api.alerts import Alerts, AlertView
from fairgate.api.audits import AuditMethods
from fairgate.api.cases import CaseMethods
from fairgate.api.follow_up import FollowUpMethods
from fairgate.api.models import ModelMethods
from fairgate.api.operations import Operations
from fairgate.api.record import ProgrammeRecord
from fairgate.followup.results import FindingsResult, SampleResult
from fairgate.gate.decision import Decision
from fairgate.intake.results import BatchResult
from fairgate.ops.doctor import Diagnosis
from fairgate.ops.status import Service, Status
from fairgate.promotion.service import ServiceChange
from fairgate.record.move import Copied
from fairgate.record.verify import Verification
from fairgate.scoring.results import KeptScore, ListWithdrawal, Release, ScoreResult, Trial
from fairgate.storage.accounts import Accounts
from tests.support import ROOT

PATH = ROOT / "docs" / "api.md"
START, END = "<!-- Written by `python -m tests.api_reference`. -->\n", "<!-- End of the written part. -->\n"
SECTIONS = {
    "Audits and erasure": ("", AuditMethods),
    "Models": ("", ModelMethods),
    "Cases": ("", CaseMethods),
    "Follow-up": ("", FollowUpMethods),
    "The workspace": ("", fairgate.Programme),
    "Alerts": ("alerts.", Alerts),
    "The record": ("record.", ProgrammeRecord),
    "Operations": ("operations.", Operations),
    "Accounts": ("accounts.", Accounts),
}
FUNCTIONS = {
    f"fairgate.{name}": getattr(fairgate, name)
    for name in ("open", "audit", "simulate_audits", "simulate_claims")
}
RESULTS = [
    *(BatchResult, results.ClosedYear, results.Erasure, results.Hold, ListWithdrawal),
    *(results.DecisionResult, results.Review, Trial, Service, results.Signing, results.Retest, Status),
    *(ScoreResult, results.HeldFile, Release, KeptScore, results.Monitoring, AlertView, ServiceChange),
    *(SampleResult, results.FollowUpProgress, FindingsResult),
    *(Verification, Diagnosis, Copied, Backtest, Exploration),
]
# The other methods of Accounts keep the site's sessions, and a decision's other fields fill its report.
ACCOUNT_METHODS = ("all", "set", "change_password", "remove")
DECISION_FIELDS = (
    "version verdict promoted obstacle test_year train_years submitted findings classes checks practice "
    "provenance"
)


@dataclass
class Docstring:
    """The parts of a docstring in Google's style."""

    summary: str
    args: list[tuple[str, str]]
    returns: str
    raises: list[tuple[str, str]]


def parse(function):
    summary, *rest = re.split(
        r"^(Args|Returns|Raises):\n", inspect.getdoc(function) or "", flags=re.MULTILINE
    )
    sections = dict(zip(rest[::2], rest[1::2], strict=True))

    def items(title):
        found = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", sections.get(title, ""), re.MULTILINE)
        return [(name, " ".join(text.split())) for name, text in found]

    returns = " ".join(sections.get("Returns", "").split())
    return Docstring(" ".join(summary.split("\n\n")[0].split()), items("Args"), returns, items("Raises"))


def methods_of(prefix, owner):
    return {
        prefix + name: member
        for name, member in vars(owner).items()
        if inspect.isfunction(member)
        and (name in ACCOUNT_METHODS if owner is Accounts else not name.startswith("_"))
    }


def public_methods():
    """Every method of a programme, by the name that follows `programme.`."""
    return {name: each for section in SECTIONS.values() for name, each in methods_of(*section).items()}


def parameters_of(function):
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def as_called(name, function):
    """A function's name with its parameters and their defaults."""
    written = (
        each.name if each.default is each.empty else f"{each.name}={each.default!r}"
        for each in parameters_of(function)
    )
    return f"{name}({', '.join(written)})".replace("'", '"')


def result_type(function):
    """The return annotation without its modules, or nothing for None."""
    annotation = inspect.signature(function).return_annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return "" if annotation is None else re.sub(r"(\w+\.)+", "", text)


def _entry(name, function, shared):
    doc = parse(function)
    returns = f" → `{result_type(function)}`" if result_type(function) else ""
    yield f"- `{as_called(name, function)}`{returns}: {doc.summary}"
    yield from (f"  `{each[0]}`: {each[1]}" for each in doc.args if each not in shared)
    yield from (f"  **{each[0]}**: {each[1]}" for each in doc.raises if each not in shared)


def fields_of(result):
    fields = list(getattr(result, "model_fields", None) or inspect.get_annotations(result))
    if issubclass(result, Decision):
        fields = [
            name for name in fields if name in DECISION_FIELDS.split() or name not in Decision.model_fields
        ]
    if result is not Service and issubclass(result, Service):
        return [name for name in fields if name not in Service.model_fields]
    derived = {Service: ["suspended"], Verification: ["ok"], Diagnosis: ["ok"]}
    return list(dict.fromkeys([*fields, *derived.get(result, [])]))


def _reference():
    docs = list(map(parse, public_methods().values()))
    args = [item for item, count in Counter(item for doc in docs for item in doc.args).items() if count > 1]
    raises = [
        item for item, count in Counter(item for doc in docs for item in doc.raises).items() if count > 2
    ]
    yield "\n### What methods share\n"
    yield from (f"- `{name}`: {text}" for name, text in args)
    yield "\nWhere they apply, these errors are not repeated below:\n"
    yield from (f"- **{name}**: {text}" for name, text in raises)
    sections = {title: methods_of(*section) for title, section in SECTIONS.items()}
    for title, functions in (sections | {"Functions": FUNCTIONS}).items():
        yield f"\n### {title}\n"
        for name, function in functions.items():
            yield from _entry(name, function, {*args, *raises})
    yield "\n### Fields of results\n"
    for result in RESULTS:
        extends = " (a `Service`)" if result is not Service and issubclass(result, Service) else ""
        yield f"- `{result.__name__}`{extends}: {', '.join(fields_of(result))}"
    yield ""


def api_page():
    """The page as it should be: its own prose, around a fresh reference."""
    before, _, rest = PATH.read_text(encoding="utf-8").partition(START)
    return before + START + "\n".join(_reference()) + "\n" + END + rest.partition(END)[2]


if __name__ == "__main__":
    PATH.write_text(api_page(), encoding="utf-8")
