"""Prefect tasks, one for each stage. They add retries, logs and artifacts to work that is done elsewhere.

They are split by flow, so that a flow imports only the slow libraries that it uses.
"""
