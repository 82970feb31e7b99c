"""scikit-learn's cross-validation, on the folds that an evaluator has by default."""

from sklearn import model_selection
from sklearn.base import is_classifier


def default_folds(estimator, seed=0):
    kind = model_selection.StratifiedKFold if is_classifier(estimator) else model_selection.KFold
    return kind(5, shuffle=True, random_state=seed)


def cross_val_score(estimator, X, y=None, **keywords):
    keywords.setdefault("cv", default_folds(estimator))
    return model_selection.cross_val_score(estimator, X, y, **keywords)
