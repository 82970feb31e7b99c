"""Features as blocks of columns, each encoded once."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.ramps import Ramps
from statesearch.evaluators.standardizing import standardize

# Beyond this, indicators would take memory out of proportion to the table.
MOST_INDICATORS = 100

# One column of these has the fit and the penalty of two indicators. An unseen category gets 0.
_CONTRAST = np.array([-math.sqrt(0.5), math.sqrt(0.5), 0.0])


@attrs.frozen(eq=False)
class Levels:
    """The categories that a feature takes in the rows that count. Missing is one, the last.

    Attributes:
        seen: Their codes in the table.
        lookup: Each code's position in `seen`, or else `len(seen)`. Its last is for new codes.
    """

    seen: Ints
    lookup: Ints

    @classmethod
    def of(cls, data: Dataset, feature: int) -> "Levels":
        missing = len(data.features[feature].categories)
        codes = np.fmin(data.X[:, feature], missing).astype(np.intp)
        seen = np.flatnonzero(np.bincount(codes, data.weights))
        lookup = np.full(missing + 2, len(seen))
        lookup[seen] = np.arange(len(seen))
        return cls(seen, lookup)

    def __len__(self) -> int:
        return len(self.seen)

    def __call__(self, column: Floats) -> Ints:
        missing = len(self.lookup) - 2
        codes = np.where(column >= missing, missing + 1, np.fmin(column, missing))
        return self.lookup[codes.astype(np.intp)]


class Run(NamedTuple):
    """Blocks of one width that lie side by side, and so need no copying.

    Attributes:
        columns: Their rows in the table.
        asked: Where the features that it holds were among those asked for.
        members: Which of its blocks those are.
    """

    columns: slice
    width: int
    asked: Ints
    members: Ints


def rows_of(table: Floats, positions: Ints) -> Floats:
    """Some of a table's rows, only to be read: those that lie in turn are not copied."""
    if len(positions) and (np.diff(positions) == 1).all():
        return table[positions[0] : positions[-1] + 1]
    return table[positions]


