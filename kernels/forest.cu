// Whole-swarm random forests, a warp to a tree. forest_cpu.py is the twin.
// No tree is stored. The queries travel down with the training rows, and a node that none reaches is dropped.
#include "forest_split.cuh"

#ifndef BLOCKS  // that a multiprocessor holds at once
#define BLOCKS 4
#endif
constexpr int WARPS = 4;
constexpr int STACK = 32;  // the child with fewer queries goes first, so at most log2(queries) nodes wait

__device__ inline u32 earlier_lanes() { return (1u << lane_number()) - 1; }

// A warp lists each mask's columns after their count. It also resets the counter of trees begun.
extern "C" __global__ void list_columns(const u32* bits, int n_words, int list_size, int* lists, u64* n_begun) {
  int* list = lists + (i64)blockIdx.x * list_size;
  int size = 0;
  for (int base = 0; base < n_words; base += 32) {
    int w = base + lane_number();
    u32 word = w < n_words ? bits[(i64)blockIdx.x * n_words + w] : 0;
    int end = __popc(word);
    for (int step = 1; step < 32; step *= 2) {
      int earlier = __shfl_up_sync(ALL_LANES, end, step);
      if (lane_number() >= step) end += earlier;
    }
    for (int at = size + end - __popc(word); word; word &= word - 1) list[++at] = 32 * w + __ffs(word) - 1;
    size += __shfl_sync(ALL_LANES, end, 31);
  }
  if (threadIdx.x == 0) list[0] = size;
  if (threadIdx.x == 0 && blockIdx.x == 0) *n_begun = 0;
}

// Append the rows that the tree takes to its root. One is certain, so no tree is empty.
__device__ inline void draw_rows(Node& root, Entry* entries, const u64* references, const u32* chances,
                                 int n_references, int tree) {
  u64 key = mix(~root.key);
  int certain = tree % n_references, n_ones = 0;
  for (int base = 0; base < n_references; base += 32) {
    int i = min(base + lane_number(), n_references - 1);
    Entry entry = entry_of(references[i]);
    bool taken = (subkey(key, i) >> 32 < chances[i] || i == certain) && i == base + lane_number();
    u32 takers = __ballot_sync(ALL_LANES, taken);
    if (taken) entries[root.stop + __popc(takers & earlier_lanes())] = entry, n_ones += target_of(entry) & 1;
    root.stop += __popc(takers);
  }
  root.n_ones = warp_total(n_ones);
}

// A bootstrap sample. Where many queries would share all their bins with a row, it is up to half smaller.
__device__ inline void draw_with_repeats(Node& root, Entry* entries, const u64* references, i64 n_references,
                                         int mask_size) {
  u64 key = mix(~root.key);
  i64 crowded = 1 < mask_size && mask_size < 9 ? n_references * n_references >> 6 * mask_size : 0;
  int size = n_references - min(crowded, n_references / 2);
  for (int i = lane_number(); i < size; i += 32)
    entries[root.start + i] = entry_of(references[below(subkey(key, i), n_references)]);
  root.stop += size;
}

// Fills in the rest of `rows`, and says whether their targets differ.
__device__ inline bool survey(Rows& rows, const Node& node) {
  rows.total = node.n_ones;
  if (TASK == BINARY) return rows.total > 0 && rows.total < rows.count;
  if (TASK == CLASSES) return target_of(rows.entries[0]) != target_of(rows.entries[rows.count - 1]);
  int lowest = 0x7fffffff, top = 0, total = 0;
  for (int at = lane_number(); at < rows.count; at += 32)
    lowest = min(lowest, target_of(rows.entries[at])), top = max(top, target_of(rows.entries[at]));
  rows.lowest = warp_min(lowest);
  rows.shift = max(0, 64 - __clz(warp_max(top) - rows.lowest) - __clz(rows.count) - 31);
  for (int at = lane_number(); at < rows.count; at += 32) total += rows.level(rows.entries[at]);
  rows.total = warp_total(total);
  return rows.total > 0;
}

__device__ inline void add_votes(u64* votes, int width, const Entry* entries, const Node& leaf, i64 amount) {
  if (amount == 0) return;
#pragma unroll 1
  for (int at = leaf.first_query + lane_number(); at < leaf.end_query; at += 32)
    atomicAdd(votes + (u64)entries[at] * width, (u64)amount);
}

