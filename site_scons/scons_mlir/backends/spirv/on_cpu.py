"""Makes each SPIR-V module a function for one invocation, and each launch a loop over its grid.

Upstream's lower-host-to-llvm runs one invocation of one kernel, through global variables. Here the
module's variables become parameters, so workgroups can run on several threads at once.

A barrier calls the workgroup's next invocation. So all have reached it by the time that the last
goes on, and the others follow as the calls return. That serves one barrier, outside any loop.
"""

import itertools
from collections.abc import Sequence

from scons_mlir.backends import lowering
from scons_mlir.backends.host import declare_sharing, share
from scons_mlir.backends.spirv.launches import Launch, replace_launches
from scons_mlir.backends.spirv.limits import PUSHED_SLOTS, WORKGROUP
from scons_mlir.backends.spirv.stages import HOST_LLVM
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Body, Builder, Module, Op, Value
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.spirv import Pointer
from scons_mlir.passes.pointers import POINTER, as_pointer, on_stack, pack, slots_of
from scons_mlir.stage import Stage

_CAST = "builtin.unrealized_conversion_cast"
_BARRIER = "spirv.ControlBarrier"
#: What convert-spirv-to-llvm has no pattern for.
_INTRINSICS = {
    "spirv.GL.Fma": "llvm.intr.fmuladd",  # which, as in Vulkan, need not be fused
    "spirv.GL.RoundEven": "llvm.intr.roundeven",
}


def run_grids_on_cpu(module: Module) -> None:
    shaders = {op.symbol: op.body.ops[-1] for op in module.ops if op.name == "gpu.module"}
    module.ops = [op for op in module.ops if op.name != "gpu.module"]
    made = [declare_sharing()]

    def dispatch(build: Builder, launch: Launch) -> None:
        made.extend(_Shader(launch.kernel, shaders[launch.module]).functions())
        pushed = launch.slots
        if launch.slot_count > PUSHED_SLOTS:
            pushed = pack(build, [_address(build, pushed)])
        sizes = [build.as_i64(n) for n in (launch.columns, launch.rows)]
        grid = build.as_index(_address(build, pack(build, [_address(build, pushed), *sizes])))
        count, name = build.binary("muli", launch.columns, launch.rows), f"{launch.kernel}.part"
        team, alone, zero = Builder(), Builder(), build.constant(0)
        share(team, name, grid, count)
        alone.call(name, grid, zero, count)
        build.when(build.compare("ugt", count, 1), team.ops, alone.ops)

    replace_launches(module, dispatch)
    module.ops += made


GRIDS = Stage("grids", passes=[run_grids_on_cpu], removes=["gpu"])

LLVM = Stage(
    "kernel-llvm",
    passes=["convert-spirv-to-llvm", "canonicalize", *HOST_LLVM],
    removes=[*lowering.LOWERED, "spirv"],
)


