"""Small models for the GPU's kernels, and what the emulator and the assembler say of them."""

import functools
import json
import re

import numpy as np

from support import tool

DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i8": "i1", "i32": "i4"}


def tensor(axes, sizes, element):
    """Capital letters are sized at run time."""
    return f"tensor<{''.join('?x' if a.isupper() else f'{sizes[a]}x' for a in axes)}{element}>"


def product(name, loops, sizes, element, summed):
    """An einsum of two factors that adds to its third argument. bf16 factors arrive as f32."""
    operands = re.split(",|->", loops)
    given = "f32" if element == "bf16" else element
    a, b, c = (tensor(x, sizes, e) for x, e in zip(operands, (given, given, summed), strict=True))
    narrow = [tensor(axes, sizes, element) for axes in operands[:2]]
    maps = ", ".join(f"affine_map<({', '.join(sizes)}) -> ({', '.join(x)})>" for x in operands)
    kinds = ", ".join('"parallel"' if loop in operands[-1] else '"reduction"' for loop in sizes)
    cast = "" if given == element else "_narrow"
    widen = "" if element == summed else "_wide"
    kind = summed[0]
    extend = "arith.extf" if kind == "f" else "arith.extsi"
    casts = "".join(
        f"%{x}_narrow = arith.truncf %{x} : {wide} to {type}\n"
        for x, wide, type in zip("ab", (a, b), narrow, strict=True)
    )
    widenings = "".join(f"%{x}_wide = {extend} %{x} : {element} to {summed}\n" for x in "pq")
    return f"""
    func.func @{name}(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      {casts if cast else ""}
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins(%a{cast}, %b{cast} : {", ".join(narrow)}) outs(%c : {c}) {{
      ^bb0(%p: {element}, %q: {element}, %sum: {summed}):
        {widenings if widen else ""}
        %term = arith.mul{kind} %p{widen}, %q{widen} : {summed}
        %next = arith.add{kind} %sum, %term : {summed}
        linalg.yield %next : {summed}
      }} -> {c}
      return %r : {c}
    }}"""


def small_integers(shape, element, seed=0):
    """Every type holds them and their sums exactly, so any order of summing gives the same."""
    numbers = np.random.default_rng([seed, *shape]).integers(-8, 9, shape)
    return numbers.astype(DTYPES.get(element, "f4"))


def counted(monkeypatch, executable, *inputs, options=(), order="shuffle:1"):
    """The results and the counts of a run that checks bounds and barriers."""
    file = executable.path.with_name("counts.json")
    with monkeypatch.context() as patch:
        patch.setenv("SCONS_MLIR_EMULATOR_COUNTS", str(file))
        patch.setenv("SCONS_MLIR_EMULATOR_ORDER", order)
        results = executable(*inputs, options=options)
    return results, json.loads(file.read_text())


def machine_code(executable):
    """The SASS of each kernel, by name."""
    return _disassemble(executable.path, executable.path.stat().st_mtime_ns)


@functools.cache
def _disassemble(path, _written):
    parts = tool("cuda", "cuobjdump", "--dump-sass", path).split("Function : ")[1:]
    return {part.split()[0]: part for part in parts}


def spilling(code):
    return [name for name, text in code.items() if re.search(r"\b(STL|LDL)\b", text)]
