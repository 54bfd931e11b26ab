"""Verify the record, and export copies of it."""
