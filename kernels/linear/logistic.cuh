// L2 logistic regression for two classes, and its start for any number. logistic.py is the twin.
#include "linear/descent.cuh"

__device__ inline double penalty_from_ridge(const Fit& fit, double total, Choice choice) {
  return choice.penalty * (choice.squares / (total * max(fit.n_outputs - 1, 1)));
}

__device__ inline Rows start_at_shares(const Fit& fit, const Work& work) {
  i64 stride = padded(fit.n_references), block = fit.n_outputs * stride;
  double* lines = work.extra + 2 * stride;
  Rows rows = {stride, work.extra, work.extra + stride, lines, lines + block, lines + 2 * block, lines + 3 * block};
  fill(work.coefficients, fit.n_outputs * fit.stride, 0.0);
  fill(rows.moves, block, 0.0);
  for (int output = 0; output < fit.n_outputs; output++) {
    double share = work.means[fit.size + output];
    double intercept =
        own_log(larger(share, TINY)) - (fit.n_outputs == 1 ? own_log(larger(1.0 - share, TINY)) : 0.0);
    if (threadIdx.x == 0) work.coefficients[output * fit.stride + fit.size] = intercept;
    fill(rows.margins + output * stride, fit.n_references, intercept);
  }
  return rows;
}

struct Binary {
  static constexpr bool waits_longer = false;
  const Fit& fit;
  const Work& work;
  Rows rows;
  double *design, total;

  __device__ double try_step(double length) {
    FOR_THREADS(r, 0, fit.n_references) {
      double odds = own_exp(0.0 - fma(length, rows.moves[r], rows.margins[r])), chance = 1.0 / (1.0 + odds);
      rows.residuals[r] = (chance - fit.targets[r]) * fit.weights[r];
      rows.variances[r] = chance * odds * chance;
    }
    __syncthreads();
    return dot(rows.residuals, rows.moves, fit.n_references);
  }

  __device__ double curvature() {
    FOR_THREADS(r, 0, fit.n_references) rows.spare[r] = rows.variances[r] * rows.moves[r] * fit.weights[r];
    __syncthreads();
    return dot(rows.spare, rows.moves, fit.n_references);
  }

  __device__ void find_gradient(double* out) {
    dots(out, design, rows.stride, fit.size + 1, rows.residuals, fit.n_references);
  }

  __device__ void renew(double penalty, const double*) {
    FOR_THREADS(r, 0, fit.n_references) rows.spare[r] = sqrt(rows.variances[r] * fit.weights[r]);
    cross_products(fit, work, 0, fit.n_references, rows.spare, work.matrix);
    Centred centred = centre(fit, work);
    total = centred.total;
    factor(work.matrix, fit.size, fit.size, fit.stride, larger(penalty, centred.least), work.inverses);
  }

  __device__ void precondition(const double* gradient, double* out) {
    int size = fit.size;
    FOR_THREADS(i, 0, size) out[i] = fma(-gradient[size], work.means[i], gradient[i]);
    __syncthreads();
    solve(out, {work.matrix, work.inverses, size, fit.stride});
    double intercept = gradient[size] / total - quad_dot(out, work.means, size);
    if (threadIdx.x == 0) out[size] = intercept;
    __syncthreads();
  }

  __device__ void find_moves(const double* direction) {
    fill(rows.moves, fit.n_references, direction[fit.size]);
    combine(rows.moves, fit.n_references, direction, design, rows.stride, fit.size);
  }
};

__device__ inline void fit_logistic(const Fit& fit, const Work& work, double total, double penalty) {
  int size = fit.size;
  Rows rows = start_at_shares(fit, work);
  Binary model = {fit, work, rows, rows.end, total};
  FOR_WARPS(k, 0, size + 1)
    FOR_LANES(r, 0, fit.n_references) model.design[k * rows.stride + r] = k < size ? fit.value(k, r) : 1.0;
  model.try_step(0.0);
  double variance = larger(rows.variances[0], TINY);
  factor(work.matrix, size, size, fit.stride, penalty / variance, work.inverses);
  descend(model, penalty, total, 1.0 / variance, 2 + size / 16);
}
