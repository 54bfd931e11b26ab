"""From arrays to the numbers that a check holds."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def tidy(value: "ArrayLike") -> float:
    """Round to twelve digits, so that the order of adding weights cannot move a value across a limit."""
    return float(f"{float(value):.12g}")  # type: ignore[arg-type]


def finite(value: "ArrayLike") -> float | None:
    """Round as `tidy` does, but give None for NaN or infinity."""
    number = tidy(value)
    return number if math.isfinite(number) else None


def audits_to_add(cases: int, *, width: float, room: float) -> int | None:
    """About how many more audits would shrink an interval's `width` to `room`, if the estimate held."""
    if not (room > 0 and math.isfinite(width)):
        return None
    more = max(cases * ((width / room) ** 2 - 1), 10)
    # Rounded up to two significant digits, and at least to tens.
    step = 10 ** max(math.floor(math.log10(more)) - 1, 1)
    return int(math.ceil(more / step) * step)


def with_repeats(more: int, cases: int, repeats: float) -> int | None:
    """Correct `audits_to_add` for a design effect, `repeats`, whose excess over 1 grows with the audits.

    Returns None if the same people could never tell that much.
    """
    growth = 1 + more / cases
    room = repeats - growth * (repeats - 1)
    return audits_to_add(cases, width=math.sqrt(growth), room=math.sqrt(max(room, 0)))
