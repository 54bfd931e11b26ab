"""The plain values that the API gives and takes, for the site to name. Nothing here does any work."""

from fairgate.gate.decision import Decision
from fairgate.gate.wording import display_name
from fairgate.intake.sources import FORMATS, PACKED
from fairgate.promotion.rules import Standing
from fairgate.storage.accounts import MIN_PASSWORD, Account, AccountRole
from fairgate.storage.casework_figures import Casework
from fairgate.storage.data_events import FileReleased, Released, Scored
from fairgate.storage.drafts import Draft
from fairgate.storage.events import DecisionMade, Entry, Event, Resumed, RolledBack, Signed, Suspended
from fairgate.storage.settings import Settings
from fairgate.storage.windows import Range, Window

__all__ = [
    "FORMATS",
    "MIN_PASSWORD",
    "PACKED",
    "Account",
    "AccountRole",
    "Casework",
    "Decision",
    "DecisionMade",
    "Draft",
    "Entry",
    "Event",
    "FileReleased",
    "Range",
    "Released",
    "Resumed",
    "RolledBack",
    "Scored",
    "Settings",
    "Signed",
    "Standing",
    "Suspended",
    "Window",
    "display_name",
]
