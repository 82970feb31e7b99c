"""The terms that let a number's effect bend: ramps between its quantiles."""

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints, Mask

_TAIL = 0.01


@attrs.frozen(eq=False)
class Ramps:
    """The ramps of some z-scores, and the indicators of their gaps.

    Attributes:
        knots: For each number, its quantiles.
        rises: Whether there is a ramp from each knot to the next. Equal knots have none.
        bounds: Where each number's tails begin. Its effect stays level there, since a row that is
            extreme in several numbers would otherwise get a wild prediction.
    """

    knots: Floats
    rises: Mask
    bounds: Floats
    has_gaps: Mask

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None, n_knots: int) -> "Ramps":
        # A hair less, so that rounding cannot carry a whole number of rows on to the next.
        inner = np.linspace(0, 1, n_knots + 1).clip(_TAIL, 1 - _TAIL) - 1e-12
        shares = np.concatenate([[0], inner, [1]])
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
        quantiles = np.nan_to_num(np.take_along_axis(ranked, at, 1))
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
