"""Keeping each query's nearest references on the CPU, with a lane for each query."""

from functools import partial, reduce
from typing import Any

from numba import types
from numba.core import cgutils

from swarmfs.kernels.intrinsics import intrinsic
from swarmfs.kernels.knn.vectors import INT, INTS, LANES, LONG, Vectors, procedure


@intrinsic
def transpose_tile(_: Any, tile: Any) -> Any:
    def emit(vectors: Vectors, builder: Any, args: Any) -> None:
        rows = [vectors.load(vectors.step(args[0], r)) for r in range(LANES)]

        def exchange(distance: int, picks: list[list[int]]) -> None:
            for r in range(LANES):
                if not r & distance:
                    pair = rows[r], rows[r + distance]
                    rows[r], rows[r + distance] = (builder.shuffle_vector(*pair, INTS(p)) for p in picks)

        # Squares of 4 × 4 are turned first and moved last, since shuffles within 128 bits are the cheapest.
        weaves = [[i // 4 * 4 + half + i % 4 // 2 + i % 2 * LANES for i in range(LANES)] for half in (0, 2)]
        exchange(2, weaves)
        exchange(1, weaves)
        for size in (4, 8)[: LANES // 8]:
            low = [i - size + LANES if i & size else i for i in range(LANES)]
            exchange(size, [low, [i + size for i in low]])
        for r, row in enumerate(rows):
            vectors.store(row, vectors.step(args[0], r))

    return procedure((tile,), emit)


@intrinsic
def entering_rows(_: Any, tile: Any, limits: Any, slack: Any) -> Any:
    """A bit for each row of the tile that is below `limits` + `slack` in some lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors, entering = Vectors(builder), LONG(0)
        limit = builder.add(vectors.load(args[1], INTS), vectors.spread(args[2]))
        for r in range(LANES):
            lanes = vectors.bits(
                builder.icmp_signed("<", vectors.load(vectors.step(args[0], r), INTS), limit)
            )
            # Adding all ones carries into the next bit if any lane is set.
            enters = builder.and_(builder.add(lanes, LONG(2**LANES - 1)), LONG(2**LANES))
            entering = builder.or_(entering, builder.shl(enters, LONG(r)))
        return builder.lshr(entering, LONG(LANES))

    return types.int64(tile, limits, types.int32), emit


@intrinsic
def entering_lanes(_: Any, tile: Any, limits: Any, slack: Any) -> Any:
    """What `entering_rows` would say of the transposed tile."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = Vectors(builder)
        excesses = [
            builder.sub(vectors.load(vectors.step(args[0], r), INTS), vectors.spread_item(args[1], r))
            for r in range(LANES)
        ]
        least = reduce(partial(vectors.call, "smin"), excesses)
        return vectors.bits(builder.icmp_signed("<", least, vectors.spread(args[2])))

    return types.int64(tile, limits, types.int32), emit


@intrinsic(prefer_literal=True)
def offer_rows(_: Any, distances: Any, positions: Any, tile: Any, rows: Any, places: Any, k: Any) -> Any:
    """Merge the tile's rows that have a bit in `rows` into each query's sorted list of its k nearest.

    The lists are [k, LANES], and k is a constant. Ties go to the earlier position. `places` points to
    the rows' positions. It may instead be the position of row 0, which is quicker, if all rows come in order.
    """
    in_order = isinstance(places, types.Integer)

    def emit(vectors: Vectors, builder: Any, args: Any) -> None:
        distance_list, position_list, candidates, chosen, given, _ = args
        levels, pending = range(k.literal_value), vectors.variable(chosen)
        near = [vectors.variable(vectors.load(vectors.step(distance_list, j), INTS)) for j in levels]
        where = [vectors.variable(vectors.load(vectors.step(position_list, j), INTS)) for j in levels]
        with vectors.loop(builder.ctpop(chosen)):
            left = builder.load(pending)
            builder.store(builder.and_(left, builder.sub(left, LONG(1))), pending)
            r = builder.cttz(left, cgutils.true_bit)
            distance = vectors.load(vectors.step(candidates, r), INTS)
            position = vectors.spread(
                builder.trunc(builder.add(given, r), INT)
                if in_order
                else builder.load(builder.gep(given, [r]))
            )

            def precedes(j: int) -> Any:
                if in_order:
                    return builder.icmp_signed("<", distance, builder.load(near[j]))
                return vectors.before(distance, position, builder.load(near[j]), builder.load(where[j]))

            # From the farthest down: a place takes the newcomer, or the entry that the newcomer pushed up.
            beats = precedes(-1)
            for j in reversed(levels):
                new_distance, new_position, beats_own = distance, position, beats
                if j:
                    beats = precedes(j - 1)
                    new_distance = vectors.call("smax", distance, builder.load(near[j - 1]))
                    new_position = builder.select(beats, builder.load(where[j - 1]), position)
                builder.store(vectors.call("smin", new_distance, builder.load(near[j])), near[j])
                builder.store(builder.select(beats_own, new_position, builder.load(where[j])), where[j])
        for j in levels:
            vectors.store(builder.load(near[j]), vectors.step(distance_list, j))
            vectors.store(builder.load(where[j]), vectors.step(position_list, j))

    return procedure((distances, positions, tile, types.int64, places, k), emit)


@intrinsic
def lanes_below(_: Any, first: Any, second: Any) -> Any:
    """A bit for each lane in which the first distance is the less."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = Vectors(builder)
        return vectors.bits(builder.icmp_signed("<", *(vectors.load(each, INTS) for each in args)))

    return types.int64(first, second), emit


@intrinsic
def lanes_before(_: Any, bounds: Any, position: Any, distances: Any, positions: Any) -> Any:
    """A bit for each lane in which a reference at `position` and at the bound would displace the entry."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = Vectors(builder)
        own, *entry = (vectors.load(args[i], INTS) for i in (0, 2, 3))
        return vectors.bits(vectors.before(own, vectors.spread(args[1]), *entry))

    return types.int64(bounds, types.int32, distances, positions), emit
