"""The `scons-mlir` command. A subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from scons_mlir.errors import NO_ROOM, UserError
from scons_mlir.system.machine import require_supported_machine

SUBCOMMANDS = [
    "init",
    "doctor",
    "toolchain",
    "cache",
    "override",
    "problem",
]


def main(argv: Sequence[str] | None = None) -> int:
    try:
        require_supported_machine()  # before any import that only Linux has
        options = _parser().parse_args(argv)
        options.subcommand.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would flush again as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(f"error: {error.strerror}. Make room, and run this again.", file=sys.stderr)
        return 1
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from scons_mlir.toolchain.mirror import without_password

        super().error(without_password(message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="scons-mlir", description="Everything about scons-mlir that is not a build."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in SUBCOMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(subcommand=module)
        module.add_arguments(subparser)
    return parser
