// Small dense linear algebra for one block of threads. algebra.py is the twin, and gives each entry's order
// of operations. Every thread calls every routine, and a routine ends at a barrier.
#include "types.cuh"

#define TINY 1e-130
#define FOR_THREADS(i, first, end) for (int i = (first) + (int)threadIdx.x; i < (end); i += blockDim.x)
#define FOR_WARPS(i, first, end) \
  for (int i = (first) + (int)threadIdx.x / 32; i < (end); i += blockDim.x / 32)
#define FOR_LANES(i, first, end) for (int i = (first) + (int)threadIdx.x % 32; i < (end); i += 32)

__device__ inline double larger(double a, double b) { return a > b ? a : b; }
__device__ inline double smaller(double a, double b) { return a < b ? a : b; }
__device__ inline double unbounded() { return __longlong_as_double(0x7ff0000000000000); }
__device__ inline int padded(int n) { return (n + 3) & -4; }

__device__ inline void fill(double* out, i64 n, double value) {
  for (i64 i = threadIdx.x; i < n; i += blockDim.x) out[i] = value;
  __syncthreads();
}

__device__ inline void copy(double* out, const double* source, i64 n) {
  for (i64 i = threadIdx.x; i < n; i += blockDim.x) out[i] = source[i];
  __syncthreads();
}

__device__ inline void scale(double* out, int n, double factor) {
  FOR_THREADS(i, 0, n) out[i] *= factor;
  __syncthreads();
}

__device__ inline void add_scaled(double* out, const double* source, int n, double factor) {
  FOR_THREADS(i, 0, n) out[i] = fma(factor, source[i], out[i]);
  __syncthreads();
}

// Each four neighbouring threads make one dot product, as the four lanes of a quad do.
__device__ inline double quad_dot(const double* a, const double* b, int n) {
  double total = 0;
  for (int i = threadIdx.x % 4; i < (n & -4); i += 4) total = fma(a[i], b[i], total);
  total += __shfl_xor_sync(ALL_LANES, total, 2);
  total += __shfl_xor_sync(ALL_LANES, total, 1);
  for (int i = n & -4; i < n; i++) total = fma(a[i], b[i], total);
  return total;
}

__device__ inline double dot(const double* a, const double* b, int n) {
  double total = quad_dot(a, b, n);
  __syncthreads();
  return total;
}

__device__ inline void dots(double* out, const double* matrix, i64 stride, int n_rows, const double* vector,
                            int n) {
  for (int first = 0; first < n_rows; first += blockDim.x / 4) {
    int k = first + threadIdx.x / 4;
    double total = quad_dot(matrix + min(k, n_rows - 1) * stride, vector, n);
    if (k < n_rows && threadIdx.x % 4 == 0) out[k] = total;
  }
  __syncthreads();
}

__device__ inline void combine(double* out, int n, const double* factors, const double* matrix, i64 stride,
                               int depth) {
  FOR_THREADS(j, 0, n) {
    double total = out[j];
    for (int k = 0; k < depth; k++) total = fma(factors[k], matrix[k * stride + j], total);
    out[j] = total;
  }
  __syncthreads();
}

// A thread takes four rows of a column, so that it reads the block five times for four products.
__device__ inline void add_products(double* out, int n_rows, int n, i64 stride, const double* block,
                                    int depth) {
  FOR_WARPS(quad, 0, padded(n_rows) / 4)
    FOR_LANES(j, 4 * quad, n) {
      double totals[4];
      for (int i = 0; i < 4; i++) totals[i] = out[(4 * quad + i) * stride + j];
      for (int k = 0; k < depth; k++) {
        const double* row = block + k * stride;
        for (int i = 0; i < 4; i++) totals[i] = fma(row[4 * quad + i], row[j], totals[i]);
      }
      for (int i = 0; i < 4; i++) out[(4 * quad + i) * stride + j] = totals[i];
    }
  __syncthreads();
}

