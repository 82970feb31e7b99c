"""Compiled twins of the counting filters. Importing one loads numba."""
