"""Features that take one programme's rules to make. Only a config names one: no package imports them."""
