"""Ways in which a table's rows seem to depend on each other, as far as shows without a learner.

Each is looked for where `load` found nothing certain. Rows can give each other away only if they
are alike in the target and in the features, and more so than the rows that come next.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.analysis.assess.leaks.row_order import inspect_order
from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import cross, first_rows, renumber
from statesearch.data.dataset import Dataset
from statesearch.data.dependence import groups, near_rows
from statesearch.data.dependence.copies import Hashes, exceed_chance, hash_parts
from statesearch.data.messages import quoted, setting
from statesearch.resampling.folds import by_class

# The share of their lead over the baseline that features must lose for their score to collapse.
COLLAPSE = 1 / 3
_CLEARLY = 4  # Standard deviations
_BLURRED_GAP = 1.1
_FEWEST_PAIRS_A_ROW = 0.05  # Fewer copies could hardly move a score.
_FEWEST_VALUES = 10  # A column with fewer is a factor, which new rows will share.
_SIZES = (2, 4, 8, 16, 32)  # The mean rows of a cluster
_FEWEST_CLUSTERS = 24  # To hold out fewer is to leave whole regions unseen.
_FIXES = 0.9  # The likeness of a target that each subject has just one of
_TELLS_APART = 1.5  # Columns' worth of likeness, by which a learner can recognise a subject
_N_RUNS = 10
_TIGHT = 0.75  # The clusters' scatter, as a share of that of rows with no clusters


@attrs.frozen(eq=False)
class Grouping:
    """A stricter way to hold rows out.

    Attributes:
        data: The table with that way as its groups, copies or time. Unless `is_plain`, it may
            hold only some of the rows.
        cause: What ties the rows, as a clause.
        held_out: What the stricter folds hold out.
        advice: The keyword to set if the rows do depend on each other.
        is_plain: Whether no honest table would look like this one.
        names: The features that tie the rows, if any.
    """

    data: Dataset
    cause: str
    held_out: str
    advice: str = f"name the subjects in {setting('row_groups')}"
    is_plain: bool = False
    names: tuple[str, ...] = ()


def suspect_groupings(data: Dataset, features: Iterable[int] | None = None) -> Iterator[Grouping]:
    """The groupings under which these features, or any, may do worse. Most tables have none."""
    is_settled = data.independent or data.row_groups is not None or data.time is not None
    if is_settled or not data.n_features or not np.ptp(data.y):
        return
    y = ranked_target(data)
    yield from _copies(data, _equal_in_most(data, y), "but for a few columns")
    yield from _values_of_a_column(data, y)
    yield from _adjacent_rows(data, y, features)
    yield from _copies(data, _near(data, y), "but for some noise")
    yield from _clusters(data, y)


def in_order_of(
    data: Dataset, columns: Iterable[int], y: NDArray[Any]
) -> Iterator[tuple[Ints, Floats, Mask]]:
    """Sort the rows by each of a block of columns, in which missing is a value of its own.

    Yields:
        The block's positions. Then, by columns and steps from one row to the next: how alike the
        two targets are (1 if equal, 0 if as any two are), and whether the column's value changes.
    """
    among_all = groups.mean_difference(y) or 1
    for positions, values in data.store.blocks(columns):
        order = np.argsort(values.T, axis=1)
        ordered = np.nan_to_num(np.take_along_axis(values.T, order, axis=1), nan=np.inf)
        likeness = 1 - groups.differences(y[order[:, 1:]], y[order[:, :-1]]) / among_all
        yield positions, likeness, ordered[:, 1:] > ordered[:, :-1]


def ranked_target(data: Dataset) -> NDArray[Any]:
    """The classes, or else the numbers' ranks, which have no outliers."""
    return data.y if data.classes else renumber(data.y).astype(np.float64)


def _copies(data: Dataset, found: Ints | None, how: str) -> Iterator[Grouping]:
    if found is None:
        return
    repeats = groups.count_repeats(copies := groups.join(found, data.copies))
    if repeats > groups.count_repeats(data.copies) and groups.are_common(copies, data.y):
        cause = f"{repeats:,} of {data.n_rows:,} rows repeat an earlier row {how}"
        stricter, is_plain = attrs.evolve(data, copies=copies), _are_many_and_small(copies)
        yield Grouping(stricter, cause, "each row with its copies", is_plain=is_plain)