class _Shader:
    def __init__(self, name: str, shader: Op) -> None:
        self.name = name
        (self.main,) = (op for op in shader.body.ops if op.name == "spirv.func")
        self.variables = [op for op in shader.body.ops if op.name == "spirv.GlobalVariable"]
        self.shared = [op for op in self.variables if Pointer.of(op).storage == "Workgroup"]
        barriers = self.main.named(_BARRIER)
        self.has_barrier = bool(barriers)
        if barriers[1:] or (barriers and barriers[0] not in self.main.body.ops):
            raise UserError(
                f"{name}: spirv-cpu runs a kernel with one barrier at most, outside any loop or "
                "branch. Use target=vulkan."
            )

    def functions(self) -> list[Op]:
        made = [self._part(), self._workgroup(), self._invocation()]
        for op in made:
            op.attributes["llvm.linkage"] = "#llvm.linkage<internal>"
        return made

    def _part(self) -> Op:
        """Runs a range of workgroups, given the address of what `dispatch` has packed."""
        body = Body("index", "index", "index")
        address, begin, end = body.arguments
        slots = itertools.islice(slots_of(body, as_pointer(body, address)), 3)
        pushed, *sizes = [body.cast("llvm.load", slot, "i64") for slot in slots]
        pushed = body.cast("llvm.inttoptr", pushed, POINTER)
        columns, rows = map(body.as_index, sizes)
        with body.each(begin, end) as number:
            column, row = number % columns, number // columns
            body.call(f"{self.name}.workgroup", pushed, column, row, columns, rows)
        return body.function(f"{self.name}.part")

    def _workgroup(self) -> Op:
        body = Body(POINTER, *["index"] * 4)
        arrays = (Pointer.of(variable).array for variable in self.shared)
        memory = [on_stack(body, element, count) for count, element in arrays]
        with body.each(0, 1 if self.has_barrier else WORKGROUP) as number:
            body.call(f"{self.name}.invocation", number, *body.arguments, *memory)
        return body.function(f"{self.name}.workgroup")

    def _invocation(self) -> Op:
        build = Body("index", POINTER, *["index"] * 4, *[POINTER] * len(self.shared))
        number, pushed, column, row, columns, rows, *memory = parameters = build.arguments
        zero, one = build.constant(0), build.constant(1)
        built_in = {
            "LocalInvocationId": [number, zero, zero],
            "WorkgroupId": [column, row, zero],
            "NumWorkgroups": [columns, rows, one],
        }
        pointers = {op.symbol: at for op, at in zip(self.shared, memory, strict=True)}
        for op in self.variables:
            if kind := op.string("built_in"):
                pointers[op.symbol] = _triple(build, built_in[kind])
            pointers.setdefault(op.symbol, pushed)

        def lower(build: Builder, op: Op) -> Sequence[Value] | None:
            if op.name == "spirv.mlir.addressof":
                pointer = pointers[op.string("variable")]
                return [build.cast(_CAST, pointer, op.result.type)]
            if op.name == _BARRIER:
                following = build.binary("addi", number, 1)
                with build.only_if(build.compare("ult", following, WORKGROUP)):
                    build.call(f"{self.name}.invocation", following, *parameters[1:])
                return []
            return _fill_gap(build, op)

        rewrite_ops(self.main, lower)
        # An allocation in a loop would grow the stack with each round.
        build.ops += self.main.named("spirv.Variable")
        made = build.function(f"{self.name}.invocation")
        build.ops[-1] = Op("spirv.Branch", successors=[self.main.body])
        self.main.body.ops[-1] = Op("func.return")
        made.regions[0] += _flattened([self.main.body])
        return made


def _flattened(blocks: list[Block]) -> list[Block]:
    """Without selections, loops and variables. Upstream fails on loops that carry values."""
    flat = []
    for block in blocks:
        flat.append(block)
        ops, block.ops = block.ops, []
        for op in ops:
            if op.name in ("spirv.mlir.selection", "spirv.mlir.loop"):
                flat[-1].ops.append(Op("spirv.Branch", successors=[op.body]))
                flat += _flattened(op.regions[0])  # the last is where they merge
            elif op.name not in ("spirv.mlir.merge", "spirv.Variable"):
                flat[-1].ops.append(op)
    return flat


def _fill_gap(build: Builder, op: Op) -> Sequence[Value] | None:
    if op.name == "spirv.ConvertUToPtr":
        pointer = build.cast("llvm.inttoptr", op.operands[0], POINTER)
        return [build.cast(_CAST, pointer, op.result.type)]
    if op.name == "spirv.IsNan":
        return [build.value("i1", f'llvm.fcmp "uno" $0, $0 : {op.operands[0].type}', *op.operands)]
    op.name = _INTRINSICS.get(op.name, op.name)
    op.attributes.pop("no_contraction", None)
    return None


def _address(build: Builder, pointer: Value) -> Value:
    return build.cast("llvm.ptrtoint", pointer, "i64")


def _triple(build: Builder, numbers: list[Value]) -> Value:
    parts = [build.cast("arith.index_cast", number, "i32") for number in numbers]
    vector = build.pack(parts)
    cell = on_stack(build, vector.type)
    build.add(Op("llvm.store", [vector, cell]))
    return cell
