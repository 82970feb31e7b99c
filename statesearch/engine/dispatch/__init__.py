"""Getting a batch of subsets scored: the evaluator's calls, workers, cache and journal."""
