"""Rates, ratios and intervals: pure functions of counts."""
