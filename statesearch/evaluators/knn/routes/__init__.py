"""Which kernel does which work, and how it is shared among threads."""
