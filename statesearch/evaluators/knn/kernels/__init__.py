"""The compiled loops, and the arrays that they read and write."""
