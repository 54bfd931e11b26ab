"""Models of every kind, and the bundle that stores one with its cut-offs."""
