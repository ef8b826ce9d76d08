"""How rows are kept apart: the `cv` parameter, and the folds that it gives."""

import copy
import reprlib
import warnings
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import model_selection

from swarmfs.data.dataset import Dataset
from swarmfs.data.features import take
from swarmfs.data.target import Target

DEFAULT_FOLDS = 5
_MANY_GROUPS = 1000  # scikit-learn balances groups one at a time, which is slow and needless beyond this

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Slices(Sequence[np.ndarray]):
    """`rows`, cut at `bounds`. A list of arrays would be slow for leave-one-out on a tall table."""

    rows: np.ndarray
    bounds: np.ndarray

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, i: Any) -> Any:
        i = range(len(self))[i]
        return self.rows[self.bounds[i] : self.bounds[i + 1]]


@dataclass(frozen=True, eq=False)
class Folds:
    """Splits of `rows`. Without `trains`, each test set repeats no row and is predicted from all the others.

    `pooled` folds are too small to score singly, so their predictions are scored together.
    """

    rows: np.ndarray
    tests: Sequence[np.ndarray]
    trains: list[np.ndarray] | None = None
    pooled: bool = False

    def __len__(self) -> int:
        return len(self.tests)

    def __iter__(self) -> Iterator[Split]:
        return map(self.split, range(len(self)))

    def tested(self) -> tuple[np.ndarray, np.ndarray]:
        """The test rows of all folds end to end, and each one's fold."""
        if isinstance(self.tests, Slices):
            return self.tests.rows, np.arange(len(self)).repeat(
                self.tests.bounds[1:] - self.tests.bounds[:-1]
            )
        return np.concatenate(self.tests), np.repeat(np.arange(len(self)), list(map(len, self.tests)))

    def split(self, i: int) -> Split:
        test = self.tests[i]
        if self.trains:
            return self.trains[i], test
        is_trained = np.ones(self.rows.max() + 1, bool)
        is_trained[test] = False
        return self.rows[is_trained[self.rows]], test


@dataclass(frozen=True)
class ForwardFolds:
    """Folds in time: each trains only on rows before its test rows. Rows of one time are never split."""

    size: int | float  # the number of folds, or the share of one final hold-out
    times: np.ndarray  # of each row of the table

    def split(self, rows: np.ndarray) -> list[Split]:
        times = self.times[rows]
        shares = (
            [1 - self.size] if isinstance(self.size, float) else np.arange(1, self.size + 1) / (self.size + 1)
        )
        starts = np.unique(np.sort(times)[(np.asarray(shares) * len(rows)).astype(int)])
        starts = starts[starts > times.min()] if starts[-1] > times.min() else np.unique(times)[1:2]
        if not len(starts):
            raise ValueError("the rows to split all have the same time, so none can be held out")
        ends = [*starts[1:], np.inf]
        return [
            (rows[times < a], rows[(a <= times) & (times < b)]) for a, b in zip(starts, ends, strict=True)
        ]


