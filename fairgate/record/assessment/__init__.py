"""A draft assessment of one version for a regulator, as a Word document."""
