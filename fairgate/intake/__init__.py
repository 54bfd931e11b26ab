"""From an agency's files to typed rows and features."""
