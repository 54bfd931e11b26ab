"""Great Expectations suites built from the config, and validation with them."""
