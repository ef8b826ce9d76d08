// Each column's sums over groups of rows. sums.py is the twin, and describes the kernel.
// A thread takes one group of one column. Neighbours share the column, so that they share its cache lines.
#include "types.cuh"

extern "C" __global__ void sum_groups(const float* values, int n_columns, int n_rows, int n_groups,
                                      const i64* bounds, const i64* rows, const float* factors, double* sums,
                                      double* squares) {
  i64 item = (i64)blockIdx.x * blockDim.x + threadIdx.x, column = item / n_groups, group = item % n_groups;
  if (column >= n_columns) return;
  double sum = 0, square = 0;
  for (i64 entry = bounds[group]; entry < bounds[group + 1]; entry++) {
    double value = values[column * n_rows + rows[entry]];
    sum += factors[entry] * value;
    square += value * value;
  }
  sums[group * n_columns + column] = sum;
  squares[group * n_columns + column] = square;
}
