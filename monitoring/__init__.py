"""Drift, disparity and realised recall, and their reports in Evidently."""
