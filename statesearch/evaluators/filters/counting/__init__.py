"""The filters that count the values of discretized columns."""
