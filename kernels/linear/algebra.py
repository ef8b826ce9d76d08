"""Small dense linear algebra in float64, in a fixed order of operations. algebra.cuh is the twin.

Each entry of a result is one chain of fused multiply-adds, so it does not matter how entries are spread over
lanes or threads. Matrices are bare pointers with a stride. Their rows and columns are padded to whole quads;
the padding may hold anything, and never reaches a real entry. A symmetric matrix is valid from its diagonal
up, until it is mirrored.
"""

from typing import Any

import numpy as np

from swarmfs.kernels.intrinsics import VECTOR_BYTES
from swarmfs.kernels.intrinsics import offset as at
from swarmfs.kernels.jit import helper
from swarmfs.kernels.linear.quads import (
    fma,
    lane_sum,
    larger,
    load,
    quad,
    shifted_bits,
    smaller,
    store,
    tile,
    transpose_block,
)
from swarmfs.kernels.linear.routine import routine

TINY = 1e-130  # stands in for 0 under a division; its square is still a normal number
_PANEL = 48  # rows that stay in the cache while `factor` subtracts them from all later rows

_tile_1x32, _tile_1x16, _tile_1x8, _tile_1x4 = tile(1, 8), tile(1, 4), tile(1, 2), tile(1, 1)


@helper
def padded(n: Any) -> Any:
    return (n + 3) & -4


@helper
def fill(out: Any, n: Any, value: Any) -> None:
    for i in range(0, n, 4):
        store(out, i, value)


@helper
def copy(out: Any, source: Any, n: Any) -> None:
    for i in range(0, n, 4):
        store(out, i, load(source, i))


@helper
def scale(out: Any, n: Any, factor: Any) -> None:
    for i in range(0, n, 4):
        store(out, i, load(out, i) * factor)


@helper
def add_scaled(out: Any, source: Any, n: Any, factor: Any) -> None:
    for i in range(0, n, 4):
        store(out, i, fma(factor, load(source, i), load(out, i)))


@helper
def _finish_dot(lanes: Any, a: Any, b: Any, n: Any) -> Any:
    total, i = lane_sum(lanes), n & -4
    while i < n:
        total = fma(a[i], b[i], total)
        i += 1
    return total


@routine
def dot(a: Any, b: Any, n: Any) -> Any:
    """Four interleaved sums over the whole quads, then the rest one by one."""
    lanes = quad(0.0, 0.0, 0.0, 0.0)
    for i in range(0, n - 3, 4):
        lanes = fma(load(a, i), load(b, i), lanes)
    return _finish_dot(lanes, a, b, n)


@routine
def dots(out: Any, matrix: Any, stride: Any, n_rows: Any, vector: Any, n: Any) -> None:
    """out[k] = dot(matrix[k], vector)"""
    for k in range(0, n_rows, 4):
        a, b = at(matrix, k * stride), at(matrix, (k + 1) * stride)
        c, d = at(matrix, (k + 2) * stride), at(matrix, (k + 3) * stride)
        sum_a = sum_b = sum_c = sum_d = quad(0.0, 0.0, 0.0, 0.0)
        for i in range(0, n - 3, 4):
            lanes = load(vector, i)
            sum_a, sum_b = fma(load(a, i), lanes, sum_a), fma(load(b, i), lanes, sum_b)
            sum_c, sum_d = fma(load(c, i), lanes, sum_c), fma(load(d, i), lanes, sum_d)
        totals = quad(lane_sum(sum_a), lane_sum(sum_b), lane_sum(sum_c), lane_sum(sum_d))
        for i in range(n & -4, n):
            totals = fma(quad(a[i], b[i], c[i], d[i]), vector[i], totals)
        store(out, k, totals)


@routine
def combine(out: Any, n: Any, factors: Any, matrix: Any, stride: Any, depth: Any) -> None:
    """out[j] += factors[k] * matrix[k, j] for each k in turn."""
    j, end = 0, padded(n)
    while j + 32 <= end:
        _tile_1x32(at(out, j), 0, factors, 1, at(matrix, j), stride, depth)
        j += 32
    if end & 16:
        _tile_1x16(at(out, j), 0, factors, 1, at(matrix, j), stride, depth)
        j += 16
    if end & 8:
        _tile_1x8(at(out, j), 0, factors, 1, at(matrix, j), stride, depth)
        j += 8
    if end & 4:
        _tile_1x4(at(out, j), 0, factors, 1, at(matrix, j), stride, depth)