__device__ inline void vote(u64* votes, int width, const Entry* entries, const Node& leaf, const Rows& rows,
                            bool mixed, const float* weights) {
  if (!mixed) {
    int target = TASK == BINARY ? leaf.n_ones > 0 : target_of(rows.entries[0]);
    if (TASK == CLASSES) add_votes(votes + target, width, entries, leaf, VOTE);
    else add_votes(votes, 1, entries, leaf, TASK == BINARY ? target * VOTE : target);
  } else if (TASK == CLASSES) {
    double total = 0;
    for (int start = 0, stop; start < rows.count; start = stop) {
      stop = end_of_run(rows, start);
      total += (double)weights[target_of(rows.entries[start])] * (stop - start);
    }
    for (int start = 0, stop; start < rows.count; start = stop) {
      stop = end_of_run(rows, start);
      int label = target_of(rows.entries[start]);
      double share = (double)weights[label] * (stop - start) / total;
      add_votes(votes + label, width, entries, leaf, (i64)(share * VOTE + 0.5));
    }
  } else {
    u64 sum = 0;
    if (TASK == REGRESSION)
      for (int at = lane_number(); at < rows.count; at += 32) sum += target_of(rows.entries[at]);
    add_votes(votes, 1, entries, leaf, (TASK == BINARY ? leaf.n_ones * VOTE : warp_total(sum)) / rows.count);
  }
}

// Writes entries to two sides. The right side grows up from `right` if it must keep its order, else down.
template <bool KEEP_ORDER> struct Parting {
  Entry* target;
  int left, right;

  __device__ void add(Entry entry, bool live, bool goes_left) {
    u32 lefts = __ballot_sync(ALL_LANES, live && goes_left), lives = __ballot_sync(ALL_LANES, live);
    int lefts_before = __popc(lefts & earlier_lanes()), rights_before = lane_number() - lefts_before;
    int n_left = __popc(lefts), n_right = __popc(lives) - n_left;
    if (live)
      target[goes_left ? left + lefts_before : KEEP_ORDER ? right + rights_before : right - 1 - rights_before] = entry;
    left += n_left, right += KEEP_ORDER ? n_right : -n_right;
  }
};

// Part the node's rows and queries into `target`. The node becomes its left child; returns the right one.
__device__ inline Node divide(Node& node, Entry* target, const Entry* entries, const int* query_rows,
                              const u8* column, int cut) {
  Parting<TASK == CLASSES> rows = {target, node.start, node.stop};
  if (TASK == CLASSES) {
    int n_left = 0;
    for (int at = node.start + lane_number(); at < node.stop; at += 32)
      n_left += __ldg(column + row_of(entries[at])) <= cut;
    rows.right = node.start + warp_total(n_left);
  }
  int next_bin = N_BINS, ones_left = 0;
#pragma unroll 1
  for (int base = node.start; base < node.stop; base += 32) {
    bool live = base + lane_number() < node.stop;
    Entry entry = entries[min(base + lane_number(), node.stop - 1)];
    int bin = __ldg(column + row_of(entry));
    rows.add(entry, live, bin <= cut);
    if (bin > cut) next_bin = min(next_bin, bin);
    else if (TASK == BINARY && live) ones_left += target_of(entry);
  }
  if (TASK == BINARY) ones_left = warp_total(ones_left);
  cut += below(node.key << 32, warp_min(next_bin) - cut);  // anywhere short of the next bin that holds a row

  Parting<false> queries = {target, node.first_query, node.end_query};
#pragma unroll 1
  for (int base = node.first_query; base < node.end_query; base += 32) {
    Entry query = entries[min(base + lane_number(), node.end_query - 1)];
    bool goes_left = __ldg(column + (u32)__ldg(query_rows + query)) <= cut;
    queries.add(query, base + lane_number() < node.end_query, goes_left);
  }
  int depth = node.depth + 1;
  Node right = {subkey(node.key, 2), rows.left, node.stop, queries.left, node.end_query, depth, node.n_ones - ones_left};
  node = {subkey(node.key, 1), node.start, rows.left, node.first_query, queries.left, depth, ones_left};
  return right;
}

