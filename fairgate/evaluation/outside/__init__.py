"""Audit a model or a process that Fairgate did not build. This needs no workspace, Prefect or MLflow."""

from fairgate.evaluation.outside.assess import assess_outside, audit
from fairgate.evaluation.outside.settings import AuditSettings

__all__ = ["AuditSettings", "assess_outside", "audit"]
