"""One kernel of a model as a model of its own, with the very same types, strides and name.

Its sources are kernel.mlir and call.mlir, whose entry takes each buffer as a flat array.
"""

from collections.abc import Sequence

from scons_mlir import ir
from scons_mlir.ir import Block, Module, Op, Shaped, Value, linalg
from scons_mlir.ir.affine import Affine
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.syntax import quote
from scons_mlir.job import Job
from scons_mlir.program.entries import WRITTEN
from scons_mlir.stage import Pipeline, Stage
from scons_mlir.workbench.operands import Buffer, accesses_of, buffers_of, linalg_ops


def _join(job: Job) -> None:
    caller, kernel = (ir.parse(job.opt(file, generic=True).decode()) for file in job.sources)
    for function in kernel.functions():
        function.properties["sym_visibility"] = quote("private")
    caller.ops = [*caller.functions(), *kernel.functions()]
    job.output.write_bytes(job.opt(str(caller).encode()))


#: For `export=`: makes one ordinary program of the two sources.
JOIN = Stage("join", function=_join)


def _set_kernel_apart(module: Module) -> None:
    entry, kernel = module.functions()
    del kernel.properties["sym_visibility"]
    library = Op("builtin.module", regions=[[Block([], [kernel])]])
    library.properties["sym_name"] = quote("kernels")
    types = [value.type for value in kernel.body.arguments]
    module.ops = [entry, declaration(kernel.symbol, types), library]


def as_it_is(pipeline: Pipeline) -> Pipeline:
    """For `edit=`: leaves out the stages that would make other kernels of it."""
    names = [stage.name for stage in pipeline]
    if "split" not in names:
        return pipeline
    split = Stage("split", reads=[JOIN.name], passes=[_set_kernel_apart], shared=True)
    later = pipeline.stages[names.index("split") + 1 :]
    return Pipeline(pipeline.name, [pipeline[JOIN.name], split, *later])


def write_caller(kernel: Op, size: int) -> str:
    """The text of call.mlir. Loops that the kernel leaves open get this size."""
    buffers = {buffer.parameter: buffer for buffer in buffers_of(kernel).values()}
    extents = _open_extents(kernel, size)
    parameters, lines = [], []
    for n, value in enumerate(kernel.body.arguments):
        if value in extents:
            lines.append(f"%a{n} = arith.constant {extents[value]} : index")
        elif buffer := buffers.get(value):
            flat = f"memref<{_span(buffer, extents)}x{buffer.shaped.element}>"
            parameters.append(f"%flat{n}: {flat}" + f" {{{WRITTEN}}}" * buffer.is_written)
            shaped = Shaped.of(value.type)
            lines.append(
                f"%a{n} = memref.reinterpret_cast %flat{n} to offset: [0], sizes: "
                f"{[*shaped.sizes]}, strides: {[*shaped.strides]}\n      : {flat} to {value.type}"
            )
        else:
            parameters.append(f"%a{n}: {value.type}")
    types = ", ".join(value.type for value in kernel.body.arguments)
    names = ", ".join(f"%a{n}" for n in range(len(kernel.body.arguments)))
    lines += [f"call @{kernel.symbol}({names}) : ({types}) -> ()", "return"]
    body = "".join(f"  {line}\n" for line in lines)
    return (
        f"func.func private @{kernel.symbol}({types})\n\n"
        f"func.func @call({', '.join(parameters)}) {{\n{body}}}\n"
    )


def _open_extents(kernel: Op, size: int) -> dict[Value, int]:
    """Sizes that the loops stay within, and strides that leave no gaps."""
    buffers = buffers_of(kernel)
    extents: dict[Value, int] = {}
    for op in linalg_ops(kernel):
        loops = [size if known is None else known for known in linalg.loop_sizes(op)]
        for buffer, access in accesses_of(op, buffers):
            for extent, axis in zip(buffer.sizes, access.axes, strict=True):
                if isinstance(extent, Value):
                    extents.setdefault(extent, _reach(axis, loops))
    for buffer in buffers.values():
        step = 1
        for extent, stride in reversed([*zip(buffer.sizes, buffer.strides, strict=True)]):
            length = extents.setdefault(extent, size) if isinstance(extent, Value) else extent
            known = extents.setdefault(stride, step) if isinstance(stride, Value) else stride
            step = max(step, length * known)
    return extents


def _reach(axis: Affine, loops: Sequence[int]) -> int:
    """At least the size that an axis needs."""
    return 1 + axis.bounds()[1].at([size - 1 for size in loops])


def _span(buffer: Buffer, extents: dict[Value, int]) -> int:
    sizes, strides = (
        [extents[n] if isinstance(n, Value) else n for n in each]
        for each in (buffer.sizes, buffer.strides)
    )
    return 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
