"""Features as blocks of columns, each encoded once."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.dataset import Dataset
from statesearch.data.store import DenseStore, SparseStore
from statesearch.evaluators.linear.columns.forms import Piece, Reader, run_of, stacked
from statesearch.evaluators.standardizing import Scale, standardize
from statesearch.machine.cores import share
from statesearch.machine.deadline import checkpoint

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])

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
    def of(cls, column: Floats, weights: Floats | None, missing: int) -> "Levels":
        """`missing` is the number of categories."""
        seen = np.flatnonzero(np.bincount(np.fmin(column, missing).astype(np.intp), weights))
        lookup = np.full(missing + 2, len(seen))
        lookup[seen] = np.arange(len(seen))
        return cls(seen, lookup)

    def __len__(self) -> int:
        return len(self.seen)

    @property
    def width(self) -> int:
        """How many columns the feature has in `Blocks`."""
        return 1 if len(self) == 2 else len(self) * (len(self) <= MOST_INDICATORS)

    def __call__(self, column: Floats) -> Ints:
        missing = len(self.lookup) - 2
        codes = np.where(column >= missing, missing + 1, np.fmin(column, missing))
        return self.lookup[codes.astype(np.intp)]


def levels_of(data: Dataset, positions: Ints) -> dict[int, Levels]:
    """Those of the categorical ones among these features, which are counted from 0."""
    if not len(chosen := np.flatnonzero(data.categorical[positions])):
        return {}
    reader, found = Reader(data.store, positions, weights=data.weights), {}
    for some in reader.pieces(chosen):
        checkpoint()
        values, weights, rows = reader.read(some)
        for column, at in enumerate(some.tolist()):
            own = weights if weights is None or rows is None else weights[:, column]
            n_categories = len(data.features[positions[at]].categories)
            found[at] = Levels.of(values[:, column], own, n_categories)
    return dict(sorted(found.items()))


class Ramps(NamedTuple):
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
    def of(cls, quantiles: Floats, has_gaps: Mask) -> "Ramps":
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


def _quantiles(scores: Floats, weights: Floats | None, n_knots: int) -> tuple[Floats, Mask]:
    """Each column's ends, tails and knots among its known values, and whether it has others."""
    # A hair less, so that rounding cannot carry a whole number of rows on to the next.
    inner = np.linspace(0, 1, n_knots + 1).clip(_TAIL, 1 - _TAIL) - 1e-12
    shares = np.concatenate([[0], inner, [1]])
    weights = np.broadcast_to(1.0 if weights is None else weights.T, scores.shape)
    has_gaps = np.asarray((np.isnan(scores) & (weights > 0)).any(axis=1))
    order = np.argsort(scores := np.where(weights > 0, scores, np.nan))
    ranked = np.take_along_axis(scores, order, 1)
    through = np.cumsum(np.take_along_axis(weights, order, 1) * ~np.isnan(ranked), axis=1)
    at = np.column_stack([(through < through[:, -1:] * each).sum(1) for each in shares])
    return np.nan_to_num(np.take_along_axis(ranked, at, 1)), has_gaps


def part_of(arrays: Arrays, features: Ints) -> Arrays:
    """A named tuple of arrays by features, for some of the features."""
    return type(arrays)(*(each[features] for each in arrays))


