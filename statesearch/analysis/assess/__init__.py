"""How a selection does on rows that its search never saw."""
