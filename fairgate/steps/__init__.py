"""The steps of each job, as plain functions on a workspace."""
