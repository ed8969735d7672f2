"""The `scons-mlir` command. A subcommand is a module with `add_arguments` and `run`."""

import argparse
import signal
import sys
from collections.abc import Sequence

from scons_mlir.cli import cache, override, toolchain
from scons_mlir.errors import UserError

SUBCOMMANDS = {"toolchain": toolchain, "cache": cache, "override": override}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="scons-mlir", description="Everything about scons-mlir that is not a build."
    )
    subparsers = parser.add_subparsers(dest="subcommand", required=True)
    for name, module in SUBCOMMANDS.items():
        module.add_arguments(
            subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    options = parser.parse_args(argv)
    try:
        SUBCOMMANDS[options.subcommand].run(options)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
