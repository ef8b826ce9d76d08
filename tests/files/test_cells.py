"""The short cut for blocks of plain numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from swarmfs.files.cells import NUMBER, Cells
from swarmfs.files.source import Layout


@pytest.mark.parametrize("decimal", [".", ","])
def test_a_cell_means_the_same_alone_as_among_words(decimal, monkeypatch):
    pieces = [
        "",
        "0",
        "1",
        "234",
        ".",
        ",",
        "-",
        "+",
        "e",
        "E",
        "x",
        "d",
        "_",
        " ",
        "inf",
        "nan",
        "Nan",
        "(1)",
    ]
    row = ["".join(cell) for cell in np.random.default_rng(0).choice(pieces, (1500, 3))]
    together = Cells("table.csv", [(1, row)], Layout(decimal=decimal))
    monkeypatch.setattr("swarmfs.files.cells._BLOCK_CELLS", 1)
    alone = Cells("table.csv", [(1, row)], Layout(decimal=decimal))
    assert (alone.kinds == NUMBER).sum() > 30
    assert_array_equal(alone.kinds, together.kinds)
    assert_array_equal(alone.numbers, together.numbers)
