"""The CPU k-NN's kernel: for each mask and job, a search and then the vote.

Distance is a float32 sum of fused multiply-adds over the mask's columns in rising order, and ties go to the
earlier reference. The searches in brute_force.py, tree.py and screen.py all find the same neighbours.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import boolean, int64

from swarmfs.kernels.bits.words import list_bits_at
from swarmfs.kernels.intrinsics import choose, is_set, local_array, offset, pointer, pointers
from swarmfs.kernels.jit import helper, kernel
from swarmfs.kernels.knn.brute_force import clear_lists, measure_all
from swarmfs.kernels.knn.panel import Side, Table, is_run, open_workspace, pack
from swarmfs.kernels.knn.screen import SPARE, screen_all
from swarmfs.kernels.knn.tree import search_tree
from swarmfs.kernels.knn.vectors import LANES
from swarmfs.kernels.knn.votes import majority_of_two, neighbour, vote


class Work(NamedTuple):
    """A `Jobs`, cut into items. An item is one mask on one slab of a job's queries."""

    queries: Any
    query_ids: Any
    n_queries: Any
    references: Any
    reference_ids: Any
    n_references: Any
    symmetric: Any  # uint8 [swarms, jobs]: whether the queries are the references, with the same ids
    n_jobs: int
    most_queries: int
    most_references: int
    slab: int  # queries in an item
    # Symmetric jobs may list their queries by id, so that whole tiles within a fold can be skipped.
    by_id: bool
    places: Any  # int32 [swarms, jobs, Q], if so: where each query was


@helper
def _sides(work: Any, job: int, first_query: int, n_slabs: int) -> Any:
    """A slab's queries, of which there may be none, and its job's references."""
    n_queries, n_references = work.n_queries[job] - first_query, int64(work.n_references[job])
    n_queries = choose(n_queries < work.slab, n_queries, work.slab)
    n_blocks, mirrored = (n_references + LANES - 1) // LANES, (work.symmetric[job] > 0) & (n_slabs == 1)
    # An empty list of references still takes a block, so that only mirrored queries start at block 0.
    first_block = choose(mirrored, 0, n_blocks + (n_blocks == 0))
    at = job * work.most_queries + first_query
    rows, ids = offset(work.queries, at), offset(work.query_ids, at)
    queries = Side(rows, ids, n_queries, first_block, (n_queries + LANES - 1) // LANES)
    at = job * work.most_references
    rows, ids = offset(work.references, at), offset(work.reference_ids, at)
    return queries, Side(rows, ids, n_references, int64(0), n_blocks)


@helper
def _vote_all(
    ballot: Any, first_slot: int, space: Any, n_queries: int, references: Any, places: Any, moved: bool,
    neighbours: Any, k: int,
) -> None:  # fmt: skip
    """If the queries were `moved` in the panel, `places` says where each one's answer belongs."""
    plain = ballot.wants_labels and not (ballot.by_distance | ballot.weighted | (ballot.swarm_answers > 0))
    for q in range(n_queries):
        for i in range(k):
            at = (q // LANES * k + i) * LANES + q % LANES
            neighbours[i] = neighbour(space.positions[at], space.distances[at])
        slot = first_slot + (places[q] if moved else q)
        if plain and ballot.n_classes == 2:
            ballot.labels[slot] = majority_of_two(ballot.classes, neighbours, k, references)
        elif plain:
            vote(ballot, slot, neighbours, k, references, boolean(True))
        else:
            vote(ballot, slot, neighbours, k, references, boolean(False))


@cache
def search_kernel(k: int) -> Any:
    """k is compiled in, which keeps the lists in registers."""

    n_listed = k + SPARE

    def predict(
        start: int, stop: int, halt: Any, bits: Any, values: Any, items: Any, memory: Any, ends: Any,
        voting: Any, for_tree: Any, for_screen: Any,
    ) -> None:  # fmt: skip
        """Items are numbered by swarm, job, slab and particle, with the particle changing fastest.

        `for_tree` and `for_screen` are None where no mask suits that search, which is then not compiled.
        """
        table = Table(pointer(values), values.shape[0], values.shape[1])
        work, space, ballot = pointers(items), open_workspace(memory, ends, halt), pointers(voting)
        # numba compiles a helper anew for each constant that it is given, but not for each int64.
        nearest, any_k = local_array(k, int64), int64(k)
        _, n_particles, n_words = bits.shape
        n_slabs = (work.most_queries + work.slab - 1) // work.slab
        for unit in range(start // n_particles, (stop - 1) // n_particles + 1):
            job, first_query = unit // n_slabs, unit % n_slabs * work.slab
            queries, references = _sides(work, job, first_query, n_slabs)
            if queries.count <= 0:
                continue
            # The rows of the panel, where the tree does not order them.
            packed = references if queries.first_block else queries
            runs, n_pooled = (references.count > 0) & is_run(packed) & is_run(queries), int64(0)
            for column in range(choose(runs, 0, table.n_columns)):
                space.slots[column] = -1

            first, last = start - unit * n_particles, stop - unit * n_particles
            for p in range(choose(first > 0, first, 0), choose(last < n_particles, last, n_particles)):
                if is_set(space.halt):
                    return
                mask = job // work.n_jobs * n_particles + p
                size = list_bits_at(offset(pointer(bits), mask * n_words), n_words, space.columns)
                clear_lists(space, queries, any_k)
                places, moved = offset(work.places, job * work.most_queries + first_query), work.by_id
                if for_tree is not None and size <= for_tree.most_columns:
                    tree = pointers(for_tree)
                    search_tree(tree, space, table, size, queries, references, k)
                    places, moved = offset(tree.places, queries.first_block * LANES), True
                else:
                    n_pooled = pack(space, table, size, queries, packed, runs, n_pooled)
                    settled = False
                    if for_screen is not None and size >= for_screen.fewest_columns:
                        screen = pointers(for_screen)
                        settled = screen_all(
                            screen, space, size, queries, references, places, moved, ballot.by_distance, k,
                            n_listed,
                        )  # fmt: skip
                        screen.outcomes[int64(settled)] += 1
                        if not settled:
                            clear_lists(space, queries, any_k)
                    if not settled:
                        measure_all(space, space.panel, size, queries, references, places, moved, k)
                if is_set(space.halt):  # the lists may be unfinished
                    return
                first_slot = (mask * work.n_jobs + job % work.n_jobs) * work.most_queries + first_query
                _vote_all(
                    ballot, first_slot, space, queries.count, references.rows, places, moved, nearest, any_k
                )

    return kernel(predict)
