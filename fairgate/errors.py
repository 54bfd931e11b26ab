"""The errors that Fairgate raises, for a caller to catch."""

from fairgate.core.errors import ConfigError, DataError, FairgateError, HeldError, RecordError, UsageError

__all__ = ["ConfigError", "DataError", "FairgateError", "HeldError", "RecordError", "UsageError"]
