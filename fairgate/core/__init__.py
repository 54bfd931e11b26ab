"""Basics that every package uses: errors, records, the clock, progress and process settings."""
