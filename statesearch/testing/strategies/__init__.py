"""Checking a strategy: its contract, its claims, and the cases that it is run on."""
