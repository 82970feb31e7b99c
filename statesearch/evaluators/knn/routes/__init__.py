"""Which kernel does which work, and how it is cut into tasks. Importing these loads numba."""
