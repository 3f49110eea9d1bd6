"""A regular package, so that cluster workers import these modules and no others named `tests`."""
