"""Searches that cover every subset within bounds, and so prove their answer."""
