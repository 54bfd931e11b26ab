"""Prefect tasks: retries and artifacts around the steps."""
