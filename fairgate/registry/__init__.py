"""MLflow, which follows the ledger."""
