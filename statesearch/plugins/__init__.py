"""Plugins: declaring their options, finding them, and going from a spec to one and back."""
