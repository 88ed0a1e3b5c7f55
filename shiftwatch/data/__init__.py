"""Sources in, typed rows out: reading, column roles, profiles and sampling."""
