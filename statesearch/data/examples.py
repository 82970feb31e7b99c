"""The example sets: five that come with scikit-learn, and five generated from their rules."""

import functools
import importlib.util
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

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
# The public loader, the files that it reads, the features and the classes
_SCIKIT_LEARN = {
    "iris": ("load_iris", ["iris.csv"], _IRIS, ["setosa", "versicolor", "virginica"]),
    "wine": ("load_wine", ["wine_data.csv"], _WINE, ["class_0", "class_1", "class_2"]),
    "breast-cancer": (
        "load_breast_cancer",
        ["breast_cancer.csv"],
        _CANCER,
        ["malignant", "benign"],
    ),
    "digits": ("load_digits", ["digits.csv.gz"], _PIXELS, list("0123456789")),
    "diabetes": (
        "load_diabetes",
        ["diabetes_data_raw.csv.gz", "diabetes_target.csv.gz"],
        _DIABETES,
        [],
    ),
}
_BIT = range(2)
_MONK = {f"a{i}": range(1, n + 1) for i, n in enumerate([3, 3, 2, 3, 4, 2], start=1)}


def is_example(source: object) -> bool:
    """Whether this is the name of an example set, and of no file."""
    return isinstance(source, str) and source in EXAMPLES and not os.path.isfile(source)


def load_example(name: str) -> Dataset:
    origin = Origin(source=Source(format="example set"))
    return attrs.evolve(EXAMPLES[name](), name=name, origin=origin)


def _from_scikit_learn(
    loader: str, files: Sequence[str], names: Sequence[str], classes: Sequence[str]
) -> Dataset:
    try:
        X, y = _read_files(files, len(names))
    except (OSError, ValueError):
        from sklearn import datasets

        keywords = {} if classes else {"scaled": False}
        X, y = getattr(datasets, loader)(return_X_y=True, **keywords)
    if not classes:  # Centred columns of unit length, as in Efron et al. (2004)
        X = (X - X.mean(axis=0)) / X.std(axis=0) / len(X) ** 0.5
    y = y.astype(np.intp if classes else np.float64)
    features = tuple(map(Feature, names))
    return Dataset(X=np.ascontiguousarray(X), y=y, features=features, classes=tuple(classes))


def _read_files(files: Sequence[str], width: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """A shortcut: importing scikit-learn takes longer than most searches on these sets."""
    spec = importlib.util.find_spec("sklearn")
    folder = Path((spec and spec.origin) or "").parent / "datasets" / "data"
    # The plain files start with a heading, and the pair of files is separated by spaces.
    delimiter, headings = "," if len(files) == 1 else None, int(files[0].endswith(".csv"))
    parts = [np.loadtxt(folder / file, delimiter=delimiter, skiprows=headings) for file in files]
    table = np.column_stack(parts)
    if table.shape[1] != width + 1:
        raise ValueError("the files have changed")
    return table[:, :-1], table[:, -1]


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
    **{name: functools.partial(_from_scikit_learn, *how) for name, how in _SCIKIT_LEARN.items()},
    "corral": _corral,
    "m-of-n": _m_of_n,
    **{f"monk-{problem}": functools.partial(_monk, problem) for problem in (1, 2, 3)},
}
