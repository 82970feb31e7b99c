"""How often noise is endorsed, how often the intervals cover, and how well `max_seconds` holds.

Run it with `python -m tests.benchmarks verdicts intervals time-limit`.
"""

import time

import attrs
import numpy as np

import statesearch as ss
from statesearch.evaluators.models import score_model
from tests.analysis.tables import table

N_TABLES = 200
CLOSED_BOXES = {
    "f1": lambda y, said: 2 * (said * y).sum() / max(said.sum() + y.sum(), 1),
    "precision": lambda y, said: (said * y).sum() / max(said.sum(), 1),
    "recall": lambda y, said: (said * y).sum() / max(y.sum(), 1),
    "mean absolute error": lambda y, said: -np.abs(y - said).mean(),
    "median absolute error": lambda y, said: -np.median(np.abs(y - said)),
}
# Each scoring, with the share of the second class; None for a numeric target.
CASES = [
    ("accuracy", 0.5),
    ("balanced_accuracy", 0.15),
    ("roc_auc", 0.5),
    ("roc_auc", 0.15),
    ("neg_log_loss", 0.5),
    ("f1", 0.5),
    ("precision", 0.3),
    ("recall", 0.3),
    ("r2", None),
    ("mean absolute error", None),
    ("median absolute error", None),
]


class Line:
    """Least squares, which takes a row for the second class where that is likelier than usual."""

    def __init__(self, metric, data, subset):
        self.metric, self.columns = metric, list(subset)
        self.slopes = np.linalg.lstsq(self.design(data), data.y)[0]
        self.cut = data.y.mean() if metric != "accuracy" and subset else 0.5

    def design(self, data):
        return np.column_stack([np.ones(data.n_rows), data.X[:, self.columns]])

    def decision_function(self, data):
        return self.design(data) @ self.slopes

    def predict(self, data):
        values = self.decision_function(data)
        return 1 * (values > self.cut) if data.classes else values

    def predict_proba(self, data):
        second = self.decision_function(data).clip(0.01, 0.99)
        return np.column_stack([1 - second, second])

    def score(self, data):
        return CLOSED_BOXES[self.metric](data.y, self.predict(data))


@attrs.frozen
class Covariance:
    """A learner that costs next to nothing: it prefers the features that vary with the target."""

    metric: str

    def bind(self, data):
        strength = np.abs((data.X - data.X.mean(axis=0)).T @ (data.y - data.y.mean()))
        return lambda subset: float(strength[list(subset)].sum())

    def fit(self, data, subset):
        return Line(self.metric, data, subset)


def noise(rng, n_rows, share):
    X = rng.normal(size=(n_rows, 8))
    y = rng.normal(size=n_rows) if share is None else 1 * (rng.permutation(n_rows) < share * n_rows)
    return table(X, y, copies=None)


def is_endorsed(metric, share, with_test, seed):
    rng = np.random.default_rng(seed)
    data = noise(rng, 60, share)
    tested = {"test": noise(rng, 40, share), "folds": 0} if with_test else {}
    found = ss.assess(data, "sfs", Covariance(metric), size=2, **tested)
    return found.finding != "no_better_than_baseline"


def run_verdicts():
    print("| Scoring | Second class | Endorsed, by folds | By a test table |\n|---|--:|--:|--:|")
    for metric, share in CASES:
        folded, tested = (
            np.mean([is_endorsed(metric, share, with_test, seed) for seed in range(N_TABLES)])
            for with_test in (False, True)
        )
        print(f"| {metric} | {share or ''} | {folded:.1%} | {tested:.1%} |", flush=True)


def effect(X):
    return X[:, :4] @ [1, 0.7, 0.5, 0.3]


# The rows, the features, and the target from the features and normal noise.
DESIGNS = {
    "linear": (150, 10, lambda X, e: effect(X) + e),
    "skewed": (250, 10, lambda X, e: np.exp(0.6 * (effect(X) + e))),
    "wide": (80, 300, lambda X, e: 0.8 * X[:, :5].sum(axis=1) + e),
    "wide, two classes": (100, 300, lambda X, e: 1 * (X[:, :5].sum(axis=1) > e)),
    "rare": (400, 10, lambda X, e: 1 * (effect(X) + 1.7 * e > 3.6)),
    "nearly separable": (120, 10, lambda X, e: 1 * (X[:, 0] + 0.03 * e > 0)),
}


def intervals(n_rows, n_features, rule, seed):
    """Whether each of the two intervals covers what 10,000 new rows show, and its width."""
    rng = np.random.default_rng(1000 + seed)
    X = rng.normal(size=(n_rows + 10_000, n_features))
    data = ss.load(X, target=rule(X, rng.normal(size=len(X))), independent=True)
    known, new = data.take_rows(np.arange(n_rows)), data.take_rows(np.arange(n_rows, len(X)))
    found = ss.assess(known, progress=False)
    with_all = ss.make_evaluator(found.learner).fit(known, ss.Subset(range(n_features)))
    true = score_model(found.model.fitted, new)
    pairs = (found.interval, true), (found.difference, true - score_model(with_all, new))
    return [(low <= value <= high, high - low) for (low, high), value in pairs]


def run_intervals(n_runs=60):
    print("| Table | Rows x features | `interval` covers | Width | `difference` covers | Width |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, design in DESIGNS.items():
        runs = np.array([intervals(*design, seed) for seed in range(n_runs)])
        cells = (f"{runs[:, at, 0].mean():.0%} | {np.median(runs[:, at, 1]):.2f}" for at in (0, 1))
        print(f"| {name} | {design[0]} x {design[1]} | {' | '.join(cells)} |", flush=True)


def run_time_limit(seconds=2):
    rng = np.random.default_rng(0)
    print(f"| Table | Evaluator | Seconds, of {1.2 * seconds + 1} | Outcome |\n|---|---|--:|---|")
    for shape, evaluator in [
        ((1_000_000, 30), None),
        ((1_000_000, 30), "linear"),
        ((1_000_000, 30), "cfs"),
        ((1_000_000, 30), "knn"),
        ((20_000, 30), "knn"),
        ((100, 50_000), None),
    ]:
        X = rng.normal(size=shape)
        data = ss.load(X, target=1 * (X[:, :4].sum(axis=1) + rng.normal(size=len(X)) > 0))
        began = time.perf_counter()
        try:
            ss.assess(data, evaluator=evaluator, max_seconds=seconds).summary()
            outcome = "assessed"
        except (ss.HeldOutError, ss.OutOfTimeError) as error:
            outcome = "no answer" if error.result is None else "no held-out score"
        spent = time.perf_counter() - began
        cells = f"{shape[0]:,} x {shape[1]:,} | {evaluator or 'default'} | {spent:.1f} | {outcome}"
        print(f"| {cells} |", flush=True)
