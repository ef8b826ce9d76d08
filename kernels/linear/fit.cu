// A block fits one mask on one job at a time. cpu.py is the twin, and cuda.py launches this.
#include "linear/answers.cuh"
#include "linear/pls.cuh"

#ifndef METHOD
#define METHOD 1
#endif

enum { RIDGE, LOGISTIC, PLS };
enum { VALUES, CLASSES, PROBABILITIES, ERRORS, CROSS_PRODUCTS };
enum { NO_EXCLUSION, OWN_ROW, GROUPS };

// Lists the set bits if there are at most `capacity`, and returns their count. Every warp counts for itself.
__device__ inline int list_columns(const u32* words, int n_words, int* columns, int capacity) {
  int size = 0, lane = threadIdx.x % 32;
  for (int first = 0; first < n_words; first += 32) {
    u32 word = first + lane < n_words ? words[first + lane] : 0;
    int end = __popc(word);
    for (int step = 1; step < 32; step *= 2) {
      int before = __shfl_up_sync(ALL_LANES, end, step);
      end += lane >= step ? before : 0;
    }
    for (int place = size + end - __popc(word); word && place < capacity && threadIdx.x < 32;
         word &= word - 1)
      columns[place++] = 32 * (first + lane) + __ffs(word) - 1;
    size += __shfl_sync(ALL_LANES, end, 31);
  }
  return size;
}

// Part by part, as the CPU sums them.
__device__ inline void sum_parts(const Fit& fit, const Work& work, const i64* parts) {
  if (parts[1] < 0) return cross_products(fit, work, 0, fit.n_references, fit.roots, work.matrix);
  fill(work.matrix, fit.width() * fit.stride, 0.0);
  for (int first = 0; first < fit.n_references; first = parts[0], parts += 2) {
    cross_products(fit, work, first, parts[0], fit.roots, work.spare);
    FOR_WARPS(i, 0, fit.width())
      FOR_LANES(j, i, fit.width()) work.matrix[i * fit.stride + j] += work.spare[i * fit.stride + j];
    __syncthreads();
  }
}

__device__ inline void write_answers(const Fit& fit, const Work& work, int answer, double shift,
                                     const double* cuts, double* numbers, int* classes) {
  int n_classes = max(fit.n_outputs, 2);
  i64 stride = padded(fit.n_queries);
  FOR_THREADS(q, 0, fit.n_queries) {
    double* own = work.outputs + q;
    if (answer == VALUES) {
      numbers[q] = own[0] + shift;
      continue;
    }
    if (METHOD == LOGISTIC) logistic_probabilities(own, fit.n_outputs, stride);
    else indicator_probabilities(own, fit.n_outputs, stride);
    int best = 0;
    for (int c = 0; c < n_classes; c++) {
      if (answer == PROBABILITIES) numbers[(i64)q * n_classes + c] = own[c * stride];
      if (own[c * stride] * cuts[c] > own[best * stride] * cuts[best]) best = c;
    }
    if (answer == CLASSES) classes[q] = best;
  }
}

