"""Writing files: whole or not at all, and with text that a spreadsheet will not run."""

import os
import secrets
from pathlib import Path

import numpy as np
import pandas as pd

from swarmfs.text import as_text


def as_csv(frame: pd.DataFrame, decimal: str = ".", separator: str | None = None) -> str:
    """Cells that have decimal commas are separated by semicolons, as is usual where those are written."""
    cells = frame.to_numpy(object, copy=True)
    has_text = [dtype.kind not in "biuf" for dtype in frame.dtypes]
    cells[:, has_text] = np.frompyfunc(as_text, 1, 1)(cells[:, has_text])
    safe = pd.DataFrame(cells, columns=[as_text(name) for name in frame.columns], dtype=object)
    # The writer quotes a cell for the characters of its line end, so that must have both.
    return safe.to_csv(index=False, sep=separator or (";" if decimal == "," else ","), lineterminator="\r\n")


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader, or a crash, sees the old file or the new one. Text is written as UTF-8."""
    partial = path.with_name(f".swarmfs-{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
