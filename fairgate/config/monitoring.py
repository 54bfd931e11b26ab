"""Scoring and monitoring."""

from typing import Annotated

from pydantic import Field, PositiveInt

from fairgate.config.base import Section, Share


class Scoring(Section):
    control: Annotated[Share, Field(description="Share of all cases to mark as a random control sample.")] = 0
    months: Annotated[PositiveInt, Field(description="How long a promotion lasts.")] = 18
    warn_days: Annotated[PositiveInt, Field(description="Days before its end at which alerts begin.")] = 60


class Monitoring(Section):
    false_alarms: Annotated[
        float, Field(gt=0, le=0.2, description="Most that unchanged windows may raise any alert.")
    ] = 0.05
    min_shift: Annotated[
        Share, Field(description="Least distance between two distributions that is worth an alert.")
    ] = 0.07
    min_share: Annotated[Share, Field(description="Least change in blanks or new codes that is.")] = 0.05
    flag_rate_factor: Annotated[
        float, Field(gt=1, description="Least factor between flag rate and capacity that is.")
    ] = 1.25
    recall_drop: Annotated[Share, Field(description="Least fall in recall that is.")] = 0.05
    windows: Annotated[PositiveInt, Field(description="Windows over which disparity is added up.")] = 12
    audits_every_days: Annotated[
        PositiveInt | None, Field(description="Alert when no audits have come for this long.")
    ] = None
    cases_every_days: Annotated[
        PositiveInt | None, Field(description="Alert when no window has been monitored for this long.")
    ] = None
