"""A built-in model fitted on the chosen columns: what `predict` uses."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from swarmfs.data.device_table import device_for
from swarmfs.data.features import Features
from swarmfs.data.preparation import Preparation
from swarmfs.data.target import Target
from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.device import Device
from swarmfs.kernels.jobs import Job, Jobs
from swarmfs.kernels.packing import pack
from swarmfs.models.base import Response
from swarmfs.models.outputs import as_decisions, respond, responds, responses_of

_QUERY_CELLS = 1 << 25  # new rows are predicted in parts of this size


class KernelEstimator:
    """The kernels store no fitted model, so this keeps the training rows and asks them about new ones."""

    def __init__(
        self, model: Any, values: Any, learned_from: Any, target: Target, seed: int, device: Device
    ) -> None:
        """`model` has `Kernels`, and also `open_sparse` if `values` [columns, rows] is sparse."""
        self.model, self.values, self.learned_from = model, values, learned_from
        self.target, self.seed, self.classes_ = target, seed, np.arange(target.n_classes)
        self.device = device

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._ask(X, probabilities=False)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self._ask(X, probabilities=True)

    @property
    def threshold_(self) -> float:
        """Of two classes, the second's probability from which it is predicted. A tie goes to the first."""
        cut = 0.5
        if getattr(self.model, "decides_by_shares", False):
            cut = float(np.average(self.target.values == 1, weights=self.target.weights))
        return float(np.nextafter(cut, 1))

    def __getstate__(self) -> dict[str, Any]:
        """A copy may be opened where there is no GPU. The CPU gives the same answers."""
        return vars(self) | {"device": self.device if isinstance(self.device, Cpu) else Cpu()}

    def _ask(self, X: Any, probabilities: bool) -> np.ndarray:
        (n_columns, n_known), n_asked = self.values.shape, X.shape[0]
        # The new rows need some target. The kernels never read a query's own.
        target = Target.joined([self.target, self.target.at(np.zeros(n_asked, np.intp))])
        jobs = Jobs.stack([[Job(n_known + np.arange(n_asked), np.arange(n_known), seed=self.seed)]])
        every_column = np.ones(n_columns, bool)
        if sparse.issparse(self.values):
            values = sparse.hstack([self.values, sparse.csr_array(X.T)], "csr")
            model = self.model.open_sparse(Cpu(getattr(self.device, "threads", 1)), values, target)
            return model.predict(jobs, 0, 0, every_column, np.zeros(n_columns, np.float32), probabilities)
        values = np.hstack([self.values, X.T])
        with (device := self.device).active():
            encoder = device_for(values, device)
            values = encoder.put(values)
            is_resampled = self.learned_from is not self.values
            learned_from = encoder.put(self.learned_from) if is_resampled else values[:, :n_known]
            predictor = self.model.open(
                device, self.model.encode(values, learned_from, encoder), target
            ).bind(jobs)
            bits = device.put(pack(every_column[None, None]))
            return device.get(predictor(bits, n_columns, probabilities))[0, 0, 0]


class PreparedEstimator(BaseEstimator):
    """The preparation, then an `estimator` that was fitted on prepared columns and class indices."""

    def __init__(
        self, preparation: Preparation, estimator: Any, classes: np.ndarray | None, keep_sparse: bool
    ) -> None:
        self.preparation, self.estimator = preparation, estimator
        self.classes, self.keep_sparse = classes, keep_sparse
        if classes is not None:
            self.classes_ = classes

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._respond(X, "predictions")
        return outputs if self.classes is None else self.classes[outputs]

    @responds("probabilities")
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._respond(X, "probabilities")

    @responds("confidence")
    def decision_function(self, X: Any) -> np.ndarray:
        return as_decisions(self._respond(X, "confidence"))

    @property
    def responses(self) -> list[Response]:
        return ["predictions"] if self.classes is None else responses_of(self.estimator)

    def _respond(self, X: Any, response: Response) -> np.ndarray:
        features = Features(X)
        if features.n_rows == 0:
            raise ValueError("X has 0 sample(s), so there is nothing to predict")
        indices = None if self.classes is None else np.arange(len(self.classes))
        keep_sparse = self.keep_sparse and features.is_sparse
        n_parts = 1 if keep_sparse else -(-features.n_rows * int(self.preparation.starts[-1]) // _QUERY_CELLS)
        parts = np.array_split(np.arange(features.n_rows), min(n_parts, features.n_rows))
        prepared = (self.preparation.apply(features, rows, keep_sparse).T for rows in parts)
        return np.concatenate([respond(self.estimator, part, response, indices) for part in prepared])

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"PreparedEstimator({getattr(self.estimator, 'model', self.estimator)!r})"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes is None else "classifier"
        return tags
