"""The learners as their definitions read, on scikit-learn, refitted for every fold."""

import itertools

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

from statesearch.evaluators.linear import Additive, Lda, NaiveBayes
from statesearch.evaluators.linear.logistic import Logistic
from statesearch.resampling.folds import LeaveOneOut
from statesearch.resampling.inner_folds import make_folds
from statesearch.resampling.metrics import make_metric


def weights_of(data):
    return np.ones(data.n_rows) if data.weights is None else data.weights


def z_scores(column, weights):
    known = ~np.isnan(column) & (weights > 0)
    if len(set(column[known])) < 2:
        return column * 0
    mean = np.average(column[known], weights=weights[known])
    return (column - mean) / np.average((column[known] - mean) ** 2, weights=weights[known]) ** 0.5


def bends(z, weights, n_knots):
    known = ~np.isnan(z) & (weights > 0)
    if not known.any():
        return [np.isnan(z)]
    shares = np.array([0.01, *np.arange(1, n_knots) / n_knots, 0.99]) - 1e-12
    low, *knots = np.quantile(z[known], shares, method="inverted_cdf", weights=weights[known])
    bounds = (low, knots[-1]) if low < knots[-1] else (z[known].min(), z[known].max())
    filled = np.nan_to_num(z)
    spans = [span for span in itertools.pairwise(knots) if span[0] < span[1] and span != bounds]
    ramps = [np.interp(filled, span, [0, 1]) for span in spans]
    return [filled.clip(*bounds), *ramps, np.isnan(z)]


def encode(data, subset, weights, knots=0):
    """Rows by columns, shaped by the rows that have weight."""
    columns = []
    for feature in subset:
        column = data.X[:, feature]
        if data.categorical[feature]:
            column = np.nan_to_num(column, nan=-1)
            columns += [column == level for level in set(column[weights > 0])]
        elif knots:
            columns += bends(z_scores(column, weights), weights, knots)
        else:
            columns.append(np.nan_to_num(z_scores(column, weights)))
    return np.array(columns, float).T


def discriminant(X, y, weights, n_classes, ridge):
    member = (y[:, None] == np.arange(n_classes)) * weights[:, None]
    sizes = member.sum(axis=0)
    X = X - np.average(X, axis=0, weights=weights)
    means = member.T @ X / np.maximum(sizes, 1e-300)[:, None]
    within = (X - means[y]).T * weights @ (X - means[y])
    freedom = max(sizes.sum() - np.count_nonzero(sizes), 1)
    slopes = freedom * np.linalg.solve(within + ridge * np.eye(len(within)), means.T)
    with np.errstate(divide="ignore"):
        return X @ slopes - (means.T * slopes).sum(axis=0) / 2 + np.log(sizes)


def naive_bayes(data, subset, weights):
    member = (data.y[:, None] == np.arange(len(data.classes))) * weights[:, None]
    with np.errstate(divide="ignore"):
        logs = np.tile(np.log(member.sum(axis=0)), (data.n_rows, 1))
    for feature in subset:
        if data.categorical[feature]:
            indicators = encode(data, [feature], weights)
            counts = indicators.T @ member + 1
            logs += indicators @ np.log(counts / counts.sum(axis=0))
        elif np.nan_to_num(z := z_scores(data.X[:, feature], weights)).any():
            known, z = ~np.isnan(z)[:, None], np.nan_to_num(z)[:, None]
            sizes = (member * known).sum(axis=0)
            squares = known * (z - (member * z).sum(axis=0) / sizes.clip(1e-300)) ** 2
            variances = (
                np.where(sizes > 1, (member * squares).sum(axis=0) / sizes.clip(1), 1) + 1e-9
            )
            logs -= (squares / variances + known * np.log(variances)) / 2
    return logs


def tight_logistic(C, class_weight=None):
    model = LogisticRegression(solver="newton-cg", tol=1e-11, class_weight=class_weight)
    return model.set_params(**({"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C}))


def outputs(learner, data, subset, times, is_loo):
    """For every row, from a fit that takes each row so many times."""
    weights = weights_of(data) * times
    if isinstance(learner, NaiveBayes):
        return naive_bayes(data, subset, weights)
    shaping, knots = (weights_of(data) if is_loo else weights), getattr(learner, "knots", 0)
    X = encode(data, subset, weights_of(data) if isinstance(learner, Additive) else shaping, knots)
    sizes = np.bincount(data.y, shaping, len(data.classes)) if data.classes else None
    if isinstance(learner, Lda):
        ridge = 1e-9 * max(sizes.sum() - np.count_nonzero(sizes), 1)
        return discriminant(X, data.y, weights, len(data.classes), ridge)
    if (learner.scoring or data.metric).startswith("balanced"):
        weights = weights * sizes.sum() / np.count_nonzero(sizes) / sizes.clip(1e-9)[data.y]
    if isinstance(learner, Logistic):
        model, rows = tight_logistic(learner.C), weights > 0
        logits = model.fit(X[rows], data.y[rows], weights[rows]).decision_function(X)
        return logits if logits.ndim == 2 else np.column_stack([0 * logits, logits])
    targets = np.eye(len(data.classes))[data.y] if data.classes else data.y
    model, rows = Ridge(getattr(learner, "alpha", 1e-8), solver="svd"), weights > 0
    return model.fit(X[rows], targets[rows], weights[rows]).predict(X)


def said(outputs, y, form, logits):
    if form == "numbers":
        return outputs
    if form == "credit":
        return 1.0 * ((outputs - 1e-12 * np.arange(outputs.shape[1])).argmax(axis=1) == y)
    if form == "ranking" and not logits:
        return outputs[:, 1].round(11)
    odds = softmax(outputs, axis=1) if logits else outputs.clip(0, 1)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds[:, 1] if form == "ranking" else odds


def score(learner, data, subset):
    splits = make_folds(learner.cv, data, learner.seed)
    metric = make_metric(learner.scoring or data.metric, data, splits)
    is_loo = isinstance(splits, LeaveOneOut)
    found = [
        outputs(learner, data, subset, np.bincount(train, minlength=data.n_rows), is_loo)[test]
        for train, test in splits
    ]
    logits = isinstance(learner, Lda | Logistic | NaiveBayes)
    return float(metric.score(said(np.concatenate(found), metric.y, metric.form, logits)))
