"""The linear kernels against the plain reference, and against each other to the last bit."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from swarmfs.kernels.cpu import Cpu
from swarmfs.kernels.jobs import Job, Jobs
from swarmfs.kernels.linear.model import open_linear
from swarmfs.kernels.linear.plan import Answer, LinearSettings, Method, count_outputs, make_plan
from swarmfs.kernels.linear.single import fit_single, fit_single_sparse
from swarmfs.kernels.linear.sparse import SparseFitter
from swarmfs.kernels.linear.workspace import MOST_HESSIAN_CELLS
from swarmfs.kernels.packing import pack
from tests.support.emulator import Emulator
from tests.support.reference_linear import as_outputs, as_probabilities, predict_job

RIDGE = LinearSettings(Method.RIDGE, alpha=0.7)
LOGISTIC = LinearSettings(Method.LOGISTIC, alpha=0.5)
PLS = LinearSettings(Method.PLS, n_components=4)
MODELS = {
    "ridge": (RIDGE, 0),
    "ridge auto": (LinearSettings(Method.RIDGE), 0),
    "ridge on classes": (replace(RIDGE, class_weight=(1.0, 2.0, 0.5)), 3),
    "logistic": (LOGISTIC, 2),
    "logistic auto": (LinearSettings(Method.LOGISTIC), 2),
    "logistic balanced": (replace(LOGISTIC, class_weight="balanced"), 2),
    "multinomial": (LOGISTIC, 3),
    "multinomial auto": (LinearSettings(Method.LOGISTIC), 4),
    "pls": (PLS, 0),
    "pls auto": (LinearSettings(Method.PLS), 0),
    "pls-da": (PLS, 2),
    "pls-da auto": (LinearSettings(Method.PLS), 3),
}
every_model = pytest.mark.parametrize(("settings", "n_classes"), MODELS.values(), ids=MODELS)


def table(n_rows, n_columns, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(n_columns, n_rows)) + rng.normal(size=n_rows) / 2).astype(np.float32)
    targets = values[:4].sum(axis=0) + rng.normal(size=n_rows) + 3
    if n_classes:
        targets = (targets.argsort().argsort() * n_classes // n_rows).astype(np.int32)
    return values, targets, rng.choice([0, 0.5, 1, 1, 3], n_rows)


def masks_of(sizes, n_columns):
    rng = np.random.default_rng(1)
    return np.array([rng.permutation(n_columns) < size for size in sizes])


def folds(rows, n_folds):
    return [Job(rows[k::n_folds], np.delete(rows, np.s_[k::n_folds])) for k in range(n_folds)]


def answers(device, settings, n_classes, data, swarms, masks, typical_size=5):
    """Predictions, then probabilities and squared errors where the model has them."""
    values, targets, weights = data
    with device.active():
        predictor = open_linear(device, values, targets, n_classes, settings, weights).bind(
            Jobs.stack(swarms)
        )
        bits = device.put(pack(np.tile(masks, (len(swarms), 1, 1))))
        found = {"predictions": predictor(bits, typical_size)}
        if n_classes:
            found["probabilities"] = predictor(bits, typical_size, True)
        if settings.method != Method.LOGISTIC:
            found["errors"] = predictor.squared_errors(bits, typical_size)
        return {name: device.get(array) for name, array in found.items()}


def check(found, settings, n_classes, data, swarms, masks, tolerance=1e-7):
    values, targets, weights = data
    for s, p, j in np.ndindex(found["predictions"].shape[:3]):
        if j >= len(swarms[s]):
            continue
        job = swarms[s][j]
        expected = predict_job(settings, values, targets, weights, n_classes, job, masks[p])
        own = s, p, j, slice(len(job.queries))
        if n_classes:
            atol = 1e-3 if settings.method == Method.LOGISTIC else tolerance
            np.testing.assert_allclose(
                found["probabilities"][own], as_probabilities(settings, expected), 0, atol
            )
            assert np.array_equal(found["predictions"][own], found["probabilities"][own].argmax(axis=1))
        else:
            np.testing.assert_allclose(found["predictions"][own], expected[:, 0], 0, tolerance)
        if "errors" in found:
            known = as_outputs(targets[job.queries], n_classes)
            misses = (np.clip(expected, 0, 1) if settings.hinge else expected) - known
            misses = np.where(misses == 0, 0, expected - known)
            w = np.ones(len(known)) if weights is None else weights[job.queries]
            w = w * np.array(settings.class_weight)[targets[job.queries]] if settings.class_weight else w
            assert found["errors"][s, p, j] == pytest.approx(w @ (misses**2).sum(axis=1), rel=10 * tolerance)


def assert_same(first, second):
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


@every_model
@pytest.mark.parametrize("weighted", [False, True])
def test_folds_match_the_reference(settings, n_classes, weighted):
    """Masks run from one column to more columns than rows, on swarms of unlike size."""
    values, targets, weights = table(150, 70, n_classes)
    data = values, targets, weights if weighted else None
    swarms, masks = (
        [folds(np.arange(105), 3)[:2], folds(np.arange(100, 150), 4)[:1]],
        masks_of([1, 6, 31, 62], 70),
    )
    check(
        answers(Cpu(2), settings, n_classes, data, swarms, masks),
        settings,
        n_classes,
        data,
        swarms,
        masks,
        1e-6,
    )


@pytest.mark.parametrize(
    ("settings", "n_classes"),
    [
        (RIDGE, 0),
        (replace(RIDGE, hinge=True), 2),
        (replace(RIDGE, hinge=True), 3),
        MODELS["ridge auto"],
        (PLS, 0),
    ],
)
def test_exclusion_ids_equal_refitting(settings, n_classes):
    data, rows = table(60, 64, n_classes), np.arange(53)
    groups = np.random.default_rng(0).permutation(np.maximum(rows // 3, 4))  # one large, many small
    swarms = [
        [Job(rows[:26], rows[:26], rows[:26], rows[:26])],
        [Job(rows, rows, groups, groups), Job(rows[45:] + 7, rows, rows[:8] * 3, groups)],
    ]
    masks = masks_of([7, 60], 64)
    check(answers(Cpu(1), settings, n_classes, data, swarms, masks), settings, n_classes, data, swarms, masks)


@every_model
def test_the_gpu_gives_the_same_bits(cuda, settings, n_classes):
    """The usual size is given too low, so that both of the GPU's launches have work."""
    data, masks = table(130, 40, n_classes), masks_of([2, 9, 19, 37], 40)
    settings = replace(settings, cut_at_shares=settings.class_weight is None)
    swarms = [folds(np.arange(100), 3), folds(np.arange(100, 130), 4)[:1]]
    assert_same(*(answers(device, settings, n_classes, data, swarms, masks) for device in (Cpu(1), cuda)))


