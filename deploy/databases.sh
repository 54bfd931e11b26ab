#!/bin/sh
# A database and a role for each service, so that neither Prefect nor MLflow can touch the ledger.
psql --username postgres --set ON_ERROR_STOP=1 --set records="$RECORDS_PASSWORD" \
  --set prefect="$PREFECT_DB_PASSWORD" --set mlflow="$MLFLOW_DB_PASSWORD" <<'SQL'
CREATE ROLE fairgate LOGIN PASSWORD :'records';
CREATE ROLE prefect LOGIN PASSWORD :'prefect';
CREATE ROLE mlflow LOGIN PASSWORD :'mlflow';
CREATE DATABASE fairgate OWNER fairgate;
CREATE DATABASE prefect OWNER prefect;
CREATE DATABASE mlflow OWNER mlflow;
REVOKE CONNECT ON DATABASE fairgate, prefect, mlflow FROM PUBLIC;
SQL
