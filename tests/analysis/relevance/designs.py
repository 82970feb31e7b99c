"""Tables whose needed features are known. Each design gives a data set and their names."""

import functools

import numpy as np
from scipy.signal import lfilter

import statesearch as ss
from tests.analysis.tables import table

CURVES = (
    lambda x: np.tanh(2 * x),
    np.abs,
    lambda x: np.sin(2 * x),
    lambda x: np.exp(-x * x),
    lambda x: 1.0 * (x > 0.5),
)


def chained(rng, n_rows=500, n_columns=200, correlation=0.5):
    """Normal columns, each correlated with the one before."""
    steps = rng.normal(size=(n_rows, n_columns)) * (1 - correlation**2) ** 0.5
    return lfilter([1], [1, -correlation], steps)


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def example(name):
    X = ss.load(name).X
    return lambda rng: standard(X[:600, X[:600].std(axis=0) > 0])


def design(columns, target, k=10, *, curved=False, rows=lambda rng, n: {}):
    """`target(rng, f, x)` gets the signal, of variance 1, and the first needed column."""

    def make(rng):
        X = columns(rng)
        needed = rng.choice(X.shape[1], k, replace=False)
        terms = X[:, needed]
        if curved:  # The last two matter only as a product.
            bent = [CURVES[at % 5](terms[:, at]) for at in range(k - 2)]
            terms = standard(np.column_stack([*bent, terms[:, -2] * terms[:, -1]]))
        f = terms @ (rng.uniform(0.5, 1.5, terms.shape[1]) * rng.choice([-1, 1], terms.shape[1]))
        y = target(rng, standard(f) if k else f, X[:, needed[0] if k else 0])
        return table(X, y, **rows(rng, len(y))), {f"x{at}" for at in needed}

    return make


def normal(sd):
    return lambda rng, f, x: f + sd * rng.normal(size=len(f))


def logistic(slope=3, shift=0):
    return lambda rng, f, x: (slope * f + shift > rng.logistic(size=len(f))).astype(int)


def five_classes(rng):
    X, needed = chained(rng), rng.choice(200, 10, replace=False)
    logits = X[:, needed] @ rng.normal(size=(10, 5)) * 0.7
    return table(X, (logits + rng.gumbel(size=(500, 5))).argmax(1)), {f"x{at}" for at in needed}


SUBJECTS = np.repeat(np.arange(30), 20)


def of_subjects(rng):
    """Columns that belong to the row, to the subject, or to both."""
    share = rng.choice([0, 0.5, 0.95], 100)
    own = rng.normal(size=(600, 100)) * (1 - share) ** 0.5
    return own + rng.normal(size=(30, 100))[SUBJECTS] * share**0.5


def by_subject(rng, f, x):
    return f + 0.8 * rng.normal(size=30)[SUBJECTS] + 0.6 * rng.normal(size=600)


def random_walks(rng, n_columns=100):
    return standard(rng.normal(size=(500, n_columns)).cumsum(axis=0))


def drifting(rng, f, x):
    return f + random_walks(rng, 1)[:, 0]


def rare_values(rng):
    """As words in texts of very different lengths."""
    rates = np.exp(rng.normal(size=(600, 1))) / np.arange(3, 203)
    counts = rng.poisson(3 * rates).astype(float)
    return standard(counts[:, counts.std(axis=0) > 0])


grouped = functools.partial(design, rows=lambda rng, n: {"row_groups": SUBJECTS})
timed = functools.partial(design, rows=lambda rng, n: {"time": np.arange(float(n))})
weighted = functools.partial(design, rows=lambda rng, n: {"weights": rng.lognormal(7, 1, n)})

WITH_EFFECTS = {
    "linear": design(functools.partial(chained, n_columns=500), normal(1), 15),
    "two classes": design(chained, logistic(), 15),
    "curves and a product": design(chained, normal(0.6), 15, curved=True),
    "five classes": five_classes,
    "heavy tails": design(chained, lambda rng, f, x: f + 0.7 * rng.standard_t(2, len(f))),
    "uneven noise": design(chained, lambda rng, f, x: normal(0.6 * np.exp(0.8 * x))(rng, f, x)),
    "a rare class": design(functools.partial(chained, n_rows=1000), logistic(2, -4.5), 6),
    "rare values": design(rare_values, normal(1)),
    "weights": weighted(chained, normal(0.7)),
    "subjects": grouped(of_subjects, by_subject, 8),
    "random walks": timed(random_walks, drifting, 4),
    "breast-cancer's columns": design(example("breast-cancer"), normal(0.5), 5),
    "digits' columns, two classes": design(example("digits"), logistic(), 6),
}
NOISE = {
    "normal": design(chained, normal(1), 0),
    "skewed": design(rare_values, lambda rng, f, x: rng.lognormal(0, 2, len(f)), 0),
    "a rare class": design(rare_values, logistic(0, -3.5), 0),
    "subjects": grouped(of_subjects, by_subject, 0),
    "a class for each subject": grouped(
        of_subjects, lambda rng, f, x: rng.permutation(30)[SUBJECTS] % 2, 0
    ),
    "random walks": timed(random_walks, drifting, 0),
    "random walks, undeclared": design(random_walks, drifting, 0),
}


def judged(found, needed):
    """The false share and the power. A group is true if it holds a needed feature."""
    discoveries = [[name] for name in found.strong] + found.groups
    hits = sum(bool(needed.intersection(each)) for each in discoveries)
    return (len(discoveries) - hits) / max(len(discoveries), 1), hits / max(len(needed), 1)
