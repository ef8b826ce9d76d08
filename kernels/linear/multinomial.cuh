// L2 logistic regression for three or more classes. multinomial.py is the twin.
#include "linear/logistic.cuh"

constexpr int CLASSES_A_ROW = 32;
constexpr i64 MOST_HESSIAN_CELLS = 1 << 22;

struct Multinomial {
  static constexpr bool waits_longer = true;
  const Fit& fit;
  const Work& work;
  Rows rows;
  double *by_column, *by_row, *hessians;
  i64 stride;
  int n_hessians;
  double total, least;

  __device__ i64 own_place(int r) const { return (int)fit.targets[r] * rows.stride + r; }
  __device__ double* inverses(int number) const { return hessians + number * (1 + stride) * stride; }
  __device__ double* hessian(int number) const { return inverses(number) + stride; }

  __device__ double try_step(double length) {
    i64 end = fit.n_outputs * rows.stride;
    FOR_THREADS(r, 0, fit.n_references) {
      i64 own = own_place(r);
      double own_margin = fma(length, rows.moves[own], rows.margins[own]), sum = 0, squares = 0, mean = 0;
      for (i64 place = r; place < end; place += rows.stride) {
        double move = rows.moves[place], odds = own_exp(fma(length, move, rows.margins[place]) - own_margin);
        rows.residuals[place] = odds;
        sum += odds, squares = fma(odds, odds, squares), mean = fma(odds, move, mean);
      }
      double share = 1.0 / sum, weight = fit.weights[r] * share;
      rows.spare[r] = mean * share - rows.moves[own];
      rows.variances[r] = larger(1.0 - squares * share * share, 0.0);
      for (i64 place = r; place < end; place += rows.stride) rows.residuals[place] *= weight;
      rows.residuals[own] -= fit.weights[r];
    }
    __syncthreads();
    return dot(rows.spare, fit.weights, fit.n_references);
  }

  __device__ double curvature() {
    FOR_THREADS(r, 0, fit.n_references) {
      double own_move = rows.moves[own_place(r)], mean = 0, square = 0;
      for (i64 place = r; place < fit.n_outputs * rows.stride; place += rows.stride) {
        double move = rows.moves[place] - own_move, term = rows.residuals[place] * move;
        mean += term, square = fma(term, move, square);
      }
      double share = 1.0 / (fit.weights[r] + TINY);
      rows.spare[r] = larger(square - mean * share * mean, 0.0) * share;
    }
    __syncthreads();
    return dot(rows.spare, fit.weights, fit.n_references);
  }

  // out = a × b, where `a` and `out` have a line for each class.
  __device__ void multiply(double* out, i64 out_stride, int n, const double* a, i64 a_stride, const double* b,
                           i64 b_stride, int depth) {
    FOR_WARPS(c, 0, fit.n_outputs)
      FOR_LANES(j, 0, n) {
        double sum = 0;
        for (int k = 0; k < depth; k++) sum = fma(a[c * a_stride + k], b[k * b_stride + j], sum);
        out[c * out_stride + j] = sum;
      }
    __syncthreads();
  }

  __device__ void find_gradient(double* out) {
    multiply(out, fit.stride, fit.size + 1, rows.residuals, rows.stride, by_row, stride, fit.n_references);
  }

  __device__ void find_moves(const double* direction) {
    multiply(rows.moves, rows.stride, fit.n_references, direction, fit.stride, by_column, rows.stride,
             fit.size + 1);
  }

  __device__ void factor_hessian(int number, double penalty, double variance) {
    double* matrix = hessian(number);
    FOR_WARPS(i, 0, fit.size)
      FOR_LANES(j, i, fit.size) {
        double sum = fma(variance, work.matrix[i * fit.stride + j], matrix[i * stride + j]);
        matrix[i * stride + j] = i == j ? sum + penalty : sum;
      }
    __syncthreads();
    factor(matrix, fit.size + 1, fit.size + 1, stride, least, inverses(number));
  }

