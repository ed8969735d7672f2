"""Gives each SPIR-V module its entry point, with the arguments as push constants.

A kernel with more arguments than every device can push is pushed the address of a list of them.
"""

import itertools

from scons_mlir.backends.spirv.limits import PUSHED_SLOTS, WORKGROUP
from scons_mlir.backends.spirv.outline import ENTRY
from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.syntax import quote

_ARGUMENTS = "arguments"
#: Without these, a device may ignore NaNs, infinities and signed zeros, and round in either
#: direction. Each is a capability and an execution mode.
_FLOAT_CONTROLS = ["SignedZeroInfNanPreserve", "RoundingModeRTE"]
_ALWAYS = ["Shader", "Int64", "PhysicalStorageBufferAddresses"]
#: A module declares these only if it has the type, so a device may lack the others.
#: spirv-update-vce would do that too, but lowers the version to 1.0 as it does.
_FOR_TYPE = {
    "i8": "Int8",
    "i16": "Int16",
    "f64": "Float64",
    "!spirv.ptr<i8, PhysicalStorageBuffer>": "StorageBuffer8BitAccess",
    "!spirv.ptr<i16, PhysicalStorageBuffer>": "StorageBuffer16BitAccess",
}
#: All are part of SPIR-V 1.5, but the conversion asks for them by name.
_EXTENSIONS = "SPV_KHR_physical_storage_buffer, SPV_KHR_8bit_storage, SPV_KHR_16bit_storage"
_CAPABILITIES = [*_ALWAYS, *_FLOAT_CONTROLS, *_FOR_TYPE.values()]
_ENVIRONMENT = (
    f"#spirv.target_env<#spirv.vce<v1.5, [{', '.join(_CAPABILITIES)}],"
    f" [{_EXTENSIONS}]>, #spirv.resource_limits<>>"
)
_ROUNDING = ("spirv.FAdd", "spirv.FSub", "spirv.FMul", "spirv.FDiv", "spirv.FConvert")


def declare_environment(module: Module) -> None:
    module.root.attributes["spirv.target_env"] = _ENVIRONMENT


def add_entry_points(module: Module) -> None:
    """Each spirv.module also takes the place of the gpu.module's own code."""
    converted = {op.symbol: op for op in module.ops if op.name == "spirv.module"}
    module.ops = [op for op in module.ops if op.name != "spirv.module"]
    for op in module.root.named("gpu.module"):
        shader = converted[f"__spv__{op.symbol}"]
        _add_entry_point(shader)
        (kernel,) = op.body.ops
        kernel.body.ops = [Op("gpu.return")]  # the launch still needs its signature
        op.body.ops.append(shader)
        op.properties["targets"] = f"[{_ENVIRONMENT}]"


def _add_entry_point(shader: Op) -> None:
    (function,) = (op for op in shader.body.ops if op.name == "spirv.func")
    block = _take_arguments(function)
    ops = list(function.walk())
    for op in ops:
        if op.name in _ROUNDING:  # or the driver may regroup them, or cancel two conversions
            op.attributes["no_contraction"] = None

    names = [_ARGUMENTS, *(op.symbol for op in shader.named("spirv.GlobalVariable"))]
    shader.body.ops.insert(0, Builder().op(f"spirv.GlobalVariable @{_ARGUMENTS} : {block}"))
    build = Builder(shader.body.ops)
    interface = ", ".join(f"@{quote(name)}" for name in names)
    build.op(f'spirv.EntryPoint "GLCompute" @{ENTRY}, {interface}')
    build.op(f'spirv.ExecutionMode @{ENTRY} "LocalSize", {WORKGROUP}, 1, 1')
    types = {value.type for op in ops for value in op.results}
    widths = [bits for bits in (32, 64) if f"f{bits}" in types]
    for mode, bits in itertools.product(_FLOAT_CONTROLS, widths):
        build.op(f'spirv.ExecutionMode @{ENTRY} "{mode}", {bits}')
    capabilities = _ALWAYS + (_FLOAT_CONTROLS if widths else [])
    capabilities += [needed for type, needed in _FOR_TYPE.items() if type in types]
    shader.properties["vce_triple"] = f"#spirv.vce<v1.5, [{', '.join(capabilities)}], []>"


def _take_arguments(function: Op) -> str:
    """Returns the type of the push constants."""
    arguments = function.body.arguments
    fits = len(arguments) <= PUSHED_SLOTS
    members = ", ".join(f"i64 [{8 * n}]" for n in range(len(arguments) if fits else 1))
    type = f"!spirv.ptr<!spirv.struct<({members})>, PushConstant>"
    build = Builder()
    block = build.value(type, f"spirv.mlir.addressof @{_ARGUMENTS} : {type}")

    def pushed(position: int) -> Value:
        index = build.value("i32", f"spirv.Constant {position} : i32")
        member = build.make("spirv.AccessChain", "!spirv.ptr<i64, PushConstant>", block, index)
        return build.cast("spirv.Load", member, "i64")

    def listed(position: int) -> Value:
        distance = build.value("i64", f"spirv.Constant {8 * position} : i64")
        address = build.value("i64", "spirv.IAdd $0, $1 : i64", pushed(0), distance)
        slot = build.cast("spirv.ConvertUToPtr", address, "!spirv.ptr<i64, PhysicalStorageBuffer>")
        load = 'spirv.Load "PhysicalStorageBuffer" $0 ["Aligned", 8] : i64'
        return build.value("i64", load, slot)

    read = pushed if fits else listed
    function.substitute({value: read(n) for n, value in enumerate(arguments)})
    function.body.arguments = []
    function.body.ops[:0] = build.ops
    function.properties["function_type"] = "() -> ()"
    function.properties.pop("arg_attrs", None)
    function.attributes = {}
    return type
