"""MLflow's copy of what the ledger says."""
