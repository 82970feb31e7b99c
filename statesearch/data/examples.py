"""The example sets: five that come with scikit-learn, and five generated from their rules."""

import functools
import importlib.util
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.data.dataset import Dataset, Feature

_IRIS = [f"{part} {side} (cm)" for part in ("sepal", "petal") for side in ("length", "width")]
_WINE = [
    "alcohol", "malic_acid", "ash", "alcalinity_of_ash", "magnesium", "total_phenols",
    "flavanoids", "nonflavanoid_phenols", "proanthocyanins", "color_intensity", "hue",
    "od280/od315_of_diluted_wines", "proline",
]  # fmt: skip
_NUCLEUS = [
    "radius", "texture", "perimeter", "area", "smoothness", "compactness", "concavity",
    "concave points", "symmetry", "fractal dimension",
]  # fmt: skip
_CANCER = [form.format(name) for form in ("mean {}", "{} error", "worst {}") for name in _NUCLEUS]
_DIABETES = ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"]
_PIXELS = [f"pixel_{row}_{column}" for row in range(8) for column in range(8)]
_BIT = range(2)
_MONK = {f"a{i}": range(1, n + 1) for i, n in enumerate([3, 3, 2, 3, 4, 2], start=1)}


def _bundled(file: str) -> Path:
    # Found without importing scikit-learn, which takes longer than most searches on these sets.
    spec = importlib.util.find_spec("sklearn")
    assert spec is not None and spec.origin is not None  # noqa: PT018
    return Path(spec.origin).parent / "datasets" / "data" / file


def _classified(table: NDArray[Any], names: Sequence[str], classes: Sequence[str]) -> Dataset:
    X, y = np.ascontiguousarray(table[:, :-1]), table[:, -1].astype(np.intp)
    return Dataset(X=X, y=y, features=tuple(map(Feature, names)), classes=tuple(classes))


def _labelled(file: str, names: Sequence[str]) -> Dataset:
    heading, *rows = _bundled(file).read_text(encoding="utf-8").splitlines()
    return _classified(np.loadtxt(rows, delimiter=","), names, heading.split(",")[2:])


def _digits() -> Dataset:
    return _classified(np.loadtxt(_bundled("digits.csv.gz"), delimiter=","), _PIXELS, "0123456789")


def _diabetes() -> Dataset:
    """With centred columns of unit length, as in Efron et al. (2004) and `load_diabetes`."""
    X = np.loadtxt(_bundled("diabetes_data_raw.csv.gz"))
    return Dataset(
        X=(X - X.mean(axis=0)) / X.std(axis=0) / len(X) ** 0.5,
        y=np.loadtxt(_bundled("diabetes_target.csv.gz")),
        features=tuple(map(Feature, _DIABETES)),
    )


def _every_row(levels: Sequence[range]) -> NDArray[np.intp]:
    return np.array(list(itertools.product(*levels)), dtype=np.intp)


def _generated(levels: dict[str, range], values: NDArray[Any], y: NDArray[Any]) -> Dataset:
    return Dataset(
        X=(values - [level.start for level in levels.values()]).astype(np.float64),
        y=y.astype(np.intp),
        features=tuple(
            Feature(name, "categorical", tuple(map(str, level))) for name, level in levels.items()
        ),
        classes=("0", "1"),
        target="class",
    )


def _corral() -> Dataset:
    """John, Kohavi and Pfleger (1994)."""
    bits = np.tile(_every_row([_BIT] * 5), (4, 1))
    y = bits[:, 0] & bits[:, 1] | bits[:, 2] & bits[:, 3]
    # RandomState, unlike Generator, gives the same stream in every version of NumPy.
    wrong = np.random.RandomState(0).permutation(len(y)) < len(y) // 4
    levels = dict.fromkeys(["A0", "A1", "B0", "B1", "Irrelevant", "Correlated"], _BIT)
    return _generated(levels, np.column_stack([bits, y ^ wrong]), y)


def _m_of_n() -> Dataset:
    """Kohavi and John's (1997) m-of-n-3-7-10."""
    bits = _every_row([_BIT] * 10)
    return _generated({f"bit{i}": _BIT for i in range(10)}, bits, bits[:, 2:9].sum(axis=1) >= 3)


def _monk(problem: int) -> Dataset:
    """Thrun et al. (1991): all 432 robots, without noise, as in the original test sets."""
    values = _every_row(list(_MONK.values()))
    a1, a2, _, a4, a5, _ = values.T
    rules = {
        1: (a1 == a2) | (a5 == 1),
        2: (values == 1).sum(axis=1) == 2,
        3: (a5 == 3) & (a4 == 1) | (a5 != 4) & (a2 != 3),
    }
    return _generated(_MONK, values, rules[problem])


EXAMPLES: dict[str, Callable[[], Dataset]] = {
    "iris": functools.partial(_labelled, "iris.csv", _IRIS),
    "wine": functools.partial(_labelled, "wine_data.csv", _WINE),
    "breast-cancer": functools.partial(_labelled, "breast_cancer.csv", _CANCER),
    "digits": _digits,
    "diabetes": _diabetes,
    "corral": _corral,
    "m-of-n": _m_of_n,
    **{f"monk-{problem}": functools.partial(_monk, problem) for problem in (1, 2, 3)},
}
