"""Scoring, monitoring and the delivery of alerts."""

from fairgate.config.base import Section


class Monitoring(Section):
    pass
