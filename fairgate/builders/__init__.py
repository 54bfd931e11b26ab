"""Features that depend on one programme's rules. A config names a builder, and no package imports one."""
