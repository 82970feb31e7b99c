"""A table as the linear learners see it: blocks of columns, over rows laid out by fold."""
