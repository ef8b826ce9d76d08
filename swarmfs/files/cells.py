"""Cells of text, and the numbers that they spell.

All of a file's cells lie in one Arrow array. Each step is then one call, however wide the table is.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmfs.files.messages import ReadError, option, quoted
from swarmfs.files.missing import is_marked_number, is_marked_text
from swarmfs.files.source import Layout

BLANK, MISSING, DASH, NUMBER, WORD = range(5)

_MISSING = ["?", "NA", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "-nan", "null", "NULL"]
_CBIOPORTAL = ["[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]"]
_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"]
# Missing among numbers, but values among words: a test result may be + or -.
DASHES = ["-", "--", "–", "—", ".", "None", "na"]
_MARKERS = (
    dict.fromkeys(DASHES, DASH)
    | dict.fromkeys([*_MISSING, *_SPREADSHEET_ERRORS, *_CBIOPORTAL], MISSING)
    | {"": BLANK}
)
_NUMBER = r"^[+-]?((\d+{0}?\d*|{0}\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}([{1} '’\x{{a0}}\x{{202f}}]\d{{3}})+({0}\d*)?$"  # noqa: RUF001
_FRACTION = r"^[+-]?(\d*|\d{{1,3}}([{1} ]\d{{3}})+)[{0}]\d+([eE][+-]?\d+)?$"
_FRACTION_OR_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_INFINITE = pa.array(["inf", "Inf", "INF", "infinity", "Infinity", "INFINITY"], pa.large_string())
_DECIMAL_SAMPLE = 200_000
_BLOCK_CELLS, _FIRST_CELLS = 100_000, 100


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


class Cells:
    """Rows of text, end to end. One last blank cell stands for those that a short row lacks."""

    def __init__(self, path: str, rows: Iterable[tuple[int, Sequence[str]]], layout: Layout) -> None:
        self.path = path
        lines, lengths, chunks = [], [], []
        pending: list[str] = []
        skipped = set(layout.skip_lines)
        for line, row in rows:
            if row and line not in skipped:
                lines.append(line)
                lengths.append(len(row))
                pending += row
            if len(pending) > _BLOCK_CELLS:
                chunks.append(pa.array(pending, pa.large_string()))
                pending = []
        self.lines, self.lengths = np.array(lines, int), np.array(lengths, int)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.written = pa.concat_arrays([*chunks, pa.array([*pending, ""], pa.large_string())])
        del chunks
        self.text = pc.utf8_trim_whitespace(self.written)
        if self.text.nbytes == self.written.nbytes:  # nothing was trimmed: keep one copy
            self.text = self.written
        self.numbers = np.full(len(self.text), np.nan)
        places = pc.index_in(self.text, pa.array(list(_MARKERS), pa.large_string())).fill_null(len(_MARKERS))
        self.kinds = np.array([*_MARKERS.values(), WORD], np.int8)[np.asarray(places)]
        if layout.missing:
            self.kinds[is_marked_text(self.text, layout.missing) & (self.kinds != BLANK)] = MISSING
        self.decimal = layout.decimal or self._find_decimal_mark(layout.separator)
        digits = np.asarray(pc.ascii_is_decimal(self.text))
        starts_with_zero = np.asarray(pc.starts_with(self.text, "0"))
        self.zero_padded = digits & starts_with_zero & (np.asarray(pc.binary_length(self.text)) > 1)
        self._read_blocks_of_numbers()
        self._read_numbers(digits, decimal_given=layout.decimal is not None)
        marked = is_marked_number(self.numbers, layout.missing)
        self.numbers[marked], self.kinds[marked] = np.nan, MISSING

    def _read_blocks_of_numbers(self) -> None:
        """Most of a large table is plain numbers. Converting them is quicker than checking how they look."""
        for start in range(0, len(self.text), _BLOCK_CELLS):
            block = slice(start, start + _BLOCK_CELLS)
            found = self.kinds[block] == WORD
            text = self.text[block].filter(found)
            if self.decimal == ",":
                if pc.any(pc.match_substring(text, ".")).as_py():
                    continue
                text = pc.replace_substring(text, ",", ".")
            with suppress(pa.ArrowInvalid):
                text[:_FIRST_CELLS].cast(pa.float64())  # Arrow would build an error for every word
                numbers = text.cast(pa.float64()).to_numpy()
                if np.isfinite(numbers).all():  # Arrow knows more spellings of NaN and infinity than we do
                    self.numbers[block][found], self.kinds[block][found] = numbers, NUMBER

    def _read_numbers(self, digits: np.ndarray, decimal_given: bool) -> None:
        """Regular expressions cost the most, so cells of only digits or only letters skip them."""
        is_word = self.kinds == WORD
        self._store(is_word & digits, self.text.filter(is_word & digits))
        letters = is_word & np.asarray(pc.ascii_is_alpha(self.text))
        letters[letters] = ~np.asarray(pc.is_in(self.text.filter(letters), _INFINITE))
        found = is_word & ~digits & ~letters
        plain, text = _NUMBER.format(f"[{self.decimal}]"), self.text.filter(found)
        found[found] = is_number = matches(text, plain)
        self._store(found, text.filter(is_number))

        # What is left may have a typographic minus sign, or its thousands set apart.
        found = (self.kinds == WORD) & ~letters
        text = pc.replace_substring(self.text.filter(found), "−", "-")
        thousands = ","
        if self.decimal == ",":  # 1.234 may be a slip, unless the user or a cell like 1.234,5 vouches
            thousands = "." if decimal_given or matches(text, r"^-?[\d.]+\.\d{3},\d+$").any() else ""
        found[found] = is_number = matches(
            text, plain + "|" + _GROUPED.format(f"[{self.decimal}]", thousands)
        )
        self._store(found, pc.replace_substring_regex(text.filter(is_number), rf"[^\w+{self.decimal}-]", ""))

    def _store(self, found: np.ndarray, text: pa.Array) -> None:
        if self.decimal == ",":
            text = pc.replace_substring(text, ",", ".")
        self.numbers[found], self.kinds[found] = text.cast(pa.float64()).to_numpy(), NUMBER

    def _find_decimal_mark(self, separator: str | None) -> str:
        """The mark that more cells prove. 1,234 proves nothing: it may be a thousand."""
        marked = np.asarray(pc.match_substring(self.text, ","))
        if not marked.any() and separator != ";":  # semicolons come from places where 1.234 is a thousand
            return "."
        positions = np.flatnonzero(marked | np.asarray(pc.match_substring(self.text, ".")))
        if len(positions) > _DECIMAL_SAMPLE:
            positions = positions[np.linspace(0, len(positions) - 1, _DECIMAL_SAMPLE).astype(int)]
        text = self.text.take(positions)
        points, commas = matches(text, _FRACTION.format(".", ",")), matches(text, _FRACTION.format(",", "."))
        proves = ~matches(text, _FRACTION_OR_THOUSANDS)
        doubtful = commas | (points & (separator == ";"))
        if doubtful.any() and not ((points | commas) & proves).any():
            cell = int(positions[doubtful.argmax()])
            raise ReadError(
                f"{self.path}, line {self.lines[np.searchsorted(self.starts, cell, 'right') - 1]}: "
                f"{quoted(self.text[cell])} may have decimals or thousands. "
                f"Give the decimal mark, ',' or '.', as {option('decimal')}."
            )
        return "," if (commas & proves).sum() > (points & proves).sum() else "."

    def grid(self, rows: np.ndarray, width: int) -> np.ndarray:
        """[rows, width] positions of cells."""
        columns = np.arange(width)
        inside = columns < self.lengths[rows, None]
        return np.where(inside, self.starts[rows, None] + columns, len(self.text) - 1)

    def strings(self, positions: np.ndarray) -> np.ndarray:
        text = self.text.take(positions.ravel())
        return text.to_numpy(zero_copy_only=False).reshape(positions.shape)


def spelled(value: Any, decimal: str | None) -> str:
    """A typed value, as a cell of text would have it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal or ".")
    return "" if value is None else str(value)
