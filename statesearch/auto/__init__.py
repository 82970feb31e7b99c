"""`auto`: choosing the strategy, the evaluator and the size. docs/auto.md explains it."""