class Blocks:
    """Some features of a table, or all, as columns of numbers. They are counted from 0 here.

    A number is a z-score, 0 where missing. With `knots`, it also has a ramp from 0 to 1 between
    each two of that many quantiles, and an indicator of its gaps. A categorical feature has an
    indicator for each level, or one contrast for two. One with too many levels for indicators has
    no columns, and is in `labels`.

    A sparse table stays sparse: each column is less its `origin`, which is what it has for a value
    of 0. That moves only the intercept of a fit.

    Attributes:
        table: The caller's `head`, and then the columns, one to a row. Blocks of one width lie
            together.
        starts: Each feature's first row in `table`.
        widths: Each feature's number of columns.
        numeric: The features that are numbers.
        scale: Each feature's, if it is a number.
        levels: Those of each categorical feature.
        labels: For each feature without columns, each row's level.
    """

    def __init__(
        self,
        data: Dataset,
        features: Sequence[int] | Ints | None = None,
        *,
        knots: int = 0,
        head: Floats | None = None,
        order: Ints | None = None,
        weights: Floats | None = None,
    ) -> None:
        """`order` lists the rows wanted. Their `weights`, if not the table's, scale the numbers."""
        self.positions = np.arange(data.n_features) if features is None else np.array(features, int)
        self.features = data.features if features is None else [data.features[i] for i in features]
        if weights is None and data.weights is not None:
            weights = data.weights if order is None else data.weights[order]
        reader, count = Reader(data.store, self.positions, order, weights), len(self.positions)
        self.numeric = np.flatnonzero(~data.categorical[self.positions])
        self.levels = levels_of(data, self.positions)
        self.widths = np.ones(count, dtype=np.intp)
        self.widths[list(self.levels)] = [levels.width for levels in self.levels.values()]
        self.scale = Scale(np.zeros(count), np.ones(count), np.zeros(count, dtype=bool))
        self.is_sparse, self._is_whole = data.store.is_sparse, reader.is_whole
        self._ramps = self._learn_ramps(reader, knots) if knots else None
        if self._ramps:
            self.widths += self._ramps.counts
        self._n_head = 0 if head is None else len(head)
        by_width = np.argsort(self.widths, kind="stable")
        self.starts = np.empty_like(self.widths)
        self.starts[by_width] = self._n_head + self.widths[by_width].cumsum()
        self.starts -= self.widths
        self.origin = np.zeros(self._n_head + self.widths.sum())
        self.table, self.labels = self._encode(reader, head, is_learning=True)

    def encode(self, data: Dataset, order: Ints | None = None) -> tuple[Any, dict[int, Ints]]:
        """The `table` and `labels` of other rows, in the same form. Its head holds 1."""
        store, positions = data.store, self.positions
        if store.is_sparse != self.is_sparse:
            store = (SparseStore if self.is_sparse else DenseStore)(store.columns(positions))
            positions = np.arange(len(positions))
        reader = Reader(store, positions, order, is_whole=self._is_whole)
        return self._encode(reader, np.ones((self._n_head, reader.n_rows)), is_learning=False)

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
        shift = -self.origin @ slopes
        for at, feature in enumerate(self.features):
            own = slopes[self.starts[at] : self.starts[at] + self.widths[at]]
            if at in self.levels:
                seen, names = self.levels[at].seen, (*feature.categories, "?")
                own = _CONTRAST[:2, None] * own if len(seen) == 2 else effects.get(at, own)
                terms = [f"={names[code]}" for code in seen]
            else:
                centre, spread = self.scale.centre[at], self.scale.spread[at]
                own = np.vstack([own[0] / spread, own[1:]])
                shift -= own[0] * centre
                terms = ["", *(self._ramps.names(at, centre, spread) if self._ramps else ())]
            named |= {feature.name + term: each for term, each in zip(terms, own, strict=True)}
        return named, shift

    def _learn_ramps(self, reader: Reader, n_knots: int) -> Ramps:
        quantiles = np.zeros((len(self.widths), n_knots + 3))
        has_gaps = np.zeros(len(self.widths), dtype=bool)

        def learn(features: Ints) -> None:
            values, weights, _ = reader.read(features)
            scores, _ = standardize(values, weights)
            quantiles[features], has_gaps[features] = _quantiles(scores, weights, n_knots)

        share(learn, reader.pieces(self.numeric))
        return Ramps.of(quantiles, has_gaps)

    def _encode(
        self, reader: Reader, head: Floats | None, *, is_learning: bool
    ) -> tuple[Any, dict[int, Ints]]:
        head = np.zeros((0, reader.n_rows)) if head is None else head
        table = np.empty((len(head) if self.is_sparse else len(self.origin), reader.n_rows))
        table[: len(head)] = head

        def encode(features: Ints) -> Any:
            piece, columns = reader.read(features), self.columns(features)
            in_place = not self.is_sparse and isinstance(run := run_of(columns), slice)
            out = table[run] if in_place else np.empty((len(columns), len(piece.values)))
            if features[0] in self.levels:
                self._write_levels(features, piece.values, out)
            else:
                self._write_numbers(features, piece, out, is_learning)
            if not self.is_sparse:
                table[run] = out  # NumPy skips this if it is in place.
                return None
            owners = np.repeat(np.arange(len(features)), self.widths[features])
            origin, part = piece.as_sparse(out, owners, reader.n_rows)
            if is_learning:
                self.origin[columns] = origin
            return part

        coded = np.array([at for at in self.levels if self.widths[at]], np.intp)
        numbers = self.numeric[self.starts[self.numeric].argsort()]
        is_read = reader.is_whole[numbers] | (is_learning or bool(self._ramps))
        parts = share(encode, pieces := reader.pieces(numbers[is_read]) + reader.pieces(coded))
        if len(rest := numbers[~is_read]):  # Less its origin, a z-score is value / spread.
            part = reader.stored(rest)
            centre, spread, _ = part_of(self.scale, rest.repeat(np.diff(part.indptr)))
            with np.errstate(over="ignore"):
                part.data = np.where(np.isnan(part.data), centre, part.data) / spread
            part.data.clip(-1e150, 1e150, out=part.data)
            parts, pieces = [*parts, part], [*pieces, rest]
        if self.is_sparse:
            table = stacked([head, *parts], [np.arange(len(head)), *map(self.columns, pieces)])
        labelled = np.flatnonzero(self.widths == 0)
        columns = zip(labelled.tolist(), reader.whole(labelled).T, strict=True)
        return table, {at: self.levels[at](column) for at, column in columns}

    def _write_numbers(self, features: Ints, piece: Piece, out: Floats, is_learning: bool) -> None:
        scores = np.empty(piece.values.shape[::-1]) if self._ramps else out
        if is_learning:
            _, scale = standardize(piece.values, piece.weights, scores)
            for whole, part in zip(self.scale, scale, strict=True):
                whole[features] = part
        else:
            with np.errstate(over="ignore"):
                part_of(self.scale, features)(piece.values).T.clip(-1e150, 1e150, out=scores)
        if self._ramps:
            widths = self.widths[features]
            part_of(self._ramps, features).write(scores, out, widths.cumsum() - widths)
        elif not is_learning or scale.has_gaps.any():
            np.copyto(out, 0, where=np.isnan(out))

    def _write_levels(self, features: Ints, values: Floats, out: Floats) -> None:
        blocks = np.split(out, self.widths[features].cumsum()[:-1])
        for at, column, block in zip(features.tolist(), values.T, blocks, strict=True):
            codes, is_pair = self.levels[at](column), len(self.levels[at]) == 2
            block[:] = _CONTRAST[codes] if is_pair else codes == np.arange(len(block))[:, None]
