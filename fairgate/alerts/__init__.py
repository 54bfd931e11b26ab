"""Raise, resolve and deliver alerts."""