// The scratch has room for masks of `capacity` columns. A larger mask's item goes on the `deferred` list,
// [count, largest size, items...], and a second launch with more room takes its items from that list.
// A buffer whose start is negative is in shared memory, from ~start.
extern "C" __global__ void __launch_bounds__(256, 2)
    fit_masks(int first_turn, int end_turn, int* deferred, int takes_deferred, int capacity, double* scratch,
              i64 scratch_cells, const i64* starts, const float* table, int n_columns, int table_rows,
              const u32* bits, int n_words, int n_particles, int n_each, const i64* n_references,
              const i64* n_queries, const i64* n_weighted, const i64* exclusions, const i64* rows,
              const double* targets, const double* weights, const double* roots, const double* settings,
              const double* shifts, const double* shares, const i64* parts, const i64* groups, int length,
              int n_classes, int most_parts, int most_groups, double* kept, int kept_stride, int n_outputs,
              int hinge, int answer, double* numbers, int* classes, int answer_width) {
  DYNAMIC_SHARED(double, shared);
  auto buffer = [&](int i) {
    return starts[i] < 0 ? shared + ~starts[i] : scratch + blockIdx.x * scratch_cells + starts[i];
  };
  Work work = {buffer(0), buffer(1), buffer(2), buffer(3), buffer(4), buffer(5),
               buffer(6), buffer(7), buffer(8), buffer(9), buffer(10)};
  int* columns = (int*)buffer(11);
  if (takes_deferred) end_turn = min(end_turn, deferred[0]);

  for (int turn = first_turn + blockIdx.x; turn < end_turn; turn += gridDim.x) {
    int item = takes_deferred ? deferred[2 + turn] : turn, mask = item / n_each;
    i64 job = mask / n_particles * n_each + item % n_each, line = job * length;
    int n_known = n_references[job], n_asked = n_queries[job], exclusion = exclusions[job];
    if (n_asked == 0) continue;
    __syncthreads();  // the last item is done with the buffers
    int size = list_columns(bits + (i64)mask * n_words, n_words, columns, capacity);
    if (size > capacity) {
      if (threadIdx.x == 0) {
        deferred[2 + atomicAdd(deferred, 1)] = item;
        atomicMax(deferred + 1, size);
      }
      continue;
    }
    FOR_THREADS(i, 0, n_outputs + 1) columns[size + i] = n_columns + i;
    __syncthreads();

    bool compressed = size > n_known && answer != CROSS_PRODUCTS;
    int first_query = exclusion == OWN_ROW ? 0 : n_known, own_size = compressed ? n_known : size;
    Fit fit = {table,
               table_rows,
               columns,
               rows + line,
               targets + line,
               weights + line,
               roots + line,
               work.compressed,
               n_known,
               n_asked,
               (int)n_weighted[job],
               first_query,
               own_size,
               n_outputs,
               matrix_stride(own_size, n_outputs),
               compressed ? padded(first_query + n_asked) : 0};
    if (compressed) compress(fit, work, size);
    i64 kept_cells = (i64)kept_stride * kept_stride;
    double *own_kept = kept + 2 * job * kept_cells, *kept_queries = own_kept + kept_cells;
    bool looks_up = kept_stride && !compressed && answer != CROSS_PRODUCTS;
    if (looks_up) look_up(fit, {own_kept, columns, kept_stride}, work.matrix);
    else sum_parts(fit, work, parts + job * most_parts * 2);
    if (answer == CROSS_PRODUCTS) {
      copy(own_kept, work.matrix, kept_cells);
      cross_products(fit, work, n_known, n_known + n_asked, fit.roots, kept_queries);
      mirror(own_kept, fit.width(), kept_stride);
      mirror(kept_queries, fit.width(), kept_stride);
      continue;
    }

    Centred centred = centre(fit, work);
    double setting = settings[job], explained = 0;
    Factors factors = {};
    if (METHOD == RIDGE) {
      double penalty =
          setting < 0 ? choose_penalty(fit, work, centred.least).penalty : larger(setting, centred.least);
      factors = solve_ridge(fit, work, work.matrix, penalty);
    }
    if (METHOD == LOGISTIC) {
      if (setting < 0) setting = penalty_from_ridge(fit, centred.total, choose_penalty(fit, work, centred.least));
      if (n_outputs > 1) fit_multinomial(fit, work, centred, larger(setting, centred.least));
      else fit_logistic(fit, work, centred.total, larger(setting, centred.least));
    }
    if (METHOD == PLS) explained = fit_pls(fit, work, centred.least, setting);

    i64 place = (i64)item * answer_width;
    double errors = 0;
    if (answer == ERRORS && n_asked > size && !(hinge || exclusion || compressed)) {
      if (looks_up) {
        errors = errors_from_products(fit, work, Kept{kept_queries, columns, kept_stride});
      } else {
        cross_products(fit, work, n_known, n_known + n_asked, fit.roots, work.spare);
        auto products = [&](int i, int j) { return work.spare[min(i, j) * fit.stride + max(i, j)]; };
        errors = errors_from_products(fit, work, products);
      }
    } else {
      if (exclusion == NO_EXCLUSION) predict(fit, work, first_query, n_asked, work.outputs, padded(n_asked));
      if (METHOD == RIDGE && exclusion == OWN_ROW) predict_without_own_row(fit, work, factors, centred.total);
      if (METHOD == RIDGE && exclusion == GROUPS)
        predict_without_group(fit, work, factors, centred.total, groups + job * most_groups * 3);
      FOR_THREADS(c, 0, n_classes)
        work.vectors[c] = decision_weight(shares[job * n_classes + c], explained, METHOD == LOGISTIC);
      __syncthreads();
      if (answer == ERRORS) errors = errors_from_rows(fit, work, hinge);
      else write_answers(fit, work, answer, shifts[job], work.vectors, numbers + place, classes + place);
    }
    if (answer == ERRORS && threadIdx.x == 0) numbers[place] = errors;
  }
}
