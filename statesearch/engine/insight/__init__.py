"""What a strategy may learn beside the scores: details, single folds, and a helper's scores."""
