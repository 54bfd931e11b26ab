"""Types and constants that the site needs. It may import only from the API, so they are re-exported."""

from fairgate.gate.decision import Decision
from fairgate.gate.wording import display_name
from fairgate.intake.sources import FORMATS, PACKED
from fairgate.promotion.rules import Standing
from fairgate.storage.accounts import MIN_PASSWORD, Account, AccountRole, Draft
from fairgate.storage.casework_figures import Casework
from fairgate.storage.events import (
    CasesScored,
    ChampionRolledBack,
    DecisionMade,
    Entry,
    Event,
    FileReleased,
    HoldReleased,
    ScoringResumed,
    ScoringSuspended,
    VersionSigned,
)
from fairgate.storage.settings import Settings
from fairgate.storage.windows import Range, Window

__all__ = [
    "FORMATS",
    "MIN_PASSWORD",
    "PACKED",
    "Account",
    "AccountRole",
    "CasesScored",
    "Casework",
    "ChampionRolledBack",
    "Decision",
    "DecisionMade",
    "Draft",
    "Entry",
    "Event",
    "FileReleased",
    "HoldReleased",
    "Range",
    "ScoringResumed",
    "ScoringSuspended",
    "Settings",
    "Standing",
    "VersionSigned",
    "Window",
    "display_name",
]
