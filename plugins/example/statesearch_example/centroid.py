"""An evaluator: `bind` does what all subsets share, and returns the function that scores one."""

import attrs
import numpy as np

import statesearch as ss


@attrs.frozen
class Centroid:
    """The share of rows that lie nearest to the mean of their own class."""

    standardize: bool = ss.option(True, "Divide each column by its standard deviation.")

    def bind(self, data: ss.Dataset) -> ss.Scorer:
        if data.task != "classification" or data.categorical.any() or np.isnan(data.X).any():
            raise ss.DataError("centroid needs classes, and numeric columns with no missing value")
        spread = data.X.std(axis=0)
        X = data.X / np.where(spread > 0, spread, 1) if self.standardize else data.X
        classes = np.unique(data.y)  # A fold may lack some of data.classes.
        means = np.array([X[data.y == each].mean(axis=0) for each in classes])

        def score(subset: ss.Subset) -> float:
            columns = list(subset)
            distances = ((X[:, None, columns] - means[:, columns]) ** 2).sum(axis=2)
            return float(np.mean(classes[distances.argmin(axis=1)] == data.y))

        return score
