"""Splits, metrics and standard errors, for inner and outer folds alike."""