class Blocks:
    """Some features of a table, or all, as columns of numbers. They are counted from 0 here.

    A number is a z-score, 0 where missing. With `knots`, it also has a ramp from 0 to 1 between
    each two of that many quantiles, and an indicator of its gaps. A categorical feature has an
    indicator for each level, or one contrast for two. One with too many levels for indicators has
    no columns, and is in `labels`.

    Attributes:
        table: `spare` rows for the caller's use, and then the columns, one to a row. Blocks of
            one width lie together.
        starts: Each feature's first row in `table`.
        widths: Each feature's number of columns.
        numeric: The features that are numbers.
        scale: That of `numeric`.
        levels: Those of each categorical feature.
        labels: For each feature without columns, each row's level.
    """

    def __init__(
        self,
        data: Dataset,
        features: Sequence[int] | None = None,
        *,
        knots: int = 0,
        spare: int = 0,
        order: Ints | None = None,
        by_rows: bool = False,
    ) -> None:
        """`order` lists the rows in the order wanted.

        With `by_rows`, `table` may lie in memory as the data do, which saves transposing them.
        """
        self.positions = np.arange(data.n_features) if features is None else np.array(features, int)
        self.features = data.features if features is None else [data.features[i] for i in features]
        X = data.columns(self.positions)
        weights = data.weights
        if order is not None:
            X, weights = X[order], None if weights is None else weights[order]
        is_categorical = data.categorical[self.positions]
        self.numeric = np.flatnonzero(~is_categorical)
        self.levels = {
            at: Levels.of(data, self.positions[at])
            for at in np.flatnonzero(is_categorical).tolist()
        }
        self.widths = np.ones(len(self.positions), dtype=np.intp)
        for at, levels in self.levels.items():
            self.widths[at] = 1 if len(levels) == 2 else len(levels)
        self.widths[self.widths > MOST_INDICATORS] = 0
        self._spare, self._ramps = spare, None
        self.labels = self._labels(X)
        if not (knots or self.levels):  # The z-scores are the table, so they are made in place.
            self.starts = spare + self.numeric
            self.table = np.empty(
                (spare + len(self.numeric), len(X)), order="F" if by_rows else "C"
            )
            scores, self.scale = standardize(X, weights, self.table[spare:])
            if (gappy := self.scale.has_gaps).any():
                scores[gappy] = np.nan_to_num(scores[gappy])
            return
        scores, self.scale = standardize(X[:, self.numeric] if self.levels else X, weights)
        if knots:
            self._ramps = Ramps.of(scores, weights, knots)
            self.widths[self.numeric] += self._ramps.counts
        by_width = np.argsort(self.widths, kind="stable")
        self.starts = np.empty_like(self.widths)
        self.starts[by_width] = spare + np.cumsum(self.widths[by_width]) - self.widths[by_width]
        self.table = self._table(X, scores)

    def encode(self, data: Dataset) -> tuple[Floats, dict[int, Ints]]:
        """The `table` and `labels` of other rows."""
        X = data.columns(self.positions)
        return self._table(X, self.scale(X[:, self.numeric]).T), self._labels(X)

    def columns(self, features: Sequence[int] | Ints) -> Ints:
        """The rows of `table` that hold these features, in turn."""
        features = np.asarray(features, dtype=np.intp)
        widths = self.widths[features]
        if (widths == 1).all():
            return self.starts[features]
        ends = widths.cumsum()
        shifts = (self.starts[features] + widths - ends).repeat(widths)
        return np.asarray(shifts + np.arange(len(shifts)))

    def by_width(self, features: Ints) -> Iterator[tuple[Ints, Ints]]:
        """For each width: where among `features` those of it are, and their columns as a matrix."""
        widths = self.widths[features]
        for width in np.flatnonzero(np.bincount(widths)).tolist():
            at = np.flatnonzero(widths == width)
            yield at, self.starts[features[at], None] + np.arange(width)

    def pieces(self, features: Ints, cells: int) -> Iterator[tuple[Ints, Ints]]:
        """`by_width` for features that have columns, in pieces; a column takes `cells`."""
        for at, columns in self.by_width(features):
            if width := columns.shape[1]:
                step = max(min((1 << 22) // cells, 1024) // width, 1)
                for start in range(0, len(at), step):
                    yield at[start : start + step], columns[start : start + step]

    def runs(self, features: Ints, most_blocks: int, most_columns: int) -> Iterator["Run"]:
        """The runs that hold any of `features`. The same bounds give the same runs."""
        for width, first, count in self._extents:
            at = np.flatnonzero(self.widths[features] == width)
            ranks = (self.starts[features[at]] - first) // width
            n_runs = math.ceil(count / max(min(most_blocks, most_columns // width), 1))
            length = math.ceil(count / n_runs)
            in_run = ranks // length
            for run in np.flatnonzero(np.bincount(in_run)).tolist():
                inside, start = in_run == run, run * length
                rows = slice(first + start * width, first + min(start + length, count) * width)
                yield Run(rows, width, at[inside], ranks[inside] - start)

    @functools.cached_property
    def _extents(self) -> list[tuple[int, int, int]]:
        """Each width, its first row in `table`, and its number of features."""
        counts = np.bincount(self.widths).tolist()
        firsts = itertools.accumulate((w * n for w, n in enumerate(counts)), initial=self._spare)
        extents = zip(itertools.count(), firsts, counts)
        return [(width, first, count) for width, first, count in extents if width and count]

    def in_own_units(
        self, slopes: Floats, effects: dict[int, Floats]
    ) -> tuple[dict[str, Floats], Floats]:
        """A function of the columns as one of the table's own, and what that adds to its intercept.

        Args:
            slopes: A row for each of `table`'s.
            effects: For each feature in `labels`, a row for each level.
        """
        named: dict[str, Floats] = {}
        shift = np.zeros(slopes.shape[1])
        for at, feature in enumerate(self.features):
            own = slopes[self.starts[at] : self.starts[at] + self.widths[at]]
            if at in self.levels:
                seen, names = self.levels[at].seen, (*feature.categories, "?")
                own = _CONTRAST[:2, None] * own if len(seen) == 2 else effects.get(at, own)
                terms = [f"={names[code]}" for code in seen]
            else:
                number = int(np.searchsorted(self.numeric, at))
                centre, spread = self.scale.centre[number], self.scale.spread[number]
                own = np.vstack([own[0] / spread, own[1:]])
                shift -= own[0] * centre
                terms = ["", *(self._ramps.names(number, centre, spread) if self._ramps else ())]
            named |= {feature.name + term: each for term, each in zip(terms, own, strict=True)}
        return named, shift

    def _labels(self, X: Floats) -> dict[int, Ints]:
        return {at: levels(X[:, at]) for at, levels in self.levels.items() if not self.widths[at]}

    def _table(self, X: Floats, scores: Floats) -> Floats:
        table = np.empty((self._spare + self.widths.sum(), len(X)))
        if self._ramps:
            self._ramps.write(scores, table, self.starts[self.numeric])
        else:
            table[self.starts[self.numeric]] = np.where(np.isnan(scores), 0, scores)
        for at, levels in self.levels.items():
            start, width = self.starts[at], self.widths[at]
            if len(levels) == 2:
                table[start] = _CONTRAST[levels(X[:, at])]
            else:
                table[start : start + width] = levels(X[:, at]) == np.arange(width)[:, None]
        return table
