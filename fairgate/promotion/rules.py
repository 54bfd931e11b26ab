"""The rules of service: pure functions of the ledger and the date."""

from datetime import date

from fairgate.storage.state import Standing, State


def standing(state: State, version: int, day: date) -> Standing:
    """Where a version stands on that day."""
    if version == state.champion and not state.suspended:
        return "expired" if day > state.ends(version) else "champion"
    return state.standing(version)


def why_not_serving(state: State, version: int, day: date) -> str | None:
    """Why this version may not flag people on that day, or None if it may."""
    current = standing(state, version, day)
    return None if current == "champion" else f"Version {version} is {current}, so it may not flag."


def serving(state: State, day: date) -> int | None:
    """The version that may flag people on that day."""
    champion = state.champion
    return champion if champion and why_not_serving(state, champion, day) is None else None
