"""What other packages need before they can be compared with."""

from unittest import mock


def working_mlxtend():
    """mlxtend 0.25 compares versions as text, and so takes scikit-learn 1.10 for one before 1.4."""
    return mock.patch("mlxtend.feature_selection.utilities.sklearn_version", "1.6", create=True)