def _on_four_rows(turned: bool) -> Any:
    tile_4x12, tile_4x8, tile_4x4 = (tile(4, n_quads, turned) for n_quads in (3, 2, 1))
    tile_4x24, has_wide_vectors = tile(4, 3, turned, n_lanes=8), VECTOR_BYTES == 64

    def on_four_rows(
        out: Any, stride: Any, n: Any, a: Any, a_stride: Any, b: Any, b_stride: Any, depth: Any
    ) -> None:
        j, end = 0, padded(n)
        if has_wide_vectors:
            while j + 24 <= end and j + 28 != end:
                tile_4x24(at(out, j), stride, a, a_stride, at(b, j), b_stride, depth)
                j += 24
        while j + 12 <= end and j + 16 != end:  # a lone last quad would wait for its own sums
            tile_4x12(at(out, j), stride, a, a_stride, at(b, j), b_stride, depth)
            j += 12
        while j + 8 <= end:
            tile_4x8(at(out, j), stride, a, a_stride, at(b, j), b_stride, depth)
            j += 8
        if j < end:
            tile_4x4(at(out, j), stride, a, a_stride, at(b, j), b_stride, depth)

    return routine(on_four_rows)


combine_four = _on_four_rows(False)  # out[i, j] += a[k, i] * b[k, j] for each k in turn, on four rows of out
multiply_four = _on_four_rows(True)  # the same with a[i, k]


@helper
def add_products(out: Any, n_rows: Any, n: Any, stride: Any, block: Any, depth: Any) -> None:
    """out[i, j] += block[k, i] * block[k, j] for each k in turn, from the diagonal up."""
    for i in range(0, n_rows, 4):
        combine_four(
            at(out, i * stride + i), stride, n - i, at(block, i), stride, at(block, i), stride, depth
        )


@helper
def gather(out: Any, stride: Any, table: Any, outer: Any, n_outer: Any, inner: Any, j: Any) -> None:
    """out[i, j] = table[outer[i] + inner[j]], for the four columns from j."""
    a, b, c, d = (
        at(table, inner[j]),
        at(table, inner[j + 1]),
        at(table, inner[j + 2]),
        at(table, inner[j + 3]),
    )
    for i in range(n_outer):
        place = outer[i]
        store(out, i * stride + j, quad(a[place], b[place], c[place], d[place]))


@routine
def mirror(matrix: Any, n: Any, stride: Any) -> None:
    for i in range(0, n, 4):
        block = at(matrix, i * stride + i)
        for row in range(1, 4):
            for column in range(row):
                block[row * stride + column] = block[column * stride + row]
        for j in range(4, n - i, 4):
            transpose_block(at(block, j * stride), at(block, j), stride)


@helper
def _eliminate_in_block(rows: Any, stride: Any, j: Any, steps: Any) -> Any:
    v01, v02, v03, v12, v13, v23 = steps
    first = load(rows, j)
    second = fma(v01, first, load(rows, stride + j))
    third = fma(v12, second, fma(v02, first, load(rows, 2 * stride + j)))
    fourth = fma(v23, third, fma(v13, second, fma(v03, first, load(rows, 3 * stride + j))))
    store(rows, stride + j, second)
    store(rows, 2 * stride + j, third)
    store(rows, 3 * stride + j, fourth)
    return first, second, third, fourth


@routine
def factor(matrix: Any, n: Any, width: Any, stride: Any, penalty: Any, steps: Any, inverses: Any) -> None:
    """Gaussian elimination of the symmetric n × n matrix plus `penalty` on its diagonal: L D L'.

    Columns from n to `width` are right-hand sides. `inverses` gets 1 / D, and `steps`, of the same stride,
    gets -L'. No pivot of such a matrix is below the penalty, so one that rounds below it is raised.
    """
    for i in range(n):
        matrix[i * stride + i] += penalty
    for i in range(0, n, 4):
        a, out = at(matrix, i * stride + i), at(steps, i * stride + i)
        b, c, d = at(a, stride), at(a, 2 * stride), at(a, 3 * stride)
        done = max(i - 1, 0) // _PANEL * _PANEL  # so many rows have been subtracted already
        for later in range(i, n if i == done + _PANEL else i + 1, 4):
            source = done * stride + later
            combine_four(
                at(matrix, later * stride + later), stride, width - later, at(steps, source), stride,
                at(matrix, source), stride, i - done,
            )  # fmt: skip
        r0 = -1.0 / larger(a[0], penalty)
        v01, v02, v03 = a[1] * r0, a[2] * r0, a[3] * r0
        r1 = -1.0 / larger(fma(v01, a[1], b[1]), penalty)
        b2, b3 = fma(v01, a[2], b[2]), fma(v01, a[3], b[3])
        v12, v13 = b2 * r1, b3 * r1
        r2 = -1.0 / larger(fma(v12, b2, fma(v02, a[2], c[2])), penalty)
        c3 = fma(v12, b3, fma(v02, a[3], c[3]))
        v23 = c3 * r2
        r3 = -1.0 / larger(fma(v23, c3, fma(v13, b3, fma(v03, a[3], d[3]))), penalty)
        store(inverses, i, quad(-r0, -r1, -r2, -r3))
        for j in range(0, width - i, 4):
            first, second, third, fourth = _eliminate_in_block(a, stride, j, (v01, v02, v03, v12, v13, v23))
            store(out, j, first * r0)
            store(out, stride + j, second * r1)
            store(out, 2 * stride + j, third * r2)
            store(out, 3 * stride + j, fourth * r3)


