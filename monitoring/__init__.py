"""Drift and disparity tests, Evidently reports and alerts."""
