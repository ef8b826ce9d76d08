"""The commands and their flags."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any, NoReturn

from swarmfs import __version__
from swarmfs.cli import console, flags

_FILE = "a table: CSV, Excel, Parquet, or any other format that --format lists"
_EXAMPLE = "use scikit-learn's breast cancer data instead of a file"


class _Parser(ArgumentParser):
    def __init__(self, add_flags: Callable[[ArgumentParser], None] | None = None, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._add_flags = add_flags

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        """A command's flags are added only once it is chosen, since the models' flags take an import."""
        if self._add_flags is not None:
            self._add_flags(self)
            self._add_flags = None
        return super().parse_known_args(*arguments, **options)

    def error(self, message: str) -> NoReturn:
        console.note(f"error: {message}", f"See `{self.prog} --help`.")
        self.exit(console.BAD_FLAGS)


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="swarmfs",
        description="Find the columns of a table that predict best, and how well they will do on new rows.",
        epilog="Try: swarmfs select --example --out results",
    )
    parser.add_argument("--version", action="version", version=f"swarmfs {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, operands: str, summary: str, add_flags: Any = None) -> ArgumentParser:
        usage, sentence = f"%(prog)s {operands}[flags]", f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, usage=usage, help=summary, description=sentence, add_flags=add_flags)

    command("select", "FILE ", "select columns, and score the selection on held-out rows", _select)
    command("apply", "RESULT FILE ", "reduce a new file to the columns of an earlier selection", _apply)
    command(
        "predict",
        "RESULT FILE ",
        "predict the rows of a new file with an earlier selection's model",
        _predict,
    )
    command("compare", "FILE... ", "compare search algorithms over many runs", _compare)
    doctor = command("doctor", "", "say which back ends work here, and what to install for the others")
    doctor.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _select(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("file", nargs="?", metavar="FILE", help=_FILE)
    source("--example", action="store_true", help=_EXAMPLE)
    flags.add_output(parser, "the columns, the model, predictions, a JSON result and a report")
    held_out = parser.add_argument_group("held-out score (the selection is repeated inside each outer fold)")
    either = held_out.add_mutually_exclusive_group().add_argument
    either("--outer-cv", type=flags.folds, metavar="N", help="folds, a hold-out share or loo (default: 5)")
    either("--no-held-out", dest="held_out", action="store_false", help="skip it, which is quicker")
    held_out.add_argument(
        "--positive",
        dest="pos_label",
        metavar="LABEL",
        help="of two classes, the one that sensitivity is about (default: 1, True or yes, else the rarer)",
    )
    add = held_out.add_argument
    add("--permutations", type=flags.at_least(0), default=0, metavar="N",
        help="repeat it all on this many shuffled targets, for an exact p-value")  # fmt: skip
    add("--no-rivals", dest="rivals", action="store_false", help="do not score the lasso beside it")
    add("--test", metavar="FILE", help="a second table, on which the final model predicts and is scored")
    add("--test-labels", metavar="FILE", help="a file that holds its target, if that is apart")
    flags.add_roles(parser)
    flags.add_model(parser).add_argument("--min-sensitivity", type=float, metavar="SHARE",
        help="of two classes: set the threshold to recognise this share of the positive rows")  # fmt: skip
    flags.add_search(parser).add_argument(
        "--algorithm", metavar="NAME", help=f"{', '.join(flags.ALGORITHMS)} (default: consensus)"
    )
    flags.add_running(parser)
    flags.add_layout(parser)


def _apply(parser: ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", help="result.json, or the folder that holds it")
    parser.add_argument("file", metavar="FILE", help=f"{_FILE}; it needs no target")
    parser.add_argument(
        "--out", "-o", type=flags.path, metavar="PATH", help="a .csv or .tsv file (default: standard output)"
    )
    flags.add_layout(parser)


def _predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT", help="the folder of `swarmfs select --out`, or a saved model")
    add("file", metavar="FILE", help=f"{_FILE}; if it has the target, the predictions are scored")
    add("--out", "-o", type=flags.path, metavar="PATH", help="a .csv or .tsv file (default: standard output)")
    add("--json", action="store_true", help="print one JSON object")
    add("--target", metavar="COLUMN", help="the target's name in this file (default: as in training)")
    add("--labels", metavar="FILE", help="a second file that holds the target, joined by ID")
    add("--id-column", metavar="COLUMN", help="the column to join on")
    add("--trusted", action="store_true", help="open a model that holds a pickle, which can run any code")
    flags.add_layout(parser)


def _compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help=_FILE)
    add("--example", action="store_true", help=_EXAMPLE)
    add("--algorithms", nargs="+", action="extend", required=True, metavar="NAME",
        help=f"{', '.join(flags.ALGORITHMS)}; random is always added, as the control")  # fmt: skip
    add("--runs", type=flags.at_least(1), default=30, metavar="N", help="of each algorithm (default: 30)")
    add("--no-equal-evaluations", dest="equal_evaluations", action="store_false",
        help="give each algorithm equal generations instead")  # fmt: skip
    either = parser.add_mutually_exclusive_group().add_argument
    either("--held-out", type=flags.share, default=0.2, metavar="SHARE",
           help="of the rows, which a run's search never sees (default: 0.2)")  # fmt: skip
    either("--no-held-out", dest="held_out", action="store_const", const=None,
           help="search all rows, which gives only optimistic scores")  # fmt: skip
    flags.add_output(parser, "the tables in each format, a JSON result and a convergence plot").add_argument(
        "--format", dest="table_format", choices=["markdown", "csv", "latex"], default="markdown",
        help="of the tables on standard output (default: markdown)",
    )  # fmt: skip
    flags.add_roles(parser)
    flags.add_model(parser, preset="wbsca")
    flags.add_search(parser)
    flags.add_running(parser)
    flags.add_layout(parser, format_flag="--input-format")
