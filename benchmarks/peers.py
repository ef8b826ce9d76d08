"""Other wrapper selectors, each with 5-NN. Install them with the `benchmark` extra."""

from importlib.util import find_spec

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

N_PARTICLES = 20


class CountedKnn(KNeighborsClassifier):
    """Counts fits, so that every tool's rate is of the masks that it really scored."""

    n_fits = 0

    def fit(self, X, y):
        CountedKnn.n_fits += 1
        return super().fit(X, y)


def with_niapy(X, y, cv, n_generations):
    """NiaPy has no selector of its own; this is the cost of its feature-selection tutorial."""
    from niapy.algorithms.basic import ParticleSwarmOptimization
    from niapy.problems import Problem
    from niapy.task import Task

    class Subsets(Problem):
        def _evaluate(self, position):
            mask = position > 0.5
            error = 1 - cross_val_score(CountedKnn(), X[:, mask], y, cv=cv).mean() if mask.any() else 1
            return 0.99 * error + 0.01 * mask.mean()

    task = Task(Subsets(dimension=X.shape[1], lower=0, upper=1), max_iters=n_generations)
    return ParticleSwarmOptimization(population_size=N_PARTICLES, seed=0).run(task)[0] > 0.5


def with_sklearn_genetic(X, y, cv, n_generations, max_seconds=None):
    from sklearn_genetic import GAFeatureSelectionCV
    from sklearn_genetic.callbacks import TimerStopping

    scoring = "balanced_accuracy" if max_seconds else "accuracy"
    search = GAFeatureSelectionCV(
        CountedKnn(), cv=cv, scoring=scoring, population_size=N_PARTICLES // 2, generations=n_generations,
        verbose=False, n_jobs=1,
    )  # fmt: skip
    return np.asarray(search.fit(X, y, callbacks=max_seconds and TimerStopping(max_seconds)).support_, bool)


def with_mafese(X, y, cv, n_generations, max_seconds=None):
    """mafese always scores on one 80/20 split of its own, so `cv` is unused."""
    from mafese import MhaSelector

    search = MhaSelector(
        estimator=CountedKnn(), optimizer_paras={"epoch": n_generations, "pop_size": N_PARTICLES},
        termination=max_seconds and {"max_time": max(max_seconds, 0.1)}, seed=0, verbose=False,
    )  # fmt: skip
    search.fit(X, y, test_size=0.2, fit_weights=(0.99, 0.01))
    return search.selected_feature_masks


def installed():
    peers = [
        ("NiaPy", "niapy", with_niapy),
        ("sklearn-genetic-opt", "sklearn_genetic", with_sklearn_genetic),
        ("mafese", "mafese", with_mafese),
    ]
    return {name: run for name, module, run in peers if find_spec(module)}
