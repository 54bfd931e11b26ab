"""Backtests, descriptions of the audits, and the learners that only they use."""
