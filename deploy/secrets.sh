#!/bin/sh
# Print new secrets for compose.yaml: (umask 077; sh deploy/secrets.sh > deploy/.env)
set -eu
for name in POSTGRES_PASSWORD RECORDS_PASSWORD PREFECT_DB_PASSWORD MLFLOW_DB_PASSWORD S3_ACCESS_KEY S3_SECRET_KEY \
  PREFECT_PASSWORD MLFLOW_PASSWORD MLFLOW_SECRET_KEY METRICS_TOKEN; do
  echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done