@pytest.mark.parametrize(
    ("settings", "n_classes"), [(RIDGE, 0), (replace(RIDGE, hinge=True), 3), (LOGISTIC, 2)]
)
def test_the_gpu_leaves_out_the_same(cuda, settings, n_classes):
    data, rows, masks = table(60, 30, n_classes), np.arange(55), masks_of([7, 28], 30)
    groups = np.maximum(rows // 3, 4) if settings.leaves_out_exactly else rows % 2
    own = rows if settings.leaves_out_exactly else groups
    swarms = [[Job(rows[:n], rows[:n], ids[:n], ids[:n])] for n, ids in [(55, own), (21, own), (55, groups)]]
    assert_same(*(answers(device, settings, n_classes, data, swarms, masks) for device in (Cpu(1), cuda)))


@pytest.mark.parametrize(("settings", "n_classes"), [(RIDGE, 0), (PLS, 3), MODELS["logistic auto"]])
def test_an_answer_does_not_depend_on_the_batch_or_on_kept_products(device, settings, n_classes):
    data, masks = table(150, 21, n_classes), masks_of([3, 10], 21)
    own, other = folds(np.arange(90), 3), folds(np.arange(40, 150), 4)[:1]
    alone = answers(Cpu(1), settings, n_classes, data, [own], masks[1:], typical_size=0)
    together = answers(device, settings, n_classes, data, [other, own], masks, typical_size=21)
    assert_same(
        alone,
        {
            name: found[1:, 1:, :, :30] if found.ndim > 3 else found[1:, 1:]
            for name, found in together.items()
        },
    )


@pytest.mark.parametrize("name", ["ridge auto", "logistic", "multinomial", "pls"])
def test_wide_masks_give_each_job_the_answers_that_it_gets_alone(name):
    """The jobs share all their rows, some or none, and one repeats rows. Each spans several panels."""
    (settings, n_classes), rows = MODELS[name], np.arange(165)
    data, masks = table(330, 200, n_classes), masks_of([200, 110, 150], 200)
    jobs = [
        *folds(rows, 3)[:2],
        Job(rows[:9], rows[:99] // 2 + 20),
        Job(rows[:50] + 1, rows[50:161] + 5),
        *folds(rows + 165, 3)[1:],
    ]
    together = answers(Cpu(1), settings, n_classes, data, [jobs], masks)
    check(together, settings, n_classes, data, [jobs], masks, 1e-5)
    alone = answers(Cpu(1), settings, n_classes, data, [[job] for job in jobs], masks)
    assert_same(together, {key: found.swapaxes(0, 2) for key, found in alone.items()})


def test_the_gpu_factors_a_large_matrix_to_the_same_bits(cuda):
    """Only the CPU works in panels, and skips the zeros of compressed columns."""
    case = RIDGE, 0, table(140, 120, 0), [folds(np.arange(140), 5)[:2]], masks_of([101, 120], 120)
    assert_same(answers(Cpu(1), *case), answers(cuda, *case))


@every_model
def test_a_querys_label_changes_no_prediction(settings, n_classes):
    (values, targets, weights), masks, rows = table(60, 50, n_classes), masks_of([5, 50], 50), np.arange(60)
    changed = np.r_[targets[:45], np.zeros(15, targets.dtype)]
    for job in Job(rows[45:], rows[:45]), Job(rows[45:], rows, np.ones(15, int), rows // 45):
        before, after = (
            answers(Cpu(1), settings, n_classes, (values, each, weights), [[job]], masks)
            for each in (targets, changed)
        )
        before.pop("errors", None)
        assert_same(before, after)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("alpha", [1e-2, 1e-5])
def test_logistic_regression_converges_on_separable_rows(n_classes, alpha):
    values = table(90, 6, 0)[0]
    data = values, (values[0].argsort().argsort() * n_classes // 90).astype(np.int32), None
    case = replace(LOGISTIC, alpha=alpha), n_classes, data, [folds(np.arange(90), 3)], np.ones((1, 6), bool)
    check(answers(Cpu(1), *case), *case)


def word_counts(n_rows, n_columns, n_classes):
    """One column is full and far from 0, and one is empty."""
    values, targets, weights = table(n_rows, n_columns, n_classes)
    values[4:] *= 3 * (np.random.default_rng(2).random(values[4:].shape) < 0.1)
    values[0], values[5] = values[0] + 50, 0
    return values, targets, weights


def sparse_answers(settings, n_classes, data, jobs):
    """As `answers`, for one swarm and the mask of all columns."""
    (values, targets, weights), jobs = data, Jobs.stack([jobs])
    plan, shape = make_plan(jobs, targets, n_classes, settings, weights), (1, *jobs.queries.shape)
    fitter = SparseFitter(sparse.csr_array(values), plan, settings, count_outputs(n_classes))
    asked = {"predictions": (Answer.VALUES, np.zeros(shape))}
    if n_classes:
        asked["predictions"] = Answer.CLASSES, np.zeros(shape, np.int32)
        asked["probabilities"] = Answer.PROBABILITIES, np.zeros((*shape, n_classes))
    if settings.method != Method.LOGISTIC:
        asked["errors"] = Answer.ERRORS, np.zeros(shape[:3])
    for (answer, out), j in product(asked.values(), range(shape[2])):
        fitter(j, answer, out[0, 0, j : j + 1].reshape(-1))
    return {name: out for name, (_, out) in asked.items()}


@every_model
@pytest.mark.parametrize("n_columns", [30, 150])
def test_stored_cells_match_the_reference(settings, n_classes, n_columns):
    """The automatic penalty is an estimate, which finds the exact one on these tables."""
    data, rows = word_counts(120, n_columns, n_classes), np.arange(120)
    repeated = rows[: 90 * (settings.setting > 0) : 6]  # they would draw an automatic penalty down to 0
    jobs = [Job(rows[::4], np.delete(rows, np.s_[::4])), Job(rows[1::9], np.r_[rows[::2], repeated])]
    found = sparse_answers(settings, n_classes, data, jobs)
    check(found, settings, n_classes, data, [jobs], np.ones((1, n_columns), bool), 1e-4)


@pytest.mark.parametrize(("settings", "n_classes"), [MODELS[name] for name in MODELS if "auto" in name])
def test_degenerate_jobs_on_stored_cells_have_defined_answers(settings, n_classes):
    """One row; one class; no weight; and then no cells."""
    (values, targets, _), rows = word_counts(40, 8, n_classes), np.arange(40)
    jobs = [Job(rows[30:], known) for known in (rows[7:8], rows[targets == targets[9]], rows[:5], rows[:30])]
    for cells in values, 0 * values:
        found = sparse_answers(settings, n_classes, (cells, targets, 1.0 * (rows >= 5)), jobs)
        assert all(np.isfinite(each).all() for each in found.values())
        np.testing.assert_allclose(found["predictions"][0, 0, 1], targets[9], atol=1e-6)


def test_the_estimated_penalty_finds_a_signal_between_two_similar_columns():
    values, rng = word_counts(600, 40, 0)[0], np.random.default_rng(0)
    gap = rng.normal(size=600)
    values[1] = values[2] + gap / 100
    case = gap + rng.normal(size=600) / 4, 0, LinearSettings(Method.RIDGE), None
    exact, estimated = fit_single(values, *case), fit_single_sparse(sparse.csr_array(values), *case)
    assert estimated.settings.alpha == pytest.approx(exact.settings.alpha) and exact.settings.alpha < 0.1


def test_many_classes_match_the_reference_on_both_devices(cuda):
    """Most rows are too far from a class to be summed into its Hessian."""
    values, targets, weights = table(250, 5, 41)
    case = LOGISTIC, 41, (values, targets, weights + 0.5), [folds(np.arange(250), 5)[:1]], masks_of([4], 5)
    check(found := answers(Cpu(1), *case), *case)
    assert_same(found, answers(cuda, *case))


def test_classes_that_share_their_hessians_reach_the_optimum():
    (values, targets, _), alpha = table(330, 300, 50), 20.0
    assert MOST_HESSIAN_CELLS < 50 * 300**2
    slopes, intercepts, _ = fit_single(values, targets, 50, replace(LOGISTIC, alpha=alpha), None)
    residuals = softmax(values.T @ slopes.T + intercepts, axis=1) - np.eye(50)[targets]
    np.testing.assert_allclose(-(values @ residuals).T / alpha, slopes, atol=5e-4)
    np.testing.assert_allclose(residuals.mean(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("setting", [None, 0, 10**9])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_degenerate_jobs_have_defined_answers(cuda, method, setting, n_classes):
    """Copied and constant columns; one row; one class; no weight; an exact fit."""
    n_classes = n_classes or 2 * (method == Method.LOGISTIC)
    values, targets, _ = table(40, 6, n_classes)
    values[1], values[2], values[3] = values[0], 0, 7
    targets = targets if n_classes else values[0].astype(float)
    rows, weights = np.arange(40), np.r_[np.zeros(5), np.ones(35)]
    jobs = [Job(rows[30:], known) for known in (rows[:30], rows[7:8], rows[targets == targets[9]], rows[:5])]
    masks = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [1, 1, 1, 1, 1, 1]], bool)
    settings = LinearSettings(method, setting, setting and setting + 1)
    case = settings, n_classes, (values, targets, weights), [jobs], masks
    found = answers(Cpu(1), *case)
    assert all(np.isfinite(each).all() for each in found.values())
    if n_classes:
        np.testing.assert_allclose(found["probabilities"].sum(axis=-1), 1)
        assert (found["predictions"][0, :, 2] == targets[9]).all()
    else:
        np.testing.assert_allclose(found["predictions"][0, 1, 0], targets[5:30].mean(), atol=1e-3)
    if n_classes < 3 or method == Method.LOGISTIC:
        assert_same(found, answers(cuda, *case))


@pytest.mark.parametrize("settings", [RIDGE, PLS, LinearSettings(Method.RIDGE)])
def test_a_target_far_from_zero_keeps_its_digits(settings):
    (values, targets, _), swarms, masks = table(60, 8, 0), [folds(np.arange(60), 3)], masks_of([6], 8)
    near, far = (
        answers(Cpu(1), settings, 0, (values, targets + gap, None), swarms, masks) for gap in (0, 1e9)
    )
    np.testing.assert_allclose(far["predictions"] - 1e9, near["predictions"], atol=1e-5)
    np.testing.assert_allclose(far["errors"], near["errors"], rtol=1e-5)


def test_a_penalty_for_each_row_follows_the_jobs_size():
    data, masks, rows = table(60, 8, 0)[:2], masks_of([6], 8), np.arange(60)
    swarms = [[Job(rows[50:], rows[:n])] for n in (20, 50)]
    found = answers(Cpu(1), replace(RIDGE, alpha=0.5, alpha_per_row=True), 0, (*data, None), swarms, masks)
    for s, alpha in enumerate([10, 25]):
        own = {name: each[s : s + 1] for name, each in found.items()}
        check(own, replace(RIDGE, alpha=alpha), 0, (*data, None), swarms[s : s + 1], masks)


@pytest.mark.usefixtures("cuda")
def test_a_long_batch_is_cut_into_launches():
    data, swarms, masks = table(40, 30, 2), [folds(np.arange(40), 4)], masks_of([3, 4, 25] * 16, 30)
    hurried = Emulator(longest_launch_s=1e-9)
    np.testing.assert_equal(*(answers(each, LOGISTIC, 2, data, swarms, masks) for each in (hurried, Cpu(1))))
    assert hurried.launches["fit_masks"] > 10