def _near(data: Dataset, y: NDArray[Any]) -> Ints | None:
    """Rows that are near in their measurements, whatever their visit's or batch's number."""
    columns = near_rows.measurements(data.store, ~data.categorical)
    if len(columns) < near_rows.FEWEST_MEASUREMENTS:
        return None
    return near_rows.find_near(data.store, columns, y, np.ones(data.n_rows, bool), _BLURRED_GAP)


def _equal_in_most(data: Dataset, y: NDArray[Any]) -> Ints | None:
    """Rows that are equal without one part of the columns, or without the finest few parts."""
    rows = groups.sample_for_pairs(data.n_rows)
    n_wanted = _FEWEST_PAIRS_A_ROW * len(rows) ** 2 / data.n_rows
    if not (ways := _parts_to_drop(hash_parts(data.store.take_rows(rows)), y[rows], n_wanted)):
        return None
    parts, codes = hash_parts(data.store), np.arange(data.n_rows)
    whole = parts.sum(axis=0)
    for way in ways:
        codes = groups.join(codes, first_rows(whole - parts[way].sum(axis=0)))
    return codes if groups.could_be_subjects(codes, y) and _are_alike(codes, y) else None


def _parts_to_drop(parts: Hashes, y: NDArray[Any], n_wanted: float) -> list[Ints]:
    """Each way to leave parts out that shows copies, if they make this many more equal pairs."""
    if len(parts) < 3:
        return []
    n_equal = groups.count_equal_pairs(whole := parts.sum(axis=0))
    apart = np.array([groups.count_equal_pairs(whole - part) for part in parts]) - n_equal
    if apart.sum() > max(2 * apart.max(), n_wanted):  # Any one cell may differ, as after a slip.
        return list(np.flatnonzero(apart)[:, None])
    finest = np.argsort([groups.count_equal_pairs(part) for part in parts], kind="stable")
    minorities = (finest[:count] for count in range(2, (len(parts) + 1) // 2))
    for way in (apart.argmax(keepdims=True), *minorities):
        rest = np.delete(parts, way, axis=0)
        n_gained = groups.count_equal_pairs(rest.sum(axis=0)) - n_equal
        if n_gained > n_wanted and exceed_chance(rest, y):
            return [way]
    return []


def _values_of_a_column(data: Dataset, y: NDArray[Any]) -> Iterator[Grouping]:
    """A column whose values fix the target, or mark rows that the other columns tell apart too.

    Any other column whose values differ in their target is just a good feature.
    """
    rows = groups.sample_for_pairs(data.n_rows)
    for at in _columns_of_subjects(data.take_rows(rows), y[rows]):
        codes, name = renumber(data.columns([at])[:, 0]), data.feature_names[at]
        do_repeat = groups.count_repeats(codes) > COLLAPSE * data.n_rows
        if not (do_repeat and groups.are_many(codes)) or groups.are_classes(codes, y):
            continue
        others = np.setdiff1d(near_rows.some_columns(data.store), at)
        points = near_rows.as_points(data.store.take_rows(rows), others).astype(np.float64)
        likeness = [1 - groups.disagreement(codes[rows], it) for it in points.T if np.ptp(it)]
        fixes, is_known = 1 - groups.disagreement(codes, y) > _FIXES, sum(likeness) > _TELLS_APART
        if fixes or is_known:
            n_values = int(codes.max()) + 1
            yield Grouping(
                attrs.evolve(data, row_groups=codes),
                f"the rows of each of the {n_values:,} values of {quoted(name)} are alike",
                "whole values",
                f"set {setting('row_groups', name)}",
                is_plain=fixes and (is_known or not likeness) and _are_many_and_small(codes),
                names=(name,),
            )


def _columns_of_subjects(data: Dataset, y: NDArray[Any]) -> list[int]:
    """The two columns whose equal values share a target that their adjacent values do not."""
    gains: dict[int, float] = {}
    filled = np.flatnonzero(2 * data.store.count_nonzero() > data.n_rows)
    for positions, likeness, is_next in in_order_of(data, filled, y):
        is_equal = ~is_next
        n_equal, n_next = is_equal.sum(axis=1), is_next.sum(axis=1)
        within = (likeness * is_equal).sum(axis=1) / np.maximum(n_equal, 1)
        across = (likeness * is_next).sum(axis=1) / np.maximum(n_next, 1)
        gain = within - np.where(data.categorical[positions], 0, across)
        is_suspect = (within * np.sqrt(n_equal) > _CLEARLY) & (gain > COLLAPSE * within)
        is_suspect &= n_next + 1 >= _FEWEST_VALUES
        gains |= zip(positions[is_suspect].tolist(), (gain * n_equal)[is_suspect], strict=True)
    return sorted(gains, key=lambda at: -gains[at])[:2]


def _adjacent_rows(
    data: Dataset, y: NDArray[Any], features: Iterable[int] | None
) -> Iterator[Grouping]:
    """A series, or subjects whose rows follow each other in a table that is sorted by target."""
    features_follow, is_series = inspect_order(data, features)
    place = np.arange(data.n_rows)
    if not (features_follow and _are_alike(place // 2, y)):
        return
    cause = "adjacent rows are alike"
    advice = f"name their order in {setting('time')} or their subjects in {setting('row_groups')}"
    if is_series:
        stricter = attrs.evolve(data, time=place.astype(np.float64))
        yield Grouping(stricter, f"{cause}, as in a series", "later rows", advice, is_plain=True)
        return
    # Each class has runs of its own, so that no fold hides a class.
    runs = place * _N_RUNS // data.n_rows
    if data.classes:
        runs = cross(data.y, by_class(data.y, _N_RUNS))
    yield Grouping(attrs.evolve(data, row_groups=runs), cause, "runs of rows", advice)


def _clusters(data: Dataset, y: NDArray[Any]) -> Iterator[Grouping]:
    """Small, tight clusters whose rows share a target that the next cluster does not.

    Ward's tree is cut ever coarser, until the pairs that a cut adds are half as alike as the first.
    A target that merely changes quickly does that too, but then the rows do not clump.
    """
    from scipy.cluster.hierarchy import fcluster, ward

    points = near_rows.as_points(data.store, near_rows.some_columns(data.store))
    rows = next(near_rows.patches(points, near_rows.PATCH_ROWS))
    counts = [len(rows) // size for size in _SIZES if len(rows) >= _FEWEST_CLUSTERS * size]
    if len(counts) < 2 or not points.size:
        return
    y, tree = y[rows], ward(points := points[rows])
    cuts = [fcluster(tree, count, "maxclust") - 1 for count in counts]
    if not _are_alike(cuts[0], y):
        return
    pairs, totals = np.diff([groups.pairs_and_differences(cut, y) for cut in cuts], 1, 0, 0).T
    likeness = 1 - totals / np.maximum(pairs, 1) / groups.mean_difference(y)
    if not (at := int(np.argmax(2 * likeness < likeness[0]))) or not groups.are_many(cuts[at]):
        return
    # The gap statistic (Tibshirani, Walther and Hastie 2001): to shuffle each column, or each
    # principal component, keeps the cloud's shape but breaks up its clusters.
    components = points @ np.linalg.eigh(np.atleast_2d(np.cov(points.T)))[1]
    shuffled = (np.random.default_rng(0).permuted(each, axis=0) for each in (components, points))

    def scatter(tree: Floats) -> float:
        return float(np.square(tree[: len(rows) - counts[at], 2]).sum())

    if all(scatter(tree) < _TIGHT * scatter(ward(each)) for each in shuffled):
        stricter = attrs.evolve(data.take_rows(rows), row_groups=cuts[at])
        yield Grouping(stricter, "the rows lie in small clusters of one target", "whole clusters")


def _are_many_and_small(codes: Ints) -> bool:
    """Whether there are ten times as many groups as rows in each, as of subjects and their visits.

    Fewer and larger groups may as well be a range of products, of which new rows will be too.
    """
    return bool((codes.max() + 1) ** 2 >= 10 * len(codes))


def _are_alike(codes: Ints, y: NDArray[Any]) -> bool:
    """Whether the rows of a group share their target beyond chance."""
    likeness = 1 - groups.disagreement(codes, y) if np.ptp(y) else 0
    return bool(likeness * groups.count_repeats(codes) ** 0.5 > _CLEARLY)
