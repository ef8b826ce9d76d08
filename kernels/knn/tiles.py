"""Measuring distances on the CPU, a block of LANES rows at a time."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from numba import types
from numba.core import cgutils

from swarmfs.kernels.intrinsics import intrinsic
from swarmfs.kernels.knn.vectors import FAR, FLOATS, INTS, LANES, LONG, Vectors, procedure


@intrinsic
def add_square(_: Any, gap: Any, total: Any) -> Any:
    """One step of the distance for a single pair: total + gap², rounded once."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(args[0], args[0], args[1])

    return types.float32(types.float32, types.float32), emit


@intrinsic
def copy_vector(_: Any, target: Any, source: Any) -> Any:
    def emit(vectors: Vectors, builder: Any, args: Any) -> None:
        vectors.store(vectors.load(args[1]), args[0])

    return procedure((target, source), emit)


@intrinsic(prefer_literal=True)
def measure_tiles(
    _: Any, tiles: Any, queries: Any, references: Any, query_ids: Any, reference_ids: Any, n_columns: Any,
    n_references: Any, n_tiles: Any,
) -> Any:  # fmt: skip
    """tiles[tile, reference, query] = squared distance, or infinity where the two ids are equal.

    `references` is one block, [n_columns, LANES], and `queries` the first of `n_tiles` blocks in a row.
    `n_tiles` is the constant 1 or 2: two tiles share their loads, which are what limits the speed.
    References from `n_references` on are padding, and count as infinitely far.

    The blocks may instead come from `round_block`, with `n_columns` counting all of a block's vectors.
    """
    rounded = queries.dtype == types.int32

    def emit(vectors: Vectors, builder: Any, args: Any) -> None:
        out, query_values, reference_values, own_ids, other_ids, n_steps, n_real, _ = args
        blocks = range(n_tiles.literal_value)
        height = LANES // len(blocks)  # references in one pass, whose totals then fill half of the registers
        n_passes = builder.select(
            builder.icmp_signed(">", n_real, n_real.type(height)), LONG(len(blocks)), LONG(1)
        )
        with vectors.loop(n_passes) as passes:
            first = builder.mul(passes.index, LONG(height))
            kind, cells = INTS if rounded else FLOATS, list(product(blocks, range(height)))
            totals = {cell: vectors.variable(kind(None)) for cell in cells}
            starts = [vectors.step(query_values, builder.mul(n_steps, LONG(b))) for b in blocks]

            def operands(step: Any) -> Iterator[tuple[tuple[int, int], Any, Any]]:
                columns = [vectors.load(vectors.step(start, step), kind) for start in starts]
                others = builder.gep(vectors.step(reference_values, step), [first])
                for r in range(height):
                    other = vectors.spread_item(others, r)
                    yield from (((b, r), column, other) for b, column in enumerate(columns))

            last = builder.sub(n_steps, LONG(int(rounded)))
            with vectors.loop(last) as loop:
                for cell, own, other in operands(loop.index):
                    if rounded:
                        total = builder.add(builder.load(totals[cell]), vectors.multiply_pairs(own, other))
                    else:
                        gap = builder.fsub(own, other)
                        total = vectors.call("fma", gap, gap, builder.load(totals[cell]))
                    builder.store(total, totals[cell])
            distances = {cell: builder.bitcast(builder.load(totals[cell]), INTS) for cell in cells}
            for cell, own, other in operands(last) if rounded else ():  # |q|² + |r|² - 2 q·r
                distances[cell] = builder.sub(builder.add(own, other), builder.add(*[distances[cell]] * 2))
            for (b, r), distance in distances.items():
                other_id = vectors.spread_item(builder.gep(other_ids, [first]), r)
                excluded = builder.icmp_signed("==", vectors.load(vectors.step(own_ids, b), INTS), other_id)
                place = vectors.step(vectors.step(out, first), b * LANES + r)
                vectors.store(builder.select(excluded, INTS([FAR] * LANES), distance), place)
        with cgutils.for_range(builder, LONG(LANES), start=n_real) as padding:
            for b in blocks:
                vectors.store(INTS([FAR] * LANES), vectors.step(vectors.step(out, padding.index), b * LANES))

    pointers = (tiles, queries, references, query_ids, reference_ids)
    return procedure((*pointers, types.int64, types.int64, n_tiles), emit)


@intrinsic
def round_block(_: Any, target: Any, block: Any, n_columns: Any, scale: Any) -> Any:
    """Scale a block and round it to 16 bits, two columns to a vector. The squared lengths come last."""

    def emit(vectors: Vectors, builder: Any, args: Any) -> None:
        out, values, size, factor = args
        lengths, n_pairs = vectors.variable(INTS(None)), builder.lshr(builder.add(size, LONG(1)), LONG(1))

        def whole(column: Any) -> Any:
            """Adding 1.5 × 2²³ rounds to a whole number, and leaves it in the lowest bits."""
            real = builder.icmp_signed("<", column, size)
            value = vectors.load(vectors.step(values, builder.select(real, column, LONG(0))))
            own = vectors.spread(builder.select(real, factor, factor.type(0)))
            return builder.bitcast(vectors.call("fma", value, own, FLOATS([1.5 * 2**23] * LANES)), INTS)

        with cgutils.for_range(builder, n_pairs) as loop:
            low, high = (whole(builder.add(builder.shl(loop.index, LONG(1)), LONG(i))) for i in (0, 1))
            pair = builder.or_(
                builder.and_(low, INTS([0xFFFF] * LANES)), builder.shl(high, INTS([16] * LANES))
            )
            vectors.store(pair, vectors.step(out, loop.index))
            builder.store(builder.add(builder.load(lengths), vectors.multiply_pairs(pair, pair)), lengths)
        vectors.store(builder.load(lengths), vectors.step(out, n_pairs))

    return procedure((target, block, types.int64, types.float32), emit)


@intrinsic
def measure_box(_: Any, bounds: Any, queries: Any, box: Any, n_columns: Any) -> Any:
    """Each query's squared distance from a box, which is [n_columns, lowest and highest]."""

    def emit(vectors: Vectors, builder: Any, args: Any) -> None:
        total = vectors.variable(FLOATS([0.0] * LANES))
        with cgutils.for_range(builder, args[3]) as loop:
            nearest = value = vectors.load(vectors.step(args[1], loop.index))
            edges = builder.gep(args[2], [builder.add(loop.index, loop.index)])
            for end, comparison in enumerate("><"):
                edge = vectors.spread_item(edges, end)
                nearest = builder.select(builder.fcmp_ordered(comparison, nearest, edge), nearest, edge)
            gap = builder.fsub(value, nearest)
            builder.store(vectors.call("fma", gap, gap, builder.load(total)), total)
        vectors.store(builder.load(total), args[0])

    return procedure((bounds, queries, box, types.int64), emit)
