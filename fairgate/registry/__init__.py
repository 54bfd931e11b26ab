"""Keep MLflow's registry in step with the ledger, and serve models from it."""
