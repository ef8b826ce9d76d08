"""Checks on columns: which identify rows instead of describing them, and which hold damaged numbers."""

import numpy as np
import pyarrow as pa

from swarmfs.files.cells import matches
from swarmfs.files.messages import ReadError, counted, option, quoted
from swarmfs.files.names import ends_in_id, is_counter_name, is_id_name
from swarmfs.files.source import Source, count_cells, count_distinct

ROW_NUMBERS = "row numbers"
# 12 kg, 45%, $1,200, <0.01 and (3.5), but not 12A or a date.
_DECORATED_NUMBER = (
    r"^[<>≤≥~$€£¥(]? ?[+-]?[$€£]?(\d+|\d{1,3}([., ]\d{3})+)([.,]\d+)?( ?[%€$£°)*]| \pL{1,4}(/\pL{1,3})?)?$"
)


def find_ids(source: Source) -> dict[int, str]:
    """The columns that identify rows, each with the evidence. Distinct numbers alone are no evidence."""
    n_rows = source.n_rows
    if source.is_sparse:
        columns = np.flatnonzero(source.values.getnnz(axis=0) > n_rows / 2)
    else:
        columns = np.flatnonzero(~(source.values > np.floor(source.values)).any(axis=0))
    values, text = source.dense(columns), source.is_text[columns]
    present, distinct = (~np.isnan(values)).sum(axis=0), count_distinct(values)
    whole = ~text & ~((values > np.floor(values)) | (values < 0) | np.isinf(values)).any(axis=0)
    unique = (distinct >= 0.9 * present) & (present > n_rows / 2) & (distinct > 2)
    counts_up = whole & (values[1:] == values[:-1] + 1).all(axis=0) & (n_rows >= 4)

    ids = {}
    for position in np.flatnonzero((whole | text) & (distinct > 2)).tolist():
        column, cells = int(columns[position]), values[:, position]
        name, is_first = source.names[column], column == 0
        blank_heading = is_first and source.unnamed == {0}
        counter_name = blank_heading or is_counter_name(name)
        # 20, 21, 22 may be sorted ages. 1, 2, 3 and 101, 102, 103 are not, nor is a run of a hundred.
        if counts_up[position] and (is_first or n_rows >= 12) and (cells[0] % 100 <= 1 or n_rows >= 100):
            ids[column] = "an ID, by its name" if is_id_name(name) or ends_in_id(name) else ROW_NUMBERS
        elif is_id_name(name) or (ends_in_id(name) and (unique[position] or distinct[position] > 20)):
            # A `sample` of serum, urine or saliva is a category.
            if not (text[position] and name.casefold() == "sample" and distinct[position] < n_rows / 5):
                ids[column] = "an ID, by its name"
        elif not unique[position]:
            continue
        elif text[position]:
            if not _holds_measurements(source, column):
                ids[column] = "an ID: text that differs from row to row"
        elif counter_name and (is_first or counts_up[position]):
            ids[column] = ROW_NUMBERS
        elif is_first and n_rows >= 12 and distinct[position] == n_rows >= cells.max():
            ids[column] = ROW_NUMBERS  # shuffled
        elif column in source.zero_padded and (is_first or n_rows >= 50):
            ids[column] = "an ID: distinct codes with leading zeros"
        elif is_first and _is_nameless_serial(source, cells):
            ids[column] = "an ID: long whole numbers that seldom repeat, first in a file with no header"
    return dict(sorted((ids | source.ids).items()))


def _is_nameless_serial(source: Source, cells: np.ndarray) -> bool:
    """Six digits or more, and a thousand times the typical size of every other column."""
    if 0 not in source.unnamed or source.n_rows < 20:
        return False
    others = np.nan_to_num(source.dense(np.flatnonzero(~source.is_text)[1:]))
    return bool(np.nanmedian(cells) >= max(1e5, 1000 * np.median(np.abs(others), axis=0).max(initial=0)))


def _word_positions(source: Source, column: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a text column that are not missing, and their places in the vocabulary."""
    codes = source.dense([column])[:, 0]
    rows = np.flatnonzero(~np.isnan(codes))
    return rows, codes[rows].astype(int) + source.offsets[column]


def _look_like_numbers(source: Source, words: np.ndarray) -> np.ndarray:
    text = pa.array(source.vocabulary[words], pa.large_string())
    decorated = matches(text, _DECORATED_NUMBER) & ~matches(text, r"^\d+$")
    return decorated if source.word_numbers is None else decorated | ~np.isnan(source.word_numbers[words])


def _holds_measurements(source: Source, column: int) -> bool:
    return bool(_look_like_numbers(source, _word_positions(source, column)[1]).mean() >= 0.5)


def refuse_stray_words(source: Source, columns: np.ndarray) -> None:
    """A word among numbers must not turn a measurement into categories."""
    columns = columns[source.is_text[columns]]
    if source.is_sparse or not len(columns):
        return
    like_numbers = np.append(_look_like_numbers(source, np.arange(len(source.vocabulary))), False)
    suspects = like_numbers[np.nan_to_num(source.dense(columns), nan=-1).astype(int)].any(axis=0)
    for column in columns[suspects].tolist():
        rows, words = _word_positions(source, column)
        numbers = np.full(len(words), np.nan) if source.word_numbers is None else source.word_numbers[words]
        stray, alike = np.isnan(numbers), like_numbers[words]
        levels = len(set(words[alike]))
        many_numbers = levels > max(10, len(set(words[~alike]))) or levels > len(words) / 2
        # Grades such as 2, 3, 4 and "5 or more" are categories: few numbers, and words that recur.
        recurring = stray.sum() >= max(3, 0.1 * len(words)) and not (numbers > np.floor(numbers)).any()
        has_fractions = len(set(numbers[numbers > np.floor(numbers)])) > len(set(words[stray]))
        if many_numbers or has_fractions or (stray.mean() <= 0.5 and not recurring):
            dashes = np.isin(source.vocabulary[words], ["-", "."])
            first = (stray & ~dashes if (stray & ~dashes).any() else stray).argmax()
            raise ReadError(
                f"{source.place(rows[first], column)}: {quoted(source.vocabulary[words[first]])} is not a "
                f"number, in a column of numbers ({counted(stray.sum(), 'such cell')}). Correct it, or "
                f"declare it with {option('missing')} or {option('decimal')}. For the whole column there are "
                f"{option('nominal')} and {option('drop')}; for a line of units or totals, "
                f"{option('skip_lines')}; for a second line of names, {option('header')}."
            )


def refuse_infinite(source: Source, columns: np.ndarray) -> None:
    infinite = columns[count_cells(source.values, np.isinf)[columns] > 0]
    if len(infinite):
        row = np.isinf(source.dense(infinite[:1])).argmax()
        raise ReadError(
            f"{source.place(int(row), infinite[0])}: the value is infinite "
            f"({counted(len(infinite), 'column')} with such values). Correct it, or leave the "
            f"column out with {option('drop')}."
        )
