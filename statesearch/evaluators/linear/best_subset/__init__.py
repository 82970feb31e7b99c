"""Best subsets by `rss`, `aic` and `bic`."""
