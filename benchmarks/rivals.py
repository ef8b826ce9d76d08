"""Filter and embedded selectors, each with its size tuned by cross-validation on the training rows."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import l1_min_c

from swarmfs import SubsetScorer

SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 50, 75, 100, 150, 200)


def _prefixes(merits):
    ranks = np.argsort(np.argsort(-np.nan_to_num(merits), kind="stable"))
    return ranks < np.array(SIZES)[:, None]


def select_k_best(X, y):
    """SelectKBest's subsets at each size."""
    return _prefixes(f_classif(X, y)[0])


def forest_importance(X, y):
    return _prefixes(RandomForestClassifier(random_state=0).fit(X, y).feature_importances_)


def l1_logistic(X, y):
    """The columns with a non-zero weight, along a path of penalties."""
    masks = []
    for strength in l1_min_c(X, y, loss="log") * np.logspace(0.1, 2, 6):
        model = LogisticRegression(C=strength, l1_ratio=1, solver="liblinear", tol=1e-2, random_state=0)
        fitted = OneVsRestClassifier(model).fit(X, y).estimators_
        masks.append(np.any([part.coef_[0] != 0 for part in fitted], axis=0))
    return np.array(masks)


def mrmr(X, y):
    """Greatest F-statistic over mean absolute correlation with those chosen (FCQ; Ding and Peng, 2005)."""
    relevance, centred = np.nan_to_num(f_classif(X, y)[0]), X - X.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    merits, redundancy = np.zeros(X.shape[1]), np.full(X.shape[1], 1e-9)
    for step in range(min(SIZES[-1], X.shape[1])):
        best = np.where(merits > 0, -1, relevance / redundancy).argmax()
        merits[best] = SIZES[-1] - step
        redundancy += np.abs(unit[:, best] @ unit).clip(1e-3)
    return _prefixes(merits)


def tuned(candidates, X, y):
    """The candidate whose 5-NN score is best when it is itself chosen afresh inside each of five folds."""
    scores = 0
    for split in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        scores += SubsetScorer(X, y, cv=[split], task="classification")(candidates(X[split[0]], y[split[0]]))
    return candidates(X, y)[np.argmax(scores)]


RIVALS = {
    "SelectKBest": select_k_best,
    "Forest importance": forest_importance,
    "L1 logistic": l1_logistic,
    "mRMR": mrmr,
}