__device__ inline void mirror(double* matrix, int n, i64 stride) {
  FOR_WARPS(i, 0, n)
    FOR_LANES(j, i + 1, n) matrix[j * stride + i] = matrix[i * stride + j];
  __syncthreads();
}

// What `factor` leaves. The CPU stores -L'; here it is worked out when needed, to save shared memory.
struct Factors {
  const double *matrix, *inverses;
  int n;
  i64 stride;

  __device__ double step(int k, int j) const { return matrix[k * stride + j] * -inverses[k]; }
};

__device__ inline Factors factor(double* matrix, int n, int width, i64 stride, double penalty,
                                 double* inverses) {
  FOR_THREADS(i, 0, n) matrix[i * stride + i] += penalty;
  __syncthreads();
  for (int k = 0; k < n; k++) {
    const double* pivot_row = matrix + k * stride;
    double inverse = 1.0 / larger(pivot_row[k], penalty);
    if (threadIdx.x == 0) inverses[k] = inverse;
    FOR_WARPS(i, k + 1, n) {
      double step = pivot_row[i] * -inverse, *row = matrix + i * stride;
      FOR_LANES(j, i, width) row[j] = fma(step, pivot_row[j], row[j]);
    }
    __syncthreads();
  }
  return {matrix, inverses, n, stride};
}

__device__ inline void eliminate(double* sides, int width, int side_stride, Factors factors) {
  for (int k = 0; k < factors.n - 1; k++) {
    FOR_WARPS(i, k + 1, factors.n) {
      double step = factors.step(k, i), *row = sides + i * side_stride;
      FOR_LANES(j, 0, width) row[j] = fma(step, sides[k * side_stride + j], row[j]);
    }
    __syncthreads();
  }
}

// The substitutions are short chains of small steps, so one warp makes them with no block-wide barriers.
__device__ inline void substitute_forward(double* x, Factors factors) {
  for (int k = 0; k < factors.n - 1 && threadIdx.x < 32; k++) {
    FOR_LANES(j, k + 1, factors.n) x[j] = fma(factors.step(k, j), x[k], x[j]);
    __syncwarp();
  }
  __syncthreads();
}

__device__ inline void substitute_back(double* x, Factors factors) {
  for (int j = factors.n - 1; j > 0 && threadIdx.x < 32; j--) {
    FOR_LANES(i, 0, j) x[i] = fma(factors.step(i, j), x[j], x[i]);
    __syncwarp();
  }
  __syncthreads();
}

__device__ inline void solve(double* x, Factors factors) {
  substitute_forward(x, factors);
  FOR_THREADS(i, 0, factors.n) x[i] *= factors.inverses[i];
  __syncthreads();
  substitute_back(x, factors);
}

__device__ inline double own_exp(double x) {
  x = smaller(larger(x, -300.0), 300.0);
  double rounded = fma(x, 1.4426950408889634, 6755399441056767.0);
  double r = fma(rounded - 6755399441056767.0, -0.6931471805599453, x), r2 = r * r;
  double even = fma(fma(fma(fma(r2, 1.0 / 40320, 1.0 / 720), r2, 1.0 / 24), r2, 0.5), r2, 1.0);
  double odd = fma(fma(fma(fma(r2, 1.0 / 362880, 1.0 / 5040), r2, 1.0 / 120), r2, 1.0 / 6), r2, 1.0);
  return fma(odd, r, even) * __longlong_as_double((u64)__double_as_longlong(rounded) << 52);
}

__device__ inline double own_log(double x) {
  i64 bits = __double_as_longlong(x), exponent = (bits - 0x3FE6A09E667F3BCD) >> 52;
  double rest = __longlong_as_double(bits - (i64)((u64)exponent << 52));
  double z = (rest - 1.0) / (rest + 1.0), z2 = z * z;
  double series =
      fma(fma(fma(fma(fma(z2, 2.0 / 11, 2.0 / 9), z2, 2.0 / 7), z2, 2.0 / 5), z2, 2.0 / 3), z2, 2.0);
  return fma((double)exponent, 0.6931471805599453, z * series);
}
