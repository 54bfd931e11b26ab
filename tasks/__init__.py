"""Prefect tasks, one for each stage. They add retries, logs and artifacts, and leave the work to others."""
