"""Scores and their names, as a reader should see them."""

import math

_SCORES = {
    "balanced_accuracy": (
        "balanced accuracy",
        "the share of each class that is recognised, averaged over the classes; 1 is perfect",
    ),
    "accuracy": ("accuracy", "the share of rows that are classified correctly; 1 is perfect"),
    "min_recall": ("lowest recall", "the share recognised of the class that does worst; 1 is perfect"),
    "roc_auc": ("ROC AUC", "how well the two classes are told apart; 1 is perfect, and 0.5 is guessing"),
    "r2": (
        "R²",
        "the share of the target's variation that is explained; 1 is perfect, and 0 is no better than "
        "always predicting the mean",
    ),
}


def score_name(scoring: str) -> str:
    if scoring in _SCORES:
        return _SCORES[scoring][0]
    return scoring.replace("neg_", "negative ").replace("_", " ")


def score_meaning(scoring: str) -> str:
    if scoring in _SCORES:
        return _SCORES[scoring][1]
    if scoring.startswith("neg_"):
        return "an error with a minus sign, so nearer to 0 is better"
    return "a score for which higher is better"


def figure(value: float) -> str:
    """Three decimals, except for an error in the target's units, which may be tiny or huge."""
    if math.isnan(value):
        return "not available"
    if value and not 0.001 <= abs(value) < 1e9:
        return f"{value:.3g}"
    return f"{value:.3f}" if abs(value) < 1000 else f"{value:,.0f}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