  // Each thread keeps to its own columns of the chunk and of `rest`, so only the products need a barrier.
  __device__ void renew(double penalty, double* gradient) {
    int size = fit.size, n = fit.n_references, n_classes = fit.n_outputs;
    n_hessians = max(min((int)(MOST_HESSIAN_CELLS / ((1 + stride) * stride)), n_classes), 1);
    double least_miss = dot(rows.variances, fit.weights, n) / ((double)n * CLASSES_A_ROW) + TINY;
    double* rest = gradient + n_classes * fit.stride;
    for (int number = 0; number < n_hessians; number++) {
      double share = n_classes / ((n_classes - 1.0) * ((n_classes - 1 - number) / n_hessians + 1));
      double rest_weight = least_miss;
      int depth = 0;
      auto add_chunk = [&] {
        __syncthreads();
        add_products(hessian(number), size + 1, size + 1, stride, work.chunk, depth);
        depth = 0;
      };
      fill(hessian(number), padded(size + 1) * stride, 0.0);
      fill(rest, size + 1, 0.0);
      for (int c = number; c < n_classes; c += n_hessians) {
        add_scaled(rest, gradient + c * fit.stride, size, 1.0);
        for (int r = 0; r < n; r++) {
          double residual = rows.residuals[c * rows.stride + r], miss = fabs(residual);
          if (!(miss > least_miss)) {
            rest_weight += miss;
            continue;
          }
          double root = sqrt(larger(miss * (1.0 - miss / fit.weights[r]), 0.0) * share);
          FOR_THREADS(k, 0, size + 1) {
            work.chunk[depth * stride + k] = by_row[r * stride + k] * root;
            rest[k] = fma(-residual, by_row[r * stride + k], rest[k]);
          }
          if (++depth == CHUNK) add_chunk();
        }
      }
      double root = sqrt(share / rest_weight);
      FOR_THREADS(k, 0, size + 1) work.chunk[depth * stride + k] = (k < size ? rest[k] : rest_weight) * root;
      depth++;
      add_chunk();
      factor_hessian(number, penalty, rest_weight * share / total);
    }
  }

  __device__ void precondition(const double* gradient, double* out) {
    i64 end = fit.n_outputs * fit.stride;
    copy(out, gradient, end);
    for (int c = 0; c < fit.n_outputs; c++)
      solve(out + c * fit.stride, {hessian(c % n_hessians), inverses(c % n_hessians), fit.size + 1, stride});
    FOR_THREADS(i, 0, fit.size + 1) {
      double sum = 0;
      for (i64 place = i; place < end; place += fit.stride) sum += out[place];
      for (i64 place = i; place < end; place += fit.stride)
        out[place] = fma(sum, -1.0 / fit.n_outputs, out[place]);
    }
    __syncthreads();
  }
};

__device__ inline void fit_multinomial(const Fit& fit, const Work& work, Centred centred, double penalty) {
  int size = fit.size, n = fit.n_references;
  Rows rows = start_at_shares(fit, work);
  i64 stride = matrix_stride(size, 0);
  double *by_column = rows.end, *by_row = by_column + (size + 1) * rows.stride, *hessians = by_row + n * stride;
  Multinomial model = {fit, work, rows, by_column, by_row, hessians, stride, 1, centred.total, centred.least};
  FOR_WARPS(k, 0, size + 1)
    FOR_LANES(r, 0, n)
      by_row[r * stride + k] = by_column[k * rows.stride + r] = k < size ? fit.value(k, r) - work.means[k] : 1.0;
  model.try_step(0.0);
  double variance = rows.variances[0] / (fit.n_outputs - 1);
  fill(model.hessian(0), padded(size + 1) * stride, 0.0);
  if (threadIdx.x == 0) model.hessian(0)[size * stride + size] = variance * centred.total;
  model.factor_hessian(0, penalty, variance);
  descend(model, penalty, centred.total, 1.0, 2 + size / (16 + fit.n_outputs));
  for (int c = 0; c < fit.n_outputs; c++) {
    double *own = work.coefficients + c * fit.stride, shift = quad_dot(own, work.means, size);
    if (threadIdx.x == 0) own[size] -= shift;
  }
  __syncthreads();
}
