"""The headings of each regulatory framework, with the topics that go under each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fairgate.record.assessment.topics import Block, Topics

Framework = Literal["eu", "us"]


@dataclass(frozen=True)
class Section:
    heading: str
    topics: Sequence[Callable[[Topics], Iterator[Block]]] = ()
    to_write: str = ""
    """What the agency must write itself, because the record cannot supply it."""
    level: int = 2


@dataclass(frozen=True)
class Outline:
    source: str
    sections: Sequence[Section]


_ANNEX_IV = [
    Section("Annex IV: technical documentation", level=1),
    Section(
        "1. General description of the AI system",
        [Topics.purpose, Topics.software],
        "who the provider is; the systems and hardware that it runs with; the form in which it is put into "
        "service; and the instructions for those who use it.",
    ),
    Section("2. The elements of the system, and how it was developed"),
    Section("2(a) Methods and steps", [Topics.method], level=3),
    Section(
        "2(b) Design",
        [Topics.design, Topics.alternatives],
        "why these classes, capacities and features were chosen, and the trade-offs that were accepted.",
        level=3,
    ),
    Section("2(c) Architecture and computing resources", [], "how it is deployed, and on what.", level=3),
    Section(
        "2(d) Data",
        [Topics.data],
        "how the sample was drawn, how auditors decide an outcome, and any known bias in their work.",
        level=3,
    ),
    Section("2(e) Human oversight", [Topics.oversight], "whether these measures suffice.", level=3),
    Section("2(f) Changes that are determined in advance", [Topics.reassessment], level=3),
    Section("2(g) Validation and testing", [Topics.testing, Topics.signature], level=3),
    Section(
        "2(h) Cybersecurity", [], "the measures that protect the data, the record and the site.", level=3
    ),
    Section(
        "3. Monitoring, functioning and control",
        [Topics.accuracy, Topics.groups, Topics.limits],
        "other outcomes that can be foreseen and are not intended.",
    ),
    Section(
        "4. Appropriateness of the performance metrics", [Topics.metrics], "why these limits suit this use."
    ),
    Section("5. Risk management system", [], "the agency's system under Article 9."),
    Section(
        "6. Changes through the lifecycle", [Topics.changes], "changes that were made outside this record."
    ),
    Section("7. Harmonised standards", [], "the standards applied, or the solutions adopted in their place."),
    Section("8. EU declaration of conformity", [], "attach it, if one has been drawn up under Article 47."),
    Section(
        "9. Post-market monitoring",
        [Topics.monitoring, Topics.from_flag_to_appeal],
        "the monitoring plan under Article 72.",
    ),
]

_ARTICLE_27 = [
    Section("Article 27: fundamental rights impact assessment", level=1),
    Section(
        "(a) The processes in which it will be used",
        [Topics.purpose],
        "what happens to a case from its flag to a decision.",
    ),
    Section("(b) Period and frequency of use", [Topics.period], "how often cases are scored."),
    Section(
        "(c) The persons and groups likely to be affected",
        [Topics.people],
        "groups that are affected but are not recorded in the data.",
    ),
    Section(
        "(d) Specific risks of harm",
        [Topics.risks],
        "what an investigation costs a person, and the risks to privacy and other rights.",
    ),
    Section("(e) Human oversight measures", [Topics.oversight], "who holds these roles, and their training."),
    Section(
        "(f) Measures if the risks materialise",
        [Topics.stopping, Topics.appeal],
        "internal governance, redress for those harmed, and the notice to the market surveillance authority.",
    ),
]

_M_25_21 = [
    Section(
        "(i) Pre-deployment testing",
        [Topics.testing, Topics.metrics, Topics.accuracy, Topics.groups],
        "the plan to mitigate the risks that these tests leave.",
        level=1,
    ),
    Section("(ii) AI impact assessment", level=1),
    Section(
        "A. Intended purpose and expected benefit",
        [Topics.purpose, Topics.benefit],
        "the expected effect on costs and on claimants' experience.",
    ),
    Section(
        "B. Quality and appropriateness of the data and the model",
        [Topics.data, Topics.people, Topics.method, Topics.design, Topics.software],
        "how the sample was drawn, its fitness for this purpose, and whether it will be published as open "
        "data.",
    ),
    Section(
        "C. Potential impacts",
        [Topics.risks, Topics.limits, Topics.alternatives],
        "the impacts on privacy, civil rights and civil liberties of using it and of not using it; any "
        "privacy impact assessment or waiver; and the planned mitigation.",
    ),
    Section(
        "D. Reassessment scheduling and procedures",
        [Topics.period, Topics.reassessment, Topics.changes],
        "when this assessment will be updated.",
    ),
    Section("E. Related costs analysis", [], "the direct costs, and any expected savings."),
    Section(
        "F. Results of independent review",
        [],
        "the concerns and comments of a reviewer who took no part in the development.",
    ),
    Section("G. Risk acceptance", [Topics.signature], "the signature of the person who accepts the risk."),
    Section(
        "(iii) Ongoing monitoring",
        [Topics.monitoring, Topics.from_flag_to_appeal],
        "who acts on an alert, and how soon.",
        level=1,
    ),
    Section("(iv) Human training and assessment", [], "how those who act on flags are trained.", level=1),
    Section(
        "(v) Human oversight, intervention and accountability",
        [Topics.oversight, Topics.stopping],
        "who holds these roles.",
        level=1,
    ),
    Section("(vi) Remedies or appeals", [Topics.appeal], "how soon a person reviews an appeal.", level=1),
    Section(
        "(vii) Feedback from end users and the public", [], "who was consulted, and what changed.", level=1
    ),
]

OUTLINES: dict[Framework, Outline] = {
    "eu": Outline(
        "Annex IV and Article 27(1) of Regulation (EU) 2024/1689, the AI Act", [*_ANNEX_IV, *_ARTICLE_27]
    ),
    "us": Outline("section 4(b) of the US Office of Management and Budget's memorandum M-25-21", _M_25_21),
}
