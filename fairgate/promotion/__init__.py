"""Which model version may flag people, and what was signed for it."""
