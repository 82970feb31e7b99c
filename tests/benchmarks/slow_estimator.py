"""The fits that each search needs with a booster, and its answer's score on rows kept apart.

Run it with `python -m tests.benchmarks slow-estimator`.
"""

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor

import statesearch as ss
from statesearch.evaluators.models import ask
from statesearch.resampling.metrics import make_metric
from tests.benchmarks.folder import DATA

TABLES = {"spambase.arff": None, "dna.tsv.gz": "target", "ames.csv": "SalePrice"}
SEARCHES = [
    "sfs",
    "sfs:shortlist=ridge,keep=5",
    "rfe:step=0.1",
    "rfe:step=0.25",
    "bayesian:steps=20",
    "bayesian:steps=50",
]
MAX_SIZE, TRAINING_ROWS = 10, 1000
BOOSTER = {
    "n_estimators": 10,
    "learning_rate": 0.4,
    "num_leaves": 15,
    "importance_type": "gain",
    "n_jobs": 1,
    "verbose": -1,
}


def counting(kind, fits):
    class Counting(kind):
        def fit(self, X, y):
            fits.append(X.shape)
            return super().fit(X, y)

    return ss.Wrapper(Counting(**BOOSTER))


def column(data):
    """For each search, the held-out score with its standard error, and the number of fits."""
    rows = np.random.default_rng(0).permutation(data.n_rows)
    train, test = data.take_rows(rows[:TRAINING_ROWS]), data.take_rows(rows[TRAINING_ROWS:])
    metric = make_metric(data.metric, test)
    for search in SEARCHES:
        fits = []
        booster = counting(LGBMClassifier if data.classes else LGBMRegressor, fits)
        subset, n_fits = ss.select(train, search, booster, max_size=MAX_SIZE).subset, len(fits)
        found = metric.estimate(ask(booster.fit(train, subset), test, metric.form))
        yield f"{found.score:.3f} ± {found.error:.3f} ({n_fits:,})"


def run() -> None:
    if not DATA.exists():
        print("Left out: the public data sets are absent.")
        return
    columns = [list(column(ss.load(DATA / name, target))) for name, target in TABLES.items()]
    print("| Search |", " | ".join(name.partition(".")[0] for name in TABLES), "|")
    print("|---|" + "--:|" * len(TABLES))
    for search, cells in zip(SEARCHES, zip(*columns, strict=True), strict=True):
        print(f"| `{search}` |", " | ".join(cells), "|")
