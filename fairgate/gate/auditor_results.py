"""How far auditors differ on like cases. It names no auditor, and no check rests on it."""

from collections.abc import Iterator

from fairgate.core.records import Record
from fairgate.gate.wording import spoken


class StrictShare(Record):
    """A group whose audits go to the stricter auditors more often than its reference's do, or less often."""

    attribute: str
    group: str
    reference: str
    share: float
    reference_share: float


class AuditorSpread(Record):
    """The rates at which auditors would find an error, if all had the same mix of cases."""

    auditors: int
    audits: int
    rate: float
    spread: float
    """The standard deviation of their rates, after taking out what chance would give."""
    spread_high: float
    """Its upper 95% confidence limit."""
    lenient: float
    strict: float
    """The rates at the 10th and 90th percentiles, drawn toward the mean to allow for chance."""
    p_value: float
    differ: bool
    uneven: tuple[StrictShare, ...]


class AuditorEffect(Record):
    errors: tuple[str, ...]
    """The classes that count as finding an error."""
    least_audits: int
    """Auditors with fewer are left out."""
    unnamed: bool
    """Whether some audits name no auditor. They are left out too."""
    measured: AuditorSpread | None
    """None if fewer than two auditors could be compared."""

    @property
    def differ(self) -> bool:
        return self.measured is not None and self.measured.differ

    def sentences(self) -> Iterator[str]:
        yield from self._spread()
        if self.unnamed:
            yield (
                "Audits that name no auditor were left out. If they were stored before `data.auditor` was "
                "set, ingest their files again."
            )

    def _spread(self) -> Iterator[str]:
        found, error = self.measured, " or ".join(map(spoken, self.errors))
        if found is None:
            yield (
                "Auditors could not be compared: too few errors were found, or fewer than two auditors have "
                f"{self.least_audits} audits."
            )
            return
        basis = f"This rests on {found.audits:,} audits by {found.auditors:,} auditors."
        if not found.differ:
            yield (
                f"Auditors do not differ beyond chance in how often they find {error} in like cases. Around "
                f"their mean of {found.rate:.1%}, a standard deviation of up to "
                f"{100 * found.spread_high:.1f} points is not ruled out. {basis}"
            )
            return
        yield (
            f"Auditors differ beyond chance. In like cases a lenient one finds {error} in "
            f"{found.lenient:.1%}, and a strict one in {found.strict:.1%}. The standard deviation is "
            f"{100 * found.spread:.1f} points. {basis} Models learn from these audits, and the gate takes "
            "them as the truth."
        )
        for each in found.uneven:
            yield (
                f"The stricter auditors make {each.share:.0%} of the audits of “{each.group}” "
                f"({spoken(each.attribute)}), against {each.reference_share:.0%} for “{each.reference}”. "
                "So the two groups' error rates may differ because of who audits them."
            )
        if not found.uneven:
            yield "No group is shown to meet the stricter auditors more often than its reference does."
