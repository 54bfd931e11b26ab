"""From files as agencies have them to typed rows."""
