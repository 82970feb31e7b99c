"""What each column is for: the target, a feature, a role for the rows, or nothing."""
