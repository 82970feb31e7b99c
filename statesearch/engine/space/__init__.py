"""Which subsets exist: settings, constraints, and the map of features."""
