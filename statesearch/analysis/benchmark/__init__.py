"""Methods against one another on many tables, on held-out rows."""
