"""The Python API. The command line and the review site use nothing else."""

from fairgate.api.programme import Programme

__all__ = ["Programme"]
