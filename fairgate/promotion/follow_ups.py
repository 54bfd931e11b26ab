"""What the ledger says of the follow-up samples on a model. Pure, as `rules` is."""

from collections.abc import Collection

from fairgate.promotion.precedence import twins_of
from fairgate.storage.follow_up_events import SampleDrawn
from fairgate.storage.state import State


def results_of(state: State, sample: int) -> int:
    """How many of a sample's cases have been given a result."""
    return sum(each.new for each in state.findings.values() if each.sample == sample)


def samples_drawn_for(state: State, versions: Collection[int]) -> list[SampleDrawn]:
    return [each for each in state.samples.values() if each.version in versions]


def open_samples(state: State, version: int) -> list[str]:
    """What a signer must be told of samples on these trees that the report does not hold in full."""
    seen = state.decision(version).findings
    versions = [version, *(twin.version for twin in twins_of(state, version))]
    points = []
    for sample in samples_drawn_for(state, versions):
        drawn = f"Follow-up sample {sample.sample} was drawn for version {sample.version}"
        if any(
            each.sample == sample.sample and each.findings not in seen for each in state.findings.values()
        ):
            points.append(
                f"{drawn}, which has the same trees. Its results are not in this report: read theirs."
            )
        elif missing := sample.cases - results_of(state, sample.sample):
            points.append(f"{drawn}, and {missing:,} of its {sample.cases:,} results are still outstanding.")
    return points
