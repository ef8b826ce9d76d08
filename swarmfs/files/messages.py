"""Errors, and the wording that messages share."""

from collections.abc import Sequence

from swarmfs.text import printable


class ReadError(ValueError):
    """The file is damaged or ambiguous, or does not fit the options."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class MissingFileError(FileNotFoundError):
    """There is no file at the path."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


def quoted(value: object) -> str:
    text = str(value)
    return f"'{text if len(text) <= 60 else text[:57] + '...'}'"


def first_few(items: Sequence[str], limit: int = 5) -> str:
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def listed(values: Sequence[object], limit: int = 5) -> str:
    return first_few([quoted(value) for value in values], limit)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def option(name: str) -> str:
    """An option's name, for both Python and the command line."""
    return f"{name}= (--{name.replace('_', '-')})"
