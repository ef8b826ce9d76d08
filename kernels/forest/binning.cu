// Cutting columns into bins. binning.py is the twin, and gives the reasons for each step.
#include "types.cuh"

#define N_EDGES 63

// Moves the distinct values to the front of `ordered`, and returns the number of gaps between them.
__device__ int weigh_gaps(float* ordered, int n_rows, double width_share, double* masses) {
  int n_gaps = 0;
  double per_row = (1 - width_share) / (2.0 * n_rows), span = (double)ordered[n_rows - 1] - ordered[0];
  masses[0] = 0;
  for (int i = 0; i < n_rows; i++) {
    if (ordered[i] != ordered[n_gaps]) {
      masses[n_gaps] += width_share * ((double)ordered[i] - ordered[n_gaps]) / span;
      ordered[++n_gaps] = ordered[i];
      masses[n_gaps] = 0;
    }
    masses[n_gaps] += per_row;
    if (n_gaps) masses[n_gaps - 1] += per_row;
  }
  return n_gaps;
}

__device__ double mass_per_edge(const double* masses, int n_gaps) {
  if (n_gaps <= N_EDGES) return 0;
  double step = INF;
  for (int n_heavy = -1;;) {
    int count = 0;
    double light = 0;
    for (int gap = 0; gap < n_gaps; gap++) {
      count += masses[gap] >= step;
      light += masses[gap] < step ? masses[gap] : 0.0;
    }
    if (count <= n_heavy || count >= N_EDGES) return step;
    step = light / (N_EDGES - count);
    n_heavy = count;
  }
}

// A thread per column. `ordered` is overwritten, and `masses` is scratch of the same shape.
extern "C" __global__ void place_edges(float* ordered, int n_columns, int n_rows, double width_share,
                                       double* masses, float* edges) {
  i64 column = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= n_columns) return;
  ordered += column * n_rows, masses += column * n_rows, edges += column * N_EDGES;
  while (n_rows > 1 && ordered[n_rows - 1] == INF) n_rows--;
  int n_gaps = weigh_gaps(ordered, n_rows, width_share, masses), n_edges = 0;
  double step = mass_per_edge(masses, n_gaps), owed = step / 2;
  for (int gap = 0; gap < n_gaps; gap++) {
    owed += masses[gap] < step ? masses[gap] : step;
    if (owed >= step && n_edges < N_EDGES) {
      float low = ordered[gap], high = ordered[gap + 1], middle = (float)(((double)low + high) / 2);
      edges[n_edges++] = middle < high ? middle : low;
      owed -= step;
    }
  }
}

// A thread per value.
extern "C" __global__ void look_up(const float* values, i64 n_values, int n_rows, const float* edges, u8* bins) {
  i64 cell = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (cell >= n_values) return;
  edges += cell / n_rows * N_EDGES;
  int passed = 0;
  for (int step = 32; step; step /= 2) passed += edges[passed + step - 1] < values[cell] ? step : 0;
  bins[cell] = passed;
}
