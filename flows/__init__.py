"""Prefect flows: the order of the steps. They take paths and numbers, never rows."""
