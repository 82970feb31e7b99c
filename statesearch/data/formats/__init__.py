"""From bytes, or an object in memory, to a `Table` of cells."""
