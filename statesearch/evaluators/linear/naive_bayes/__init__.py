"""Naive Bayes, whose evidence is found once for each feature."""
