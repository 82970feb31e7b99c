"""The words that a plugin author touches: subsets, states, operators and scorers."""
