"""What MLflow's pages say of a programme and a version, in Markdown."""

import re
from urllib.parse import quote

from fairgate.gate.decision import Decision
from fairgate.gate.results import Check
from fairgate.model.bundle import Manifest
from fairgate.registry.figures import worst_checks
from fairgate.registry.model_files import input_columns

_LENGTH = 5000
"""The most that MLflow stores."""
_COLUMNS_SHOWN = 40

PROGRAMME = (
    "Picks benefit cases for a person to review. Fairgate's ledger decides which version may flag, and the "
    "alias `champion` follows it. Any other version refuses to predict, wherever the alias is moved."
)


def describe_version(decision: Decision, manifest: Manifest, flow_run_url: str | None) -> str:
    origin = decision.origin
    # MLflow's tables show the first few words, and a run's page the first paragraph.
    opening = (
        f"Tested on {decision.cases:,} audits of {decision.test_year}, with the verdict "
        f"**{decision.verdict}**. {_text(origin[0].upper() + origin[1:])}."
    )
    if decision.about.simulated:
        opening += " **The data is simulated.**"
    if flow_run_url:
        opening += f" [Open its Prefect run]({quote(flow_run_url, safe=':/?=&%#')})."
    paragraphs = [
        opening,
        "The version's tag `fairgate.may_flag` says whether it is in service. The evidence is `report.html`, "
        "among the run's artifacts.",
    ]
    if decision.about.purpose:
        paragraphs.append(f"**Purpose:** {_text(decision.about.purpose)}")
    if decision.about.owner:
        paragraphs.append(f"**Owner:** {_text(decision.about.owner)}")
    paragraphs.append(_inputs(manifest))
    if checks := worst_checks(decision):
        paragraphs.append("**The worst group in each block test:**")
        paragraphs.append("\n".join(map(_check_line, checks)))
    whole = "\n\n".join(paragraphs)
    return whole if len(whole) <= _LENGTH else whole[: _LENGTH - 3].rpartition("\n")[0] + "\n\n…"


def _inputs(manifest: Manifest) -> str:
    columns = input_columns(manifest)
    shown = [
        f"{_text(each.name)} ({each.kind})"
        if each.required
        else f"{_text(each.name)} ({each.kind}, optional)"
        for each in columns[:_COLUMNS_SHOWN]
    ]
    if len(columns) > _COLUMNS_SHOWN:
        shown.append(f"and {len(columns) - _COLUMNS_SHOWN} more that the file MLmodel lists")
    return (
        f"**Inputs:** {', '.join(shown)}. The schema lists none, because MLflow would then drop a column "
        "whose name differs in letter case."
    )


def _check_line(check: Check) -> str:
    ratio = "no finite ratio" if check.value is None else f"ratio {check.value:.2f}"
    subject = f"{check.class_}, {check.test.replace('_', ' ')}, by {check.attribute}"
    groups = f"{check.group} against {check.reference}"
    return f"- {_text(subject)}: {_text(groups)}, {ratio} ({check.status})"


def _text(given: str) -> str:
    """A user's words, with whatever Markdown would act on written as character references."""
    return re.sub(r"[\\`*\[\]<>&|~\r\n]|(?<!\w)_", lambda match: f"&#{ord(match[0])};", given)
