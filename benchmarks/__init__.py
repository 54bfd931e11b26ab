"""Measurements with known truth or a peer. Each module prints a Markdown table."""
