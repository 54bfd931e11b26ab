"""Ingest audits, read them back and erase them, and read files of unaudited cases."""
