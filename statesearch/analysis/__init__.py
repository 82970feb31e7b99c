"""Judging a selection: held-out scores, stability, relevance and comparisons."""
