"""Makes each SPIR-V module a function for one invocation, and each launch a loop over its grid.

Upstream's lower-host-to-llvm runs one invocation of one kernel, through global variables. Here the
module's variables become parameters, so workgroups can run on several threads at once.

A barrier calls the workgroup's next invocation. So all have reached it by the time that the last
goes on, and the others follow as the calls return. That serves one barrier, outside any loop.
"""

import re
from collections.abc import Sequence

from scons_mlir.backends.spirv.launches import Launch, on_stack, pack, replace_launches
from scons_mlir.backends.spirv.limits import PUSHED_SLOTS, WORKGROUP
from scons_mlir.backends.spirv.rewriting import rewrite_within
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Op, Value
from scons_mlir.ir.builder import function
from scons_mlir.ir.syntax import unquote
from scons_mlir.program.pointers import POINTER

_CAST = "builtin.unrealized_conversion_cast"
_TRIPLE = "vector<3xi32>"
_BARRIER = "spirv.ControlBarrier"
#: What convert-spirv-to-llvm has no pattern for.
_INTRINSICS = {
    "spirv.GL.Fma": "llvm.intr.fmuladd",  # which, as in Vulkan, need not be fused
    "spirv.GL.RoundEven": "llvm.intr.roundeven",
}


def run_grids_on_cpu(module: Module) -> None:
    shaders = {op.symbol: op.body.ops[-1] for op in module.ops if op.name == "gpu.module"}
    module.ops = [op for op in module.ops if op.name != "gpu.module"]
    made: list[Op] = []

    def dispatch(build: Builder, launch: Launch) -> None:
        made.extend(_Shader(launch.kernel, shaders[launch.module]).functions())
        pushed = launch.slots
        if launch.slot_count > PUSHED_SLOTS:
            pushed = pack(build, [build.cast("llvm.ptrtoint", pushed, "i64")])
        row, column, each = Value("index"), Value("index"), Builder()
        each.call(f"{launch.kernel}.workgroup", pushed, column, row, launch.columns, launch.rows)
        each.add(Op("scf.reduce"))
        zero, one = build.constant(0), build.constant(1)
        loop = Op("scf.parallel", [zero, zero, launch.rows, launch.columns, one, one])
        loop.properties["operandSegmentSizes"] = "array<i32: 2, 2, 2, 0>"
        loop.regions = [[Block([row, column], each.ops)]]
        build.add(loop)

    replace_launches(module, dispatch)
    module.ops += made


class _Shader:
    def __init__(self, name: str, shader: Op) -> None:
        self.name = name
        (self.main,) = (op for op in shader.body.ops if op.name == "spirv.func")
        self.variables = [op for op in shader.body.ops if op.name == "spirv.GlobalVariable"]
        self.shared = [op for op in self.variables if _type_of(op).endswith("Workgroup>")]
        barriers = [op for op in self.main.walk() if op.name == _BARRIER]
        self.has_barrier = bool(barriers)
        if barriers[1:] or (barriers and barriers[0] not in self.main.body.ops):
            raise UserError(
                f"{name}: spirv-cpu runs a kernel with one barrier at most, outside any loop or "
                "branch. Use target=vulkan."
            )

    def functions(self) -> list[Op]:
        made = [self._workgroup(), self._invocation()]
        for op in made:
            op.attributes["llvm.linkage"] = "#llvm.linkage<internal>"
        return made

    def _workgroup(self) -> Op:
        body = Block([Value(POINTER), *(Value("index") for _ in range(4))])
        build = Builder(body.ops)
        memory = []
        for variable in self.shared:
            ((count, element),) = re.findall(r"array<(\d+) x (\w+)", _type_of(variable))
            memory.append(on_stack(build, element, int(count)))

        def invoke(build: Builder, number: Value, _: list[Value]) -> list[Value]:
            build.call(f"{self.name}.invocation", number, *body.arguments, *memory)
            return []

        build.loop(0, 1 if self.has_barrier else WORKGROUP, 1, invoke)
        build.add(Op("func.return"))
        return function(f"{self.name}.workgroup", body)

    def _invocation(self) -> Op:
        number, column, row, columns, rows = (Value("index") for _ in range(5))
        pushed, memory = Value(POINTER), [Value(POINTER) for _ in self.shared]
        parameters = [number, pushed, column, row, columns, rows, *memory]
        build = Builder()
        zero, one = build.constant(0), build.constant(1)
        built_in = {
            "LocalInvocationId": [number, zero, zero],
            "WorkgroupId": [column, row, zero],
            "NumWorkgroups": [columns, rows, one],
        }
        pointers = {op.symbol: at for op, at in zip(self.shared, memory, strict=True)}
        for op in self.variables:
            if kind := unquote(op.properties.get("built_in") or op.attributes.get("built_in")):
                pointers[op.symbol] = _triple(build, built_in[kind])
            pointers.setdefault(op.symbol, pushed)

        def lower(build: Builder, op: Op) -> Sequence[Value] | None:
            if op.name == "spirv.mlir.addressof":
                pointer = pointers[unquote(op.properties["variable"])]
                return [build.cast(_CAST, pointer, op.result.type)]
            if op.name == _BARRIER:
                following, call = build.binary("addi", number, 1), Builder()
                call.call(f"{self.name}.invocation", following, *parameters[1:])
                build.when(build.compare("ult", following, WORKGROUP), call.ops)
                return []
            return _fill_gap(build, op)

        rewrite_within(self.main, lower)
        # An allocation in a loop would grow the stack with each round.
        build.ops += [op for op in self.main.walk() if op.name == "spirv.Variable"]
        entry = Block(parameters, [*build.ops, Op("func.return")])
        made = function(f"{self.name}.invocation", entry)
        entry.ops[-1] = Op("spirv.Branch", successors=[self.main.body])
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


def _triple(build: Builder, numbers: list[Value]) -> Value:
    parts = [build.cast("arith.index_cast", number, "i32") for number in numbers]
    vector = build.add(Op("vector.from_elements", parts, [Value(_TRIPLE)])).result
    cell = on_stack(build, _TRIPLE)
    build.add(Op("llvm.store", [vector, cell]))
    return cell


def _type_of(variable: Op) -> str:
    return str(variable.properties["type"])
