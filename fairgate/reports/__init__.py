"""Self-contained pages, and their exports."""
