"""The promotion gate: statistical checks that turn count tables into a verdict."""
