"""Linear learners, which score all the children of a subset in one pass."""