@routine
def eliminate(sides: Any, width: Any, side_stride: Any, steps: Any, n: Any, stride: Any) -> None:
    """Solve L x = b in place, for each of the `width` columns of `sides`."""
    for i in range(0, n, 4):
        rows, v = at(sides, i * side_stride), at(steps, i * stride + i)
        combine_four(rows, side_stride, width, at(steps, i), stride, sides, side_stride, i)
        within = v[1], v[2], v[3], v[stride + 2], v[stride + 3], v[2 * stride + 3]
        for j in range(0, width, 4):
            _eliminate_in_block(rows, side_stride, j, within)


@routine
def substitute_forward(x: Any, steps: Any, n: Any, stride: Any) -> None:
    """Solve L x = b in place."""
    for i in range(0, n, 4):
        _tile_1x4(at(x, i), 0, x, 1, at(steps, i), stride, i)
        v = at(steps, i * stride + i)
        first = x[i]
        second = fma(v[1], first, x[i + 1])
        third = fma(v[stride + 2], second, fma(v[2], first, x[i + 2]))
        fourth = fma(v[2 * stride + 3], third, fma(v[stride + 3], second, fma(v[3], first, x[i + 3])))
        store(x, i, quad(first, second, third, fourth))


@routine
def substitute_back(x: Any, steps: Any, n: Any, stride: Any) -> None:
    """Solve L' x = b in place. Each entry takes its terms from the last one down."""
    for i in range(n - 2, (n & -4) - 1, -1):
        for j in range(n - 1, i, -1):
            x[i] = fma(steps[i * stride + j], x[j], x[i])
    for i in range((n & -4) - 4, -1, -4):
        a, b = at(steps, i * stride), at(steps, (i + 1) * stride)
        c, d = at(steps, (i + 2) * stride), at(steps, (i + 3) * stride)
        first, second, third, fourth = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(n - 1, i + 3, -1):
            known = x[j]
            first, second = fma(a[j], known, first), fma(b[j], known, second)
            third, fourth = fma(c[j], known, third), fma(d[j], known, fourth)
        third = fma(c[i + 3], fourth, third)
        second = fma(b[i + 2], third, fma(b[i + 3], fourth, second))
        first = fma(a[i + 1], second, fma(a[i + 2], third, fma(a[i + 3], fourth, first)))
        x[i], x[i + 1], x[i + 2], x[i + 3] = first, second, third, fourth


@helper
def solve(x: Any, steps: Any, inverses: Any, n: Any, stride: Any) -> None:
    """Solve L D L' x = b in place."""
    substitute_forward(x, steps, n, stride)
    for i in range(0, n, 4):
        store(x, i, load(x, i) * load(inverses, i))
    substitute_back(x, steps, n, stride)


@helper
def exp(x: Any) -> Any:
    """Of a quad, cut to ±300, with a relative error under 1e-11. Maths libraries differ by device."""
    x = smaller(larger(x, -300.0), 300.0)
    rounded = fma(x, 1.4426950408889634, 6755399441056767.0)  # 1.5 * 2**52 + 1023: the exponent, biased
    r = fma(rounded - 6755399441056767.0, -0.6931471805599453, x)
    r2 = r * r
    even = fma(fma(fma(fma(r2, 1 / 40320, 1 / 720), r2, 1 / 24), r2, 0.5), r2, 1.0)
    odd = fma(fma(fma(fma(r2, 1 / 362880, 1 / 5040), r2, 1 / 120), r2, 1 / 6), r2, 1.0)
    return fma(odd, r, even) * shifted_bits(rounded)


@helper
def log(x: Any) -> Any:
    """Of a positive number, with an error under 1e-10."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a factor between √½ and √2
    rest = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (rest - 1.0) / (rest + 1.0)
    z2 = z * z
    series = fma(fma(fma(fma(fma(z2, 2 / 11, 2 / 9), z2, 2 / 7), z2, 2 / 5), z2, 2 / 3), z2, 2.0)
    return fma(exponent, 0.6931471805599453, z * series)
