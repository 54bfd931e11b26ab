"""The one way into Fairgate, for notebooks, the command line and the review site."""

from fairgate.api.programme import Programme

__all__ = ["Programme"]
