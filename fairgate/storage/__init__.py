"""A workspace's records and files."""
