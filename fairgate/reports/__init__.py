"""Self-contained pages and spreadsheets."""
