"""Settings of the leak check, which finds features that give the outcome away."""

from typing import Annotated

from pydantic import Field

from fairgate.config.base import Name, Section


class Leakage(Section):
    vouched: Annotated[
        dict[Name, Name], Field(description="Features known before the audit, each with the reason why.")
    ] = {}
