// The direct path: every distance by the definition.
#include "knn_exact.cuh"

// `heaps` is [blocks, k, threads * OWN_QUERIES] if K is 0, and otherwise unused.
extern "C" __global__ void __launch_bounds__(256, 2)
    knn_direct(BATCH_PARAMETERS, i64 n_tasks, int run_length, int tile_floats, u64* heaps) {
  DYNAMIC_SHARED(float, tile);
  Batch batch{BATCH_ARGUMENTS};
  u64* own_heaps = K ? (u64*)tile : heaps + (i64)blockIdx.x * k * blockDim.x * OWN_QUERIES;
  for (i64 number = blockIdx.x; number < n_tasks; number += gridDim.x) {
    Task task(batch, number, run_length);
    if (task.n_queries <= 0) continue;
    Columns columns(task.mask, n_words);
    predict_exactly(batch, task, columns, [](int i) { return i; }, task.n_queries, tile, tile_floats, own_heaps);
  }
}
