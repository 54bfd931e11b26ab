"""Fit, calibrate and bundle a candidate."""
