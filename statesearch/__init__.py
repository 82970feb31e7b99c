"""Feature selection as a search through a space of subsets."""
