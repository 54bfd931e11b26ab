"""From a model and cases to predictions, evidence and an assessment."""
