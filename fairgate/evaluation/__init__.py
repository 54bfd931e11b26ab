"""Evaluate a model on audited cases: predictions, count tables and assessments."""
