"""The search engine. It knows subsets and scores, and nothing of tables or strategies."""
