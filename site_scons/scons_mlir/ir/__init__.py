"""Reading, querying and writing MLIR text, for the rewrites that no upstream pass does."""

from scons_mlir.ir.builder import Body, Builder
from scons_mlir.ir.model import Block, Module, Op, Value, users_in
from scons_mlir.ir.number import Number
from scons_mlir.ir.reader import parse
from scons_mlir.ir.rewriting import rewrite
from scons_mlir.ir.types import Shaped

__all__ = [
    "Block",
    "Body",
    "Builder",
    "Module",
    "Number",
    "Op",
    "Shaped",
    "Value",
    "parse",
    "rewrite",
    "users_in",
]
