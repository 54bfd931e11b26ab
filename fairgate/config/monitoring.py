"""What raises an alert."""

from typing import Annotated

from pydantic import Field, PositiveInt

from fairgate.config.base import Section, Share


class Monitoring(Section):
    false_alarms: Annotated[
        float, Field(gt=0, le=0.2, description="Greatest chance of any alert in twelve unchanged months.")
    ] = 0.05
    min_shift: Annotated[
        Share, Field(description="Least distance between two distributions that is worth an alert.")
    ] = 0.07
    min_share: Annotated[Share, Field(description="Least change in blanks or new codes that is.")] = 0.05
    flag_rate_factor: Annotated[
        float, Field(gt=1, description="Least factor between flag rate and capacity that is.")
    ] = 1.25
    recall_drop: Annotated[Share, Field(description="Least fall in recall that is.")] = 0.05
    windows: Annotated[
        PositiveInt, Field(description="Months over which disparity is added up, with each person once.")
    ] = 12
    late_days: Annotated[
        PositiveInt,
        Field(
            description="Alert when an office's file is this many days behind the month's first.",
            # Older records lack this setting, and their hashes must not change.
            exclude_if=lambda days: days == 14,
        ),
    ] = 14
    audits_every_days: Annotated[
        PositiveInt | None, Field(description="Alert when no audits have come for this long.")
    ] = None
    cases_every_days: Annotated[
        PositiveInt | None, Field(description="Alert when no window has been monitored for this long.")
    ] = None
