"""How often a follow-up sample of the advised size settles its check, on simulated count tables.

python -m benchmarks.sample_advice [TRIALS]
"""

import sys

import numpy as np

from benchmarks.count_tables import POLICY, Truth, evidence, judged
from benchmarks.gate_targets import AUDITS, CASELOAD, DOUBLED, FAIR, follow_up_tallies
from benchmarks.tables import print_table
from fairgate.config.service import FollowUp
from fairgate.gate.alpha_spending import allocate_look
from fairgate.gate.power import Outlook

TRIALS = 400


def trial(truth: Truth, generator: np.random.Generator) -> tuple[float, bool] | None:
    """Return the chance that was promised for one open check, and whether it was settled."""
    audits, caseload = truth.draw(AUDITS, generator), truth.draw(CASELOAD, generator)
    outlook = Outlook(judged(evidence(audits, caseload)), POLICY, FollowUp().others, CASELOAD)
    is_fair = truth is FAIR
    advised = [
        (check, size)
        for check, each in zip(outlook.open_checks, outlook.prospects(), strict=True)
        if (size := each.to_clear if is_fair else each.to_show_doubling)
        if is_fair or truth.ratios[check.name] > 1.9
    ]
    if not advised:
        return None
    check, size = advised[generator.integers(len(advised))]
    followed = follow_up_tallies(truth, size, generator)
    result = judged(evidence(audits, caseload, followed), allocate_look("own sample", 1))
    status = next(each.status for each in result.checks if each.name == check.name)
    promised = outlook.power_to_clear if is_fair else outlook.power_to_detect_doubling
    return promised(check, size), status == ("pass" if is_fair else "fail")


def measure(truth: Truth, trials: int) -> list[str]:
    generator = np.random.default_rng(0)
    results = [each for _ in range(trials) if (each := trial(truth, generator))]
    return [str(len(results)), *(f"{share:.1%}" for share in np.mean(results, axis=0))]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else TRIALS
    truths = {"To clear a fair group": FAIR, "To fail a doubled rate": DOUBLED}
    rows = ([name, *measure(truth, count)] for name, truth in truths.items())
    print_table(["Advice", "Trials with advice", "Promised", "Settled"], rows)
