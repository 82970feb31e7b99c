from statesearch.data.dependence.infer import SpareColumn, spare_columns

__all__ = ["SpareColumn", "spare_columns"]
