"""The `fairgate` command."""

from fairgate.cli.app import main

__all__ = ["main"]
