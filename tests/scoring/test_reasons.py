import numpy as np
import pytest

from fairgate.config.service import Label
from fairgate.gate.results import ClassResult
from fairgate.scoring.reasons import Wording
from fairgate.scoring.reference import TypicalRange
from fairgate.scoring.results import control_cases_needed

USUAL = TypicalRange(median=20, ceilings={9: 40, 8: 30}, floors={9: 5, 8: 10})
WORDING = Wording(
    labels={
        "wage": Label(label="base-period wage", unit="$"),
        "worked": Label(unit="hours"),
        "why_left": Label(codes={"Q": "quit"}),
    },
    usual=dict.fromkeys(["wage", "worked", "claim_date"], USUAL),
    dates=("claim_date",),
)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("wage", 36147.0, "base-period wage of $36,147 is higher than in 9 of 10 cases"),
        ("wage", 40.0, "base-period wage of $40 is higher than in 8 of 10 cases"),
        ("wage", -3.0, "base-period wage of -$3 is lower than in 9 of 10 cases"),
        ("wage", np.nan, "base-period wage is blank"),
        ("worked", 22.5, "worked is 22.5 hours (about 20 hours is typical)"),
        ("claim_date", 70.0, "claim date of 70 days before the period is earlier than in 9 of 10 cases"),
        ("why_left", "q", "why left is quit"),
        ("why_left", np.nan, "why left is blank"),
        ("job_contacts", 0.0, "job contacts is 0"),
    ],
)
def test_a_reason_in_words(name, value, expected):
    assert WORDING.reason(name, value) == expected


def test_the_control_sample_that_is_asked_for_gives_the_promised_margin():
    result = ClassResult.model_construct(error_rate=0.1, recall=1 / 3)
    cases = control_cases_needed({"over": result})["over"]
    generator = np.random.default_rng(0)
    errors = generator.binomial(cases, 0.1, 20_000)
    recalls = generator.binomial(errors, 1 / 3) / errors
    assert (abs(recalls - 1 / 3) <= 0.1).mean() == pytest.approx(0.95, abs=0.01)
