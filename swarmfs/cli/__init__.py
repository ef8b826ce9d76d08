"""The `swarmfs` command. Only the standard library is imported until a command has been chosen."""

import gc
import os
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from swarmfs.cli import console
from swarmfs.cli.parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the process's own, and return its exit code."""
    with console.opened():
        try:
            parser = build_parser()
            args = parser.parse_args(arguments)
            if args.command is None:
                console.note(*parser.format_help().splitlines())
                return console.BAD_FLAGS
            return _load(args.command, owns_process=arguments is None).run(args)
        except KeyboardInterrupt:
            return console.interrupted()
        except Exception as error:
            if os.environ.get("SWARMFS_TRACEBACK"):
                raise
            console.error(error)
            return console.FAILED
        finally:
            if arguments is None:
                gc.freeze()  # or the interpreter's exit spends a tenth of a short run on collecting


def _load(command: str, owns_process: bool) -> ModuleType:
    """Imports make millions of objects and no garbage, so the collector need never look at them."""
    if not owns_process:
        return import_module(f"swarmfs.cli.{command}")
    gc.disable()
    module = import_module(f"swarmfs.cli.{command}")
    gc.freeze()
    gc.enable()
    return module
