"""Serialises each kernel's SPIR-V, and hands it to the runtime with each launch."""

from scons_mlir.backends.spirv.launches import Launch, replace_launches
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Value, attributes
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.syntax import quote
from scons_mlir.job import Job, ToolFailure
from scons_mlir.passes.pointers import POINTER, address_of

_LAUNCH = "sconsMlirVulkanLaunch"
_VALIDATE = ("spirv-val", "--target-env", "vulkan1.2", "-")


def serialize_and_validate(job: Job) -> None:
    serialized = job.opt(job.source, ["gpu-module-to-binary"])
    for op in job.read(serialized).ops:
        if op.name == "gpu.binary":
            try:
                job.run(*_VALIDATE, stdin=attributes.binary_code(op), toolchain="vulkan")
            except ToolFailure as failure:
                raise UserError(f"{op.symbol} is not valid SPIR-V for Vulkan:\n{failure}") from None
    job.output.write_bytes(serialized)


def call_runtime(module: Module) -> None:
    binaries = {op.symbol: op for op in module.ops if op.name == "gpu.binary"}
    parameters = [POINTER, POINTER, "index", "index", "index", POINTER, "index"]
    top = Builder([declaration(_LAUNCH, parameters)])

    def dispatch(build: Builder, launch: Launch) -> None:
        def constant(kind: str, literal: str) -> Value:
            name = f"@{launch.kernel}.{kind}"
            top.op(f"llvm.mlir.global private constant {name}({literal}) {{alignment = 4}}")
            return address_of(build, name)

        binary = attributes.binary_code(binaries[launch.module])
        name, code = constant("name", quote(launch.kernel + "\0")), constant("code", quote(binary))
        size, count = build.constant(len(binary)), build.constant(launch.slot_count)
        build.call(_LAUNCH, name, code, size, launch.columns, launch.rows, launch.slots, count)

    replace_launches(module, dispatch)
    module.ops = [*top.ops, *(op for op in module.ops if op.name != "gpu.binary")]
