"""Rows that are not independent of each other: groups, neighbours in time, and copies."""
