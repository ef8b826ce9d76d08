// Conjugate gradients with a line search, for a penalised linear model. descent.py is the twin.
#include "linear/ridge.cuh"

constexpr int MOST_STEPS = 1000, MOST_TRIALS = 40;
constexpr double TOLERANCE = 1e-8, FLAT = 0.1, SLOW = 0.05;

struct Rows {
  i64 stride;
  double *variances, *spare, *margins, *residuals, *moves, *end;
};

__device__ inline double inner(const Fit& fit, const double* a, const double* b, int n) {
  double total = 0;
  for (int output = 0; output < fit.n_outputs; output++)
    total += dot(a + output * fit.stride, b + output * fit.stride, n);
  return total;
}

template <class Model>
__device__ inline double search_line(Model& model, double fall, double pull, double stiffness,
                                     double last_length) {
  double too_short = 0, too_long = unbounded(), length = 0, slope = -fall;
  for (int trial = 0; trial < MOST_TRIALS; trial++) {
    double guess = length - slope / (model.curvature() + stiffness + TINY);
    double most = 8.0 * (trial ? length : last_length);
    length = too_short < guess && guess < too_long ? smaller(guess, most)
                                                   : 0.5 * (too_short + smaller(too_long, most));
    slope = model.try_step(length) + fma(length, stiffness, pull);
    if (fabs(slope) <= FLAT * fall) break;
    (slope < 0 ? too_short : too_long) = length;
  }
  return length;
}

// The model has the `fit`, the `work` and the `rows`, and as methods the functions that the twin is given.
template <class Model>
__device__ inline void descend(Model& model, double penalty, double total, double length, int patience) {
  const Fit& fit = model.fit;
  const Rows& rows = model.rows;
  int size = fit.size;
  i64 stride = fit.stride, n_all = fit.n_outputs * stride;
  double *coefficients = model.work.coefficients, *solved = model.work.vectors, *direction = solved + n_all;
  double *gradient = direction + n_all, last_gain = 0;
  fill(solved, 3 * n_all, 0.0);
  for (int n_steps = 0, n_slow = 0; n_steps < MOST_STEPS; n_steps++) {
    model.find_gradient(gradient);
    if (n_slow >= patience) {
      model.renew(penalty, gradient);
      length = 1, last_gain = 0, n_slow = 0;
      patience *= 1 + Model::waits_longer;
    }
    for (i64 line = 0; line < n_all; line += stride)
      add_scaled(gradient + line, coefficients + line, size, penalty);
    double overlap = inner(fit, gradient, solved, size + 1);
    model.precondition(gradient, solved);
    double gain = inner(fit, gradient, solved, size + 1);
    double variance = dot(rows.variances, fit.weights, fit.n_references) + 1e-9 * total;
    if (!(gain * length > TOLERANCE * variance)) return;
    double carry = last_gain > 0 ? larger((gain - overlap) / last_gain, 0.0) : 0.0;
    double fall = gain - carry * inner(fit, gradient, direction, size + 1);
    if (!(fall > 0)) carry = 0, fall = gain;
    n_slow += gain > SLOW * last_gain;
    last_gain = gain;
    for (i64 line = 0; line < n_all; line += stride)
      FOR_THREADS(i, 0, size + 1) direction[line + i] = direction[line + i] * carry - solved[line + i];
    __syncthreads();
    model.find_moves(direction);
    double pull = penalty * inner(fit, coefficients, direction, size);
    length = search_line(model, fall, pull, penalty * inner(fit, direction, direction, size), length);
    for (int output = 0; output < fit.n_outputs; output++) {
      add_scaled(coefficients + output * stride, direction + output * stride, size + 1, length);
      add_scaled(rows.margins + output * rows.stride, rows.moves + output * rows.stride, fit.n_references,
                 length);
    }
  }
}
