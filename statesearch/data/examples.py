"""The example sets: five that come with scikit-learn, and five generated from their rules."""

import functools
import importlib.util
import itertools
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import attrs
import numpy as np

from statesearch.arrays import Ints, Mask
from statesearch.data.dataset import Dataset, Feature
from statesearch.data.origin import Origin
from statesearch.data.table import Source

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
# The files that scikit-learn's loader reads, the features and the classes
_SCIKIT_LEARN: dict[str, tuple[list[str], list[str], list[str]]] = {
    "iris": (["iris.csv"], _IRIS, ["setosa", "versicolor", "virginica"]),
    "wine": (["wine_data.csv"], _WINE, ["class_0", "class_1", "class_2"]),
    "breast-cancer": (["breast_cancer.csv"], _CANCER, ["malignant", "benign"]),
    "digits": (["digits.csv.gz"], _PIXELS, list("0123456789")),
    "diabetes": (["diabetes_data_raw.csv.gz", "diabetes_target.csv.gz"], _DIABETES, []),
}
_BIT = range(2)
_MONK = {f"a{i}": range(1, n + 1) for i, n in enumerate([3, 3, 2, 3, 4, 2], start=1)}


def is_example(source: object) -> bool:
    """Whether this is the name of an example set, and of no file."""
    return isinstance(source, str) and source in EXAMPLES and not os.path.isfile(source)


def load_example(name: str) -> Dataset:
    origin = Origin(source=Source(format="example set"))
    return attrs.evolve(EXAMPLES[name](), name=name, origin=origin)


def _from_scikit_learn(name: str) -> Dataset:
    files, names, classes = _SCIKIT_LEARN[name]
    spec = importlib.util.find_spec("sklearn")
    paths = [Path((spec and spec.origin) or "").parent / "datasets/data" / file for file in files]
    try:  # A shortcut: importing scikit-learn takes longer than most searches on these sets.
        delimiter, headings = "," if classes else None, int(files[0].endswith(".csv"))
        parts = [np.loadtxt(path, delimiter=delimiter, skiprows=headings) for path in paths]
        X, y = np.column_stack(parts)[:, :-1], np.column_stack(parts)[:, -1]
    except (OSError, ValueError):
        from sklearn import datasets

        loader = getattr(datasets, "load_" + name.replace("-", "_"))
        X, y = loader(return_X_y=True, **({} if classes else {"scaled": False}))
    if not classes:  # Centred columns of unit length, as in Efron et al. (2004)
        X = (X - X.mean(axis=0)) / X.std(axis=0) / len(X) ** 0.5
    y = y.astype(np.intp if classes else np.float64)
    features = tuple(map(Feature, names))
    return Dataset(X=np.ascontiguousarray(X), y=y, features=features, classes=tuple(classes))


def _every_row(levels: Iterable[range]) -> Ints:
    return np.array(list(itertools.product(*levels)), dtype=np.intp)


def _generated(levels: dict[str, range], values: Ints, y: Ints | Mask) -> Dataset:
    features = [Feature(name, "categorical", tuple(map(str, levels[name]))) for name in levels]
    X, classes = values - values.min(axis=0), ("0", "1")
    return Dataset(X=X, y=y.astype(np.intp), features=(*features,), classes=classes, target="class")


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
    values = _every_row(_MONK.values())
    a1, a2, _, a4, a5, _ = values.T
    rules = {
        1: (a1 == a2) | (a5 == 1),
        2: (values == 1).sum(axis=1) == 2,
        3: (a5 == 3) & (a4 == 1) | (a5 != 4) & (a2 != 3),
    }
    return _generated(_MONK, values, rules[problem])


EXAMPLES: dict[str, Callable[[], Dataset]] = {
    **{name: functools.partial(_from_scikit_learn, name) for name in _SCIKIT_LEARN},
    "corral": _corral,
    "m-of-n": _m_of_n,
    **{f"monk-{problem}": functools.partial(_monk, problem) for problem in (1, 2, 3)},
}