// The arrays from `queries` to `strides` are those of forest_plan.Plan. Warps take trees until none is left.
// A node of fewer than `scattered_rows` rows reads `bins_by_row`, where its columns share cache lines.
extern "C" __global__ void __launch_bounds__(32 * WARPS, BLOCKS) grow_trees(
    u64* all_votes, int n_masks, int n_particles, int n_jobs, int most_queries, int most_references, int width,
    const u8* bins, const u8* bins_by_row, int n_rows, int n_columns, int scattered_rows, const int* lists,
    const int* queries, const int* n_queries, const u64* references, const int* n_references,
    const u32* chances, const float* all_weights, const u64* seeds, const int* tries, const u32* strides,
    int n_trees, int max_depth, int min_leaf, u64* n_begun, Entry* scratch) {
  __shared__ __align__(16) u32 all_histograms[WARPS][HISTOGRAM_WORDS];
  __shared__ Node stacks[WARPS][STACK];
  int lane = lane_number(), warp = threadIdx.x / 32, side_size = most_queries + most_references;
  u32* histograms = all_histograms[warp];
  for (int i = lane; i < HISTOGRAM_WORDS; i += 32) histograms[i] = 0;
  Entry* sides = scratch + ((i64)blockIdx.x * WARPS + warp) * 2 * side_size;
  const Matrix by_column = {bins, (u32)n_rows, 1}, by_row = {bins_by_row, 1, (u32)n_columns};

  for (;;) {
    __syncwarp();
    u64 item = __shfl_sync(ALL_LANES, lane == 0 ? atomicAdd(n_begun, 1ull) : 0, 0);
    u32 forest = item / n_trees, mask_number = forest / n_jobs;
    if (mask_number >= n_masks) return;
    int tree = item - (u64)forest * n_trees, job = mask_number / n_particles * n_jobs + forest % n_jobs;
    const int* list = lists + (i64)mask_number * (n_columns + 1);
    if (n_queries[job] == 0 || n_references[job] == 0 || list[0] == 0) continue;
    const Mask mask = {list + 1, (u32)list[0], ~0u / list[0]};
    u32 own_stride = mask.wrap(strides[lane]);
    int n_tries = tries[mask.size], n_waiting = 0;

    Node node = {subkey(mix(seeds[job]), tree), n_queries[job], n_queries[job], 0, n_queries[job], 0, 0};
    for (int i = lane; i < node.end_query; i += 32) sides[i] = i;
    i64 first_reference = (i64)job * most_references;
    if (TASK == REGRESSION && min_leaf == 1)
      draw_with_repeats(node, sides, references + first_reference, n_references[job], mask.size);
    else
      draw_rows(node, sides, references + first_reference, chances + first_reference, n_references[job], tree);

    for (;;) {
      __syncwarp();
      const Entry* entries = sides + (node.depth & 1) * side_size;
      const float* weights = all_weights + (i64)job * width;
      Rows rows = {entries + node.start, node.stop - node.start};
      bool mixed = survey(rows, node);
      Split best;
      if (mixed && node.depth < max_depth && rows.count >= 2 * min_leaf) {
        const Ranker ranker(rows, min_leaf);
        const Matrix matrix = rows.count < scattered_rows ? by_row : by_column;
        Round round = {below(node.key, mask.size), __shfl_sync(ALL_LANES, own_stride, (int)(node.key & 31))};
        for (int n_untried = mask.size;;) {
          round.n_tries = min(n_tries, n_untried);
          best = agree(rows.count <= 32 ? search_small(rows, matrix, mask, round, ranker, weights)
                                        : search_large(rows, matrix, mask, round, ranker, weights, histograms));
          n_untried -= n_tries;
          if (best.rank >= 0 || n_untried <= 0) break;
          round.place = (round.place + (u64)n_tries * round.stride) % mask.size;
        }
      }

      if (best.rank >= 0) {
        Node other = divide(node, sides + (~node.depth & 1) * side_size, entries, queries + (i64)job * most_queries,
                            by_column.column(best.column), best.cut());
        if (node.end_query - node.first_query > other.end_query - other.first_query) {
          Node larger = node;
          node = other, other = larger;
        }
        if (node.end_query == node.first_query) {
          node = other;
        } else {
          if (lane == 0) stacks[warp][n_waiting] = other;
          n_waiting++;
        }
        continue;
      }
      vote(all_votes + (i64)forest * most_queries * width, width, entries, node, rows, mixed, weights);
      if (n_waiting == 0) break;
      node = stacks[warp][--n_waiting];
    }
  }
}
