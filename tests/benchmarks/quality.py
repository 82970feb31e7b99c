"""How good the default answer is, beside RFECV, Boruta and the lasso.

A method picks features on the training rows of four outer folds. A linear model, a forest and an
SVM then learn from those features, and the best of their three held-out scores counts.
"""

import sys
import time
import warnings

import joblib
import numpy as np
from scipy import stats
from sklearn import ensemble, linear_model, metrics, model_selection, svm
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import RFECV
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import statesearch as ss
from tests.benchmarks import folder


def class_weight(data):
    return "balanced" if data.metric == "balanced_accuracy" else None


def forest(data, n_trees, share=0.33, **options):
    if data.classes:
        options["class_weight"] = class_weight(data)
        return ensemble.RandomForestClassifier(n_trees, random_state=0, **options)
    return ensemble.RandomForestRegressor(n_trees, max_features=share, random_state=0, **options)


def filled(data):
    return SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(data.X)


def splitter(data, n_folds):
    kind = model_selection.StratifiedKFold if data.classes else model_selection.KFold
    return kind(n_folds, shuffle=True, random_state=0)


def auto(data):
    categorical = np.flatnonzero(data.categorical).tolist()
    again = ss.load(data.X, target=data.y, categorical=categorical, task=data.task)
    return ss.select(again, n_jobs=1).indices


def rfecv(data):
    selector = RFECV(forest(data, 40), step=0.1, cv=splitter(data, 3), scoring=data.metric)
    return selector.fit(filled(data), data.y).get_support(indices=True)


def boruta(data, n_rounds=25):
    """Kursa and Rudnicki 2010: keep what beats the best shuffled column more often than not."""
    X, rng = filled(data), np.random.default_rng(0)
    alive, hits = np.arange(data.n_features), np.zeros(data.n_features)
    for done in range(1, n_rounds + 1):
        shadows = rng.permuted(np.resize(X[:, alive].T, (max(len(alive), 5), len(X))), axis=1).T
        model = forest(data, 60, max_depth=7).fit(np.hstack([X[:, alive], shadows]), data.y)
        real, shuffled = np.split(model.feature_importances_, [len(alive)])
        hits[alive] += real > shuffled.max()
        alive = alive[stats.binom.cdf(hits[alive], done, 0.5) > 0.01]
        if not len(alive):
            break
    return np.flatnonzero(hits >= min(n_rounds / 2, hits.max()))


def lasso(data):
    """For classes, a lasso on each indicator."""
    X = StandardScaler().fit_transform(filled(data))
    targets = [data.y == code for code in np.unique(data.y)] if data.classes else [data.y]
    model = linear_model.LassoCV(alphas=20, eps=0.01, cv=splitter(data, 3), tol=1e-3)
    sizes = sum(np.abs(model.fit(X, y).coef_) for y in targets[len(targets) == 2 :])
    return np.flatnonzero(sizes) if sizes.any() else [0]


METHODS = {"auto": auto, "RFECV": rfecv, "Boruta": boruta, "lasso": lasso}


def judges(data):
    if data.classes:
        linear = linear_model.LogisticRegression(max_iter=200, class_weight=class_weight(data))
        return linear, forest(data, 100), svm.SVC(C=3, class_weight=class_weight(data))
    scaled = TransformedTargetRegressor(svm.SVR(C=3), transformer=StandardScaler())
    return linear_model.RidgeCV(np.logspace(-3, 3, 13)), forest(data, 60, 0.5), scaled


def measure(method, data):
    """The best judge's score, the mean size, and the median CPU seconds of one selection."""
    said, sizes, seconds = np.zeros((3, data.n_rows)), [], []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        auto(data.take_rows(np.arange(data.n_rows)[:: 1 + data.n_rows // 200]))  # The warm-up.
        for train, test in splitter(data, 4).split(data.X, data.y):
            began = time.process_time()
            kept = data.take_features(method(data.take_rows(train)))
            seconds.append(time.process_time() - began)
            sizes.append(kept.n_features)
            labels = OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False)
            numbers = make_pipeline(SimpleImputer(), StandardScaler())
            encoder = make_column_transformer((labels, kept.categorical), remainder=numbers)
            known, unseen = encoder.fit_transform(kept.X[train]), encoder.transform(kept.X[test])
            for row, judge in zip(said, judges(data), strict=True):
                row[test] = judge.fit(known, data.y[train]).predict(unseen)
    score = getattr(metrics, f"{data.metric}_score")
    return max(score(data.y, row) for row in said), np.mean(sizes), np.median(seconds)


def read(path):
    with np.load(path) as table:
        task = "regression" if table["regression"] else "classification"
        categorical = np.flatnonzero(table["categorical"]).tolist()
        return ss.load(table["X"].astype(float), table["y"], categorical=categorical, task=task)


def everything(data):
    return range(data.n_features)


def run():
    paths = sorted(folder.DATA.glob("*.npz"), key=lambda path: path.stem.lower())
    if not paths:
        sys.exit(f"{folder.DATA} holds no .npz tables; docs/data-sets.md describes them")
    methods = {**METHODS, "all": everything}
    jobs = (
        joblib.delayed(measure)(each, read(path)) for path in paths for each in methods.values()
    )
    found = joblib.Parallel(-1, return_as="generator")(jobs)
    print(f"{'score / size':14}", *(f"{name:>14}" for name in methods))
    rows = []
    for path in paths:
        rows.append([next(found) for _ in methods])
        print(
            f"{path.stem:14}", *("{:7.3f} /{:5.0f}".format(*cell) for cell in rows[-1]), flush=True
        )
    scores, sizes, seconds = np.transpose(rows, (2, 0, 1))
    print(f"{'mean score':14}", *(f"{each:14.4f}" for each in scores.mean(axis=0)))
    print(f"{'features':14}", *(f"{each:14.1f}" for each in stats.gmean(sizes)))
    print(f"{'CPU seconds':14}", *(f"{each:14.3f}" for each in stats.gmean(seconds)))


def redundant(X, rng):
    """Each relevant column has a blurred copy, which adds nothing to it."""
    X[:, 5:10] = X[:, :5] + 0.5 * rng.normal(size=(len(X), 5))
    return X[:, :5].sum(axis=1)


RULES = {
    "linear": lambda X, _: X[:, :5] @ [1, -1, 0.8, -0.6, 0.4],
    "additive": lambda X, _: (
        np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + np.abs(X[:, 2]) + np.tanh(X[:, 3]) + X[:, 4] / 2
    ),
    "interacting": lambda X, _: X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3] + X[:, 4] / 2,
    "redundant": redundant,
}


def recover(rule, seed):
    """Each method's precision and recall on 500 rows of 40 features, of which 5 are relevant."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 40))
    signal = rule(X, rng)
    y = signal + 0.4 * signal.std() * rng.normal(size=len(X))
    data = ss.load(X, target=y > np.median(y) if seed % 2 else y)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        answers = [np.array(method(data)) for method in METHODS.values()]
    return [((kept < 5).mean(), (kept < 5).sum() / 5) for kept in answers]


def run_known():
    print(f"{'precision / recall':20}", *(f"{name:>13}" for name in METHODS))
    for name, rule in RULES.items():
        found = joblib.Parallel(-1)(joblib.delayed(recover)(rule, seed) for seed in range(6))
        print(f"{name:20}", *("{:6.2f} /{:5.2f}".format(*cell) for cell in np.mean(found, axis=0)))
