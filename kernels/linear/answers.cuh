// From a fit's outputs to what was asked for. answers.py is the twin.
#include "linear/multinomial.cuh"

#define SOFTNESS 1e-4

__device__ inline double soft_clip(double output) {
  double far = sqrt(output * output + SOFTNESS) + fabs(output);
  return output > 0 ? 0.5 * far : 0.5 * SOFTNESS / far;
}

__device__ inline double decision_weight(double share, double explained, bool is_logistic) {
  return share == 0 ? 0.0 : 1.0 / (is_logistic ? share : soft_clip(share + explained * (0.5 - share)));
}

__device__ inline void softmax(double* values, int n_outputs, i64 stride) {
  double highest = values[0], total = 0;
  for (int output = 1; output < n_outputs; output++) highest = larger(values[output * stride], highest);
  for (int output = 0; output < n_outputs; output++)
    total += values[output * stride] = own_exp(values[output * stride] - highest);
  double share = 1.0 / total;
  for (int output = 0; output < n_outputs; output++) values[output * stride] *= share;
}

// These two replace one query's outputs by its classes' probabilities.
__device__ inline void logistic_probabilities(double* own, int n_outputs, i64 stride) {
  if (n_outputs > 1) return softmax(own, n_outputs, stride);
  double odds = own_exp(own[0]);
  own[0] = 1.0 / (1.0 + odds);
  own[stride] = odds * own[0];
}

__device__ inline void indicator_probabilities(double* own, int n_outputs, i64 stride) {
  if (n_outputs == 1) {
    own[stride] = own[0];
    own[0] = 1.0 - own[0];
  }
  double total = 0;
  for (int c = 0; c < max(n_outputs, 2); c++) total += own[c * stride] = soft_clip(own[c * stride]);
  for (int c = 0; c < max(n_outputs, 2); c++) own[c * stride] /= total;
}

__device__ inline double errors_from_rows(const Fit& fit, const Work& work, bool hinge) {
  double total = 0;
  for (int output = 0; output < fit.n_outputs; output++) {
    double* misses = work.outputs + (i64)output * padded(fit.n_queries);
    FOR_THREADS(q, 0, fit.n_queries) {
      double known = fit.target(fit.n_references + q, output), miss = misses[q] - known;
      if (hinge) miss = larger(miss * (1.0 - 2.0 * known), 0.0);
      misses[q] = miss * fit.roots[fit.n_references + q];
    }
    __syncthreads();
    total += dot(misses, misses, fit.n_queries);
  }
  return total;
}

// `products(i, j)` gives the queries' cross products.
template <class Products>
__device__ inline double errors_from_products(const Fit& fit, const Work& work, Products products) {
  int size = fit.size, width = fit.width();
  double total = 0, *factors = work.vectors, *product = work.vectors + fit.stride;
  for (int output = 0; output < fit.n_outputs; output++) {
    const double* own = work.coefficients + output * fit.stride;
    FOR_THREADS(i, 0, width)
      factors[i] = i < size ? own[i] : i == width - 1 ? own[size] : i == size + output ? -1 : 0;
    __syncthreads();
    FOR_THREADS(j, 0, width) {
      double sum = 0;
      for (int k = 0; k < width; k++) sum = fma(factors[k], products(k, j), sum);
      product[j] = sum;
    }
    __syncthreads();
    total += dot(product, factors, width);
  }
  return total < 0 ? 0.0 : total;
}
