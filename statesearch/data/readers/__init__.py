"""From bytes, frames and arrays to a `Table` of cells, a format to a file."""
