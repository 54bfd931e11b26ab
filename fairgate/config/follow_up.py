"""How follow-up samples are drawn."""

from typing import Annotated

from pydantic import Field

from fairgate.config.base import Name, Section


class FollowUp(Section):
    others: Annotated[
        float,
        Field(ge=0.05, le=0.5, description="Share of a sample that is not flagged, to keep auditors blind."),
    ] = 0.2
    more_from_small_groups: Annotated[
        Name | None,
        Field(description="The reason why people may be chosen by their group. Without one, they are not."),
    ] = None
