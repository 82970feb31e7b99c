"""Checking an evaluator: its scores, what else its scorer offers, and its models."""