class Splitter:
    """Applies `cv` to any rows of one table. Rows are always indices into that whole table."""

    def __init__(self, cv: Any, dataset: Dataset, target: Target, released_rules: bool = False) -> None:
        """`cv` comes from `read_cv`. `released_rules` deals folds as a checkpoint of format 1 had them."""
        self.cv, self.dataset, self.target, self._released_rules = cv, dataset, target, released_rules
        self.shuffles = isinstance(cv, int | float | str)  # we make the folds, not a user's splitter
        self.groups = dataset.found_groups if self.shuffles and dataset.groups is None else dataset.groups

    @cached_property
    def times(self) -> np.ndarray | None:
        """Each row's place in time, if `cv` always trains on earlier rows than it tests."""
        if isinstance(self.cv, ForwardFolds):
            return self.cv.times
        if self.shuffles or isinstance(self.cv, _ROW_WISE) or self._released_rules:
            return None
        rows = np.arange(len(self.target.values))
        return rows if all(train.max() < test.min() for train, test in self.folds(rows, 0)) else None

    def folds(self, rows: np.ndarray, seed: int) -> Folds:
        if self.shuffles and self._in_one_group(rows):
            raise ValueError("the rows to split are all in one group, so none can be held out")
        if self.cv == "loo":
            return self.leave_one_out(rows)
        if isinstance(self.cv, float):
            return self.hold_out(rows, self.cv, seed)
        if isinstance(self.cv, int):
            return self.k_fold(rows, self.cv, seed if self._shuffles_k_fold(rows) else None)
        if isinstance(self.cv, ForwardFolds):
            return self._checked(rows, self._forward(self.cv, rows))
        if isinstance(self.cv, list):
            splits = [(train[np.isin(train, rows)], test[np.isin(test, rows)]) for train, test in self.cv]
            splits = [split for split in splits if len(split[0]) and len(split[1])]
            if not splits and self.cv and self.times is not None:  # these rows end before the first test rows
                splits = self._forward(ForwardFolds(len(self.cv), self.times), rows)
            return self._checked(rows, splits)
        groups = None if self.groups is None else self.groups[rows]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class|The groups parameter is ignored")
            table = self.dataset.features.native
            table = table if len(rows) == len(self.target.values) else take(table, rows)
            splits = list(
                _seeded(self.cv, seed).split(table, self.target.labels(self.target.values[rows]), groups)
            )
        return self._checked(rows, [(rows[train], rows[test]) for train, test in splits])

    def _shuffles_k_fold(self, rows: np.ndarray) -> bool:
        """Always, except that the first release shuffled only a table sorted by a real-valued target."""
        if not self._released_rules:
            return True
        steps = np.diff(self.target.values[rows])
        return not self.target.n_classes and bool((steps >= 0).all() or (steps <= 0).all())

    def _forward(self, cv: ForwardFolds, rows: np.ndarray) -> list[Split]:
        """The user's groups stay whole: a test row whose group has been seen before is not scored."""
        splits = cv.split(rows)
        if (groups := self.groups) is not None:
            splits = [(train, test[~np.isin(groups[test], groups[train])]) for train, test in splits]
            if not any(len(test) for _, test in splits):
                raise ValueError(
                    "every group starts in the earliest rows, so no later rows are of new groups. To predict "
                    "the same groups' future, give the time alone"
                )
        return [split for split in splits if len(split[1])]

    def inner_folds(self, rows: np.ndarray, seed: int, every_row: bool) -> Folds:
        """Splits of a fold's training `rows` that keep rows apart as `cv` does.

        With `every_row`, the model can afford to predict each row from all the others.
        """
        if len(rows) == 1:
            return Folds(rows, [rows], [rows])
        if self._in_one_group(rows):
            ungrouped = Splitter(
                DEFAULT_FOLDS, replace(self.dataset, groups=None, found_groups=None), self.target
            )
            return ungrouped.inner_folds(rows, seed, every_row)
        shuffled_k_fold = isinstance(self.cv, model_selection.KFold) and self.cv.shuffle
        if self.shuffles or shuffled_k_fold or isinstance(self.cv, _ROW_WISE):
            return self.leave_one_out(rows) if every_row else self.k_fold(rows, 4, seed)
        if not isinstance(self.cv, list):
            try:
                return self.folds(np.sort(rows), seed)
            except ValueError:  # too few rows are left for the user's splitter
                pass
        held = np.arange(len(rows)) >= len(rows) - max(1, len(rows) // 5)
        if self.groups is not None:
            held = np.isin(self.groups[rows], self.groups[rows[held]])
            held = self.groups[rows] == self.groups[rows[-1]] if held.all() else held
        return self._checked(rows, [(rows[~held], rows[held])])

    def leave_one_out(self, rows: np.ndarray) -> Folds:
        if self.groups is None:
            return Folds(rows, Slices(np.sort(rows), np.arange(len(rows) + 1)), pooled=True)
        units = self.groups[rows]
        order = np.argsort(units, kind="stable")
        bounds = np.r_[0, np.flatnonzero(np.diff(units[order])) + 1, len(rows)]
        return Folds(rows, Slices(rows[order], bounds), pooled=True)

    def k_fold(self, rows: np.ndarray, n_folds: int, seed: int | None) -> Folds:
        """Stratified for classes, with groups whole. A `seed` shuffles."""
        y, groups = self.target.strata[rows], None if self.groups is None else self.groups[rows]
        if self._count_units(rows) <= n_folds:
            return self.leave_one_out(rows)
        stratified = self._can_stratify(rows, n_folds)
        if (
            groups is not None
            and seed is not None
            and self._count_units(rows) > _MANY_GROUPS
            and not self._released_rules
        ):
            return self._deal_groups(rows, n_folds, seed)
        name = ("Stratified" if stratified else "") + ("KFold" if groups is None else "GroupKFold")
        state = None if seed is None else seed % 2**32
        splitter = getattr(model_selection, name)(n_folds, shuffle=seed is not None, random_state=state)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # warn_of_small_classes says more
            tests = [rows[test] for _, test in splitter.split(y, y, groups) if len(test)]
        return Folds(rows, tests, pooled=not self.target.n_classes and min(map(len, tests)) < 2)

    def _deal_groups(self, rows: np.ndarray, n_folds: int, seed: int) -> Folds:
        """Groups are dealt out in turn, class by class and by falling size."""
        order, unit_of_row, classes = self._units_by_class(rows, seed)
        order = order[np.lexsort((-np.bincount(unit_of_row)[order], classes[order]))]
        fold_of_row = (np.argsort(order) % n_folds)[unit_of_row]
        return Folds(rows, [rows[fold_of_row == fold] for fold in range(n_folds)])

    def _units_by_class(self, rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The groups, or rows, shuffled within each class; each row's unit; and each unit's class."""
        units, unit_of_row = np.unique(
            rows if self.groups is None else self.groups[rows], return_inverse=True
        )
        order = np.random.default_rng(seed).permutation(len(units))
        classes = np.zeros(len(units), np.int32)
        classes[unit_of_row] = self.target.strata[rows]
        return order[np.argsort(classes[order], kind="stable")], unit_of_row, classes

    def hold_out(self, rows: np.ndarray, share: float, seed: int) -> Folds:
        order, unit_of_row, classes = self._units_by_class(rows, seed)
        # Even steps through units sorted by class give each class its share, however small it is.
        n_held = min(max(int(np.ceil(share * len(order) - 1e-9)), 1), len(order) - 1)
        picked = order[((np.arange(n_held) + 0.5) * len(order) / n_held).astype(int)]
        if np.ptp(classes[picked]) == 0:  # one class alone cannot tell a good subset from a bad one
            spare = (classes[order] != classes[picked[0]]) & (np.bincount(classes)[classes[order]] > 1)
            picked = np.append(picked, order[spare][:1])
        held = np.isin(unit_of_row, picked)
        return self._checked(rows, [(rows[~held], rows[held])])

    def describe(self, rows: np.ndarray) -> str:
        """The folds in words, for a methods paragraph. `cv` is one that the command line can give."""
        if isinstance(self.cv, ForwardFolds):
            if isinstance(self.cv.size, float):
                return f"one hold-out of the latest {100 * self.cv.size:g}% of the samples"
            return (
                f"{self.cv.size}-fold forward validation, in which every model was trained on earlier samples"
            )
        unit = "samples" if self.groups is None else "groups"
        if isinstance(self.cv, float):
            stratified = "stratified " * bool(self.target.n_classes)
            return f"one {stratified}hold-out of {100 * self.cv:g}% of the {unit}"
        if self.cv == "loo" or self._count_units(rows) <= self.cv:
            return f"leave-one-{'group-' * (self.groups is not None)}out cross-validation"
        return f"{'stratified ' * self._can_stratify(rows, self.cv)}{self.cv}-fold cross-validation"

    def _count_units(self, rows: np.ndarray) -> int:
        """Groups, or without groups, rows."""
        return len(rows) if self.groups is None else len(np.unique(self.groups[rows]))

    def _can_stratify(self, rows: np.ndarray, n_folds: int) -> bool:
        strata = self.target.strata
        return bool(strata.any() and np.bincount(strata[rows]).max() >= n_folds)

    def lacks_a_class(self, folds: Folds) -> bool:
        """Whether some fold tests no row of a class that others have. Alone, such a fold is too easy."""
        strata = self.target.strata
        n_present = len(np.unique(strata[folds.rows]))
        return not self._released_rules and any(
            len(np.unique(strata[test])) < n_present for test in folds.tests
        )

    def warn_of_small_classes(self, folds: Folds) -> bool:
        """Returns whether there were any."""
        if self.target.classes is None:
            return False
        classes, unit = self.target.values[folds.rows], "rows" if self.groups is None else "groups"
        if self.groups is not None:
            classes = np.unique(np.array([classes, self.groups[folds.rows]]), axis=1)[0]
        counts = np.bincount(classes, minlength=self.target.n_classes)
        n_rounds = max(1, round(len(folds.tested()[0]) / len(folds.rows)))  # that test each row
        needed = 2 if folds.pooled else max(2, len(folds) // n_rounds)
        if isinstance(self.cv, int | float):
            needed = max(2, round(max(self.cv, 1 / self.cv)))
        small = [
            f"{label!r} has {n}"
            for label, n in zip(self.target.classes.tolist(), counts, strict=True)
            if n < needed
        ]
        if small:
            warnings.warn(
                f"Some classes have fewer than {needed} {unit}, too few for every fold to hold one: class "
                f"{', class '.join(small[:10])}{', ...' * (len(small) > 10)}. "
                "So the folds' predictions are scored together, except by AUC.",
                stacklevel=4,
            )
        return bool(small)

    def _in_one_group(self, rows: np.ndarray) -> bool:
        return self.groups is not None and np.ptp(self.groups[rows]) == 0

    def _checked(self, rows: np.ndarray, splits: list[Split]) -> Folds:
        if not splits:
            raise ValueError(
                "cv gave no splits. A generator can be read only once: pass list(...) to reuse it"
            )
        complementary, pooled = True, all(len(test) == 1 for _, test in splits)
        for number, (train, test) in enumerate(splits, 1):
            if not len(train) or not len(test):
                raise ValueError(f"split {number} of cv has no {'test' if len(train) else 'training'} rows")
            if self.groups is not None and np.isin(self.groups[test], self.groups[train]).any():
                raise ValueError(
                    f"split {number} of cv puts rows of one group on both sides; "
                    "pass a number of folds, or a splitter that keeps groups whole, such as GroupKFold"
                )
            complementary &= len(train) + len(test) == len(rows)  # else a test row may be repeated
            complementary = complementary and np.array_equal(train, rows[~np.isin(rows, test)])
        trains, tests = (list(side) for side in zip(*splits, strict=True))
        complementary &= not pooled or len(np.unique(tests)) == len(tests)
        return Folds(rows, tests, None if complementary else trains, pooled)


# These say only that rows, or groups, are independent.
_ROW_WISE = (
    model_selection.StratifiedKFold,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedShuffleSplit,
    model_selection.GroupKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.GroupShuffleSplit,
    model_selection.LeaveOneGroupOut,
)


def _seeded(cv: Any, seed: int) -> Any:
    """A splitter that deals the same folds whenever it is asked, as paired runs and a resumed search need."""
    if not isinstance(getattr(cv, "random_state", 0), np.random.RandomState | None):
        return cv
    cv = copy.deepcopy(cv)
    cv.random_state = cv.random_state or seed % 2**32
    return cv


def read_cv(cv: Any, n_rows: int) -> Any:
    """`cv`, checked: a number of folds, a share, "loo", a splitter, or a list of splits."""
    if cv is None:
        return DEFAULT_FOLDS
    if isinstance(cv, model_selection.LeaveOneOut) or (isinstance(cv, str) and cv.lower() == "loo"):
        return "loo"
    if isinstance(cv, Integral) and int(cv) >= 2:
        return int(cv)
    if isinstance(cv, Real) and 0 < float(cv) < 1:
        return float(cv)
    if isinstance(cv, model_selection.PredefinedSplit):
        cv = cv.split()
    if not isinstance(cv, str | type):
        if hasattr(cv, "split"):
            return cv
        if isinstance(cv, Iterable):
            splits = list(cv)
            if all(isinstance(split, Sized) and len(split) == 2 for split in splits):
                return [(_as_rows(train, n_rows), _as_rows(test, n_rows)) for train, test in splits]
    raise ValueError(
        "cv must be a number of folds (2 or more), a hold-out share between 0 and 1, 'loo', a scikit-learn "
        f"splitter or a list of (train, test) rows, not {reprlib.repr(cv)}"
    )


def _as_rows(rows: Any, n_rows: int) -> np.ndarray:
    if np.ndim(rows) != 1 or not len(rows):
        raise ValueError("a split of cv has an empty side, or one that is no list of rows")
    try:
        return np.arange(n_rows)[np.asarray(rows)]
    except IndexError as error:
        raise ValueError(f"cv names rows that X, with {n_rows} rows, does not have: {error}") from error
