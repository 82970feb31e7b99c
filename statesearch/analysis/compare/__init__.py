"""Strategies against one another on one table."""
