"""Set a workspace up, run its services and see how it stands."""
