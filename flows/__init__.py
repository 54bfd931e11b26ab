"""Prefect flows, which put the tasks in order. They take paths and numbers, never claimants' rows.

Each has its own module, because users import it by that path and because its libraries load slowly.
"""
