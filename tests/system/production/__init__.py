"""PostgreSQL, S3, MLflow, Prefect, a worker and Dask, with authentication on. These tests share them."""
