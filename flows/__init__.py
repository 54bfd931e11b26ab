"""Prefect flows: the only place that orders the stages. They take paths and numbers, never rows."""
