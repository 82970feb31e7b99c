"""The filter `distance`."""
