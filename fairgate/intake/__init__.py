"""Read agencies' files, in any supported format, into typed rows."""
