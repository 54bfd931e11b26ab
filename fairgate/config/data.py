"""How audit files are read, and what their columns mean."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fairgate.config.base import Name, Section, Share
from fairgate.config.codes import Code


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


class Reading(Section):
    """Settings for any file, whichever command reads it."""

    missing: Annotated[tuple[Code, ...], Field(description="Values that mean blank.")] = ()
    sheet: Name | None = None


class Data(Reading):
    id: Annotated[tuple[Name, ...], BeforeValidator(_as_list)] = ()
    period: Name
    year_starts: Annotated[int, Field(ge=1, le=12)] = 1
    outcome: Name
    weight: Name | None = None
    max_quarantine: Share = 0.02
