"""One kernel of a model as a model of its own, with the very same types, strides and name.

Its sources are kernel.mlir and call.mlir, whose entry takes each buffer as a flat array.
"""

from scons_mlir.analysis.buffers import Buffer, buffers_of
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.kernel import roles_in
from scons_mlir.ir import Module, Op, Value
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.syntax import quote
from scons_mlir.job import Job
from scons_mlir.passes.entries import WRITTEN
from scons_mlir.passes.split import LIBRARY
from scons_mlir.stage import Makes, Pipeline, Stage


def _join(job: Job) -> None:
    caller, kernel = (job.read(file) for file in job.sources)
    for function in kernel.functions():
        function.properties["sym_visibility"] = quote("private")
    caller.ops = [*caller.functions(), *kernel.functions()]
    job.output.write_bytes(job.opt(caller))


#: For `export=`: makes one ordinary program of the two sources.
JOIN = Stage("join", function=_join)


def _set_kernel_apart(module: Module) -> None:
    entry, kernel = module.functions()
    del kernel.properties["sym_visibility"]
    library = Module.of([kernel], LIBRARY).root
    types = [value.type for value in kernel.body.arguments]
    module.ops = [entry, declaration(kernel.symbol, types), library]


def as_it_is(pipeline: Pipeline) -> Pipeline:
    """For `edit=`: leaves out the stages that would make other kernels of it."""
    if not (split := pipeline.making(Makes.SPLIT)):
        return pipeline
    later = pipeline.stages[pipeline.stages.index(split) + 1 :]
    split = split.change(reads=[JOIN.name], passes=[_set_kernel_apart])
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
            shaped = value.shaped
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
    for generic in map(Generic, roles_in(kernel.body).values()):
        lasts = [(size if known is None else known) - 1 for known in generic.sizes]
        for value, access in generic.shaped:
            sizes = buffers[value].sizes if value in buffers else ()
            for extent, axis in zip(sizes, access.axes, strict=False):
                if isinstance(extent, Value):
                    extents.setdefault(extent, axis.bounds()[1].at(lasts) + 1)
    for buffer in buffers.values():
        step = 1
        for extent, stride in reversed([*zip(buffer.sizes, buffer.strides, strict=True)]):
            length = extents.setdefault(extent, size) if isinstance(extent, Value) else extent
            known = extents.setdefault(stride, step) if isinstance(stride, Value) else stride
            step = max(step, length * known)
    return extents


def _span(buffer: Buffer, extents: dict[Value, int]) -> int:
    sizes, strides = (
        [extents[n] if isinstance(n, Value) else n for n in each]
        for each in (buffer.sizes, buffer.strides)
    )
    return 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
