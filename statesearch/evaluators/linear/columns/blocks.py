"""Features as blocks of columns, each encoded once."""

import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.dataset import Dataset
from statesearch.evaluators.standardizing import standardize
from statesearch.machine.cores import fixed_pieces, share
from statesearch.machine.deadline import checkpoint

# Beyond this, indicators would take memory out of proportion to the table.
MOST_INDICATORS = 100
_TAIL = 0.01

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
        codes = np.fmin(data.columns([feature])[:, 0], missing).astype(np.intp)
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


@attrs.frozen(eq=False)
class Ramps:
    """What lets the effects of some z-scores bend: ramps between their quantiles.

    Attributes:
        knots: For each number, its quantiles.
        rises: Whether there is a ramp from each knot to the next. Equal knots have none.
        bounds: Where each number's tails begin. Its effect stays level there, since a row that is
            extreme in several numbers would otherwise get a wild prediction.
    """

    knots: Floats
    rises: Mask
    bounds: Floats
    has_gaps: Mask  # Such a number also has an indicator of its gaps.

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None, n_knots: int) -> "Ramps":
        # A hair less, so that rounding cannot carry a whole number of rows on to the next.
        inner = np.linspace(0, 1, n_knots + 1).clip(_TAIL, 1 - _TAIL) - 1e-12
        shares = np.concatenate([[0], inner, [1]])
        quantiles, has_gaps = np.empty((len(scores), len(shares))), np.empty(len(scores), bool)

        def rank(some: slice) -> None:
            quantiles[some], has_gaps[some] = _quantiles(scores[some], weights, shares)

        share(rank, fixed_pieces(len(scores), 40 * scores.size))
        knots, bounds = quantiles[:, 2:-1], quantiles[:, [1, -2]]
        is_rare = bounds[:, 0] == bounds[:, 1]  # Its tails are all that such a number has.
        bounds[is_rare] = quantiles[is_rare][:, [0, -1]]
        # A ramp over the whole range would only repeat the number.
        steps = np.diff(knots)
        return cls(knots, (steps > 0) & (steps < np.diff(bounds)), bounds, has_gaps)

    @property
    def counts(self) -> Ints:
        """How many columns each number has beside its own."""
        return np.asarray(self.rises.sum(axis=1) + self.has_gaps)

    def write(self, scores: Floats, table: Floats, starts: Ints) -> None:
        """Put each number and its terms into `table`, from its start on."""
        pieces = fixed_pieces(len(scores), 10 * scores.size * self.knots.shape[1])
        share(lambda some: self._take(some)._write(scores[some], table, starts[some]), pieces)

    def _take(self, some: slice) -> "Ramps":
        return Ramps(*(each[some] for each in attrs.astuple(self, recurse=False)))

    def _write(self, scores: Floats, table: Floats, starts: Ints) -> None:
        gaps = np.isnan(scores)
        table[(starts + self.counts)[self.has_gaps]] = gaps[self.has_gaps]
        scores[gaps] = 0
        table[starts] = scores.clip(self.bounds[:, :1], self.bounds[:, 1:], out=scores)
        rows = starts[:, None] + self.rises.cumsum(axis=1)
        for step, rises in enumerate(self.rises.T):
            low, high = self.knots[rises, step, None], self.knots[rises, step + 1, None]
            ramps = scores[rises]
            ramps -= low
            ramps /= high - low
            table[rows[rises, step]] = ramps.clip(0, 1, out=ramps)

    def names(self, number: int, centre: float, spread: float) -> list[str]:
        """What follows a number's name in those of its terms."""
        spans = np.lib.stride_tricks.sliding_window_view(self.knots[number], 2)[self.rises[number]]
        names = [f"[{low:.10g}, {high:.10g}]" for low, high in centre + spread * spans]
        return [*names, "=?"] if self.has_gaps[number] else names


def _quantiles(scores: Floats, weights: Floats | None, shares: Floats) -> tuple[Floats, Mask]:
    """Those of each column's known values, and whether it has others."""
    if weights is None:
        ranked = np.sort(scores)
        has_gaps = np.isnan(ranked[:, -1])
        known = np.full(len(ranked), ranked.shape[1])
        known[has_gaps] -= np.isnan(ranked[has_gaps]).sum(axis=1)
        at = np.maximum(np.ceil(known[:, None] * shares).astype(np.intp) - 1, 0)
    else:
        scores, weights = scores[:, weights > 0], weights[weights > 0]
        order = np.argsort(scores)
        ranked = np.take_along_axis(scores, order, 1)
        has_gaps = np.isnan(ranked[:, -1])
        through = np.cumsum(weights[order] * ~np.isnan(ranked), axis=1)
        at = np.column_stack([(through < through[:, -1:] * each).sum(1) for each in shares])
    return np.nan_to_num(np.take_along_axis(ranked, at, 1)), has_gaps


def run_of(positions: Ints) -> Ints | slice:
    """An index of these rows of a table. If they lie in turn, a slice: it copies nothing."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions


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
    ) -> None:
        """`order` lists the rows in the order wanted."""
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
            self.table = np.empty((spare + len(self.numeric), len(X)))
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

    def pieces(
        self, features: Ints, most_blocks: int, most_columns: int
    ) -> list[tuple[Ints, Ints]]:
        """`by_width` for features that have columns, in even pieces within these bounds."""
        found: list[tuple[Ints, Ints]] = []
        for at, columns in self.by_width(features):
            if width := columns.shape[1]:
                count = math.ceil(len(at) / max(min(most_blocks, most_columns // width), 1))
                found += zip(np.array_split(at, count), np.array_split(columns, count), strict=True)
        return found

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
            checkpoint()
            start, width = self.starts[at], self.widths[at]
            if len(levels) == 2:
                table[start] = _CONTRAST[levels(X[:, at])]
            else:
                table[start : start + width] = levels(X[:, at]) == np.arange(width)[:, None]
        return table
