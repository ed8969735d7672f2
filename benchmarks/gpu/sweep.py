"""Compares elementwise ops, casts and comparisons with NumPy, at each width of a GPU's schedules.

    .venv/bin/python benchmarks/gpu/sweep.py [--target sm_80,sm_120] [--sample N] [PATTERN ...]

The programs run on the emulator, so it is the shipped PTX that is checked.
"""

import argparse
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from building import build_file
from elements import FLOATS, bits_of, operands_of
from operations import Operation, all_operations

from cases import Case, Failed

ROOT = Path(__file__).resolve().parents[2]
#: A thread loads at most this many bytes of an operand.
_WIDEST_LOAD = 16
_ELEMENTS, _KERNELS_IN_A_PROGRAM = 1536, 100


@dataclass(frozen=True)
class Kernel:
    operation: Operation
    #: The elements that a thread takes. The length of the rows leaves the schedule no wider choice.
    width: int

    @property
    def name(self) -> str:
        return f"{self.operation.name}_by_{self.width}"

    @property
    def _columns(self) -> int:
        return 3 * self.width

    def function(self) -> str:
        operation = self.operation
        *tensors, result = (
            f"tensor<?x{self._columns}x{type}>" for type in (*operation.operands, operation.result)
        )
        names = [f"%a{n}" for n in range(len(tensors))]
        maps = ", ".join(["affine_map<(i, j) -> (i, j)>"] * (len(tensors) + 1))
        scalars = ", ".join(f"%x{n}: {type}" for n, type in enumerate(operation.operands))
        return f"""
func.func @{self.name}({", ".join(map("{}: {}".format, names, tensors))}) -> {result} {{
  %zero = arith.constant 0 : index
  %rows = tensor.dim %a0, %zero : {tensors[0]}
  %empty = tensor.empty(%rows) : {result}
  %all = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
      ins({", ".join(names)} : {", ".join(tensors)}) outs(%empty : {result}) {{
  ^bb0({scalars}, %unused: {operation.result}):
    {operation.body}
    linalg.yield %r : {operation.result}
  }} -> {result}
  return %all : {result}
}}"""

    def case(self, seed: int) -> Case:
        operation, shape = self.operation, (-1, self._columns)
        random = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        with np.errstate(all="ignore"):
            operands = operands_of(operation.operands, 4 * _ELEMENTS, random)
            defined = np.flatnonzero(
                np.broadcast_to(operation.is_defined(*operands), 4 * _ELEMENTS)
            )
            chosen = random.permutation(np.resize(defined, _ELEMENTS))
            operands = [x[chosen] for x in operands]
            expected = operation.expected(*operands)
        digits, least, _ = FLOATS.get(operation.result, (0, 0, 0))
        relative = operation.units * 2.0 ** (1 - digits)
        inputs = [x.reshape(shape) for x in operands]
        return Case(inputs, [expected.reshape(shape)], relative, relative * 2.0**least, self.name)


def choose_kernels(
    patterns: Sequence[str] = ("*",), sample: int | None = None, seed: int = 0
) -> list[Kernel]:
    kernels = [
        Kernel(operation, width)
        for operation in all_operations()
        for width in (1, 2, 4, 8, 16)
        if width * max(map(bits_of, [*operation.operands, operation.result, "i8"]))
        <= 8 * _WIDEST_LOAD
    ]
    kernels = [kernel for kernel in kernels if any(fnmatch(kernel.name, each) for each in patterns)]
    chosen = np.random.default_rng(seed).permutation(len(kernels))[:sample]
    return [kernels[position] for position in sorted(chosen)]


def build_programs(
    kernels: Sequence[Kernel], target: str, work: Path
) -> Iterator[tuple[Path, Sequence[Kernel]]]:
    """Each executable, with the kernels that are its entries."""
    work.mkdir(parents=True, exist_ok=True)
    for first in range(0, len(kernels), _KERNELS_IN_A_PROGRAM):
        some, model = kernels[first : first + _KERNELS_IN_A_PROGRAM], work / f"sweep{first}.mlir"
        model.write_text("".join(kernel.function() for kernel in some))
        yield build_file(work, target, model), some


def _widths_chosen(program: Path) -> set[int]:
    (chosen,) = program.parent.glob("*-choose.mlir")
    return set(
        map(int, re.findall(r"tile_using_forall .* tile_sizes \[1, (\d+)\]", chosen.read_text()))
    )


def _sweep(kernels: Sequence[Kernel], target: str, work: Path, seed: int) -> int:
    """Returns the number of kernels that are wrong."""
    wrong, widths = 0, set[int]()
    for program, entries in build_programs(kernels, target, work):
        widths |= _widths_chosen(program)
        for kernel in entries:
            case = kernel.case(seed)
            try:
                fault = case.difference(
                    case.run(program, program.with_name("emulator")), case.expected
                )
            except Failed as error:
                fault = str(error)
            if fault:
                print(f"{target} {kernel.name}: {fault}", flush=True)
                wrong += 1
    if missing := {kernel.width for kernel in kernels} - widths:
        sys.exit(
            f"error: no schedule chose the widths {sorted(missing)}. Change the rows' lengths."
        )
    print(
        f"{target}: {len(kernels) - wrong} of {len(kernels)} kernels match NumPy, "
        f"in widths of {sorted(widths)}"
    )
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", default=["*"], help="of names, such as 'truncf_*'")
    parser.add_argument("--target", default="sm_80,sm_120")
    parser.add_argument("--sample", type=int, help="only so many kernels")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=Path, default=ROOT / "build/sweep", help="for its files")
    options = parser.parse_args()
    if not (kernels := choose_kernels(options.patterns, options.sample, options.seed)):
        parser.error("that leaves no kernel")
    work = options.work.resolve()
    if sum(_sweep(kernels, target, work, options.seed) for target in options.target.split(",")):
        sys.exit("error: some kernels are wrong")


if __name__ == "__main__":
    main()
