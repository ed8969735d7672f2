"""Moves the asserts in linalg ops into small kernels of their own, which note a fault in a flag.

An assert is a side effect, so it would stop fusion, and a GPU cannot report one. The flag holds the
number of the first message whose assert has failed. The function ends with asserts on the flag,
which `defer_faults` hands to the runtime, so that the host need not wait for the kernels.
"""

from scons_mlir.analysis.generic import Generic
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Op, Value, attributes, tensors, users_in
from scons_mlir.ir.builder import update_signature
from scons_mlir.ir.rewriting import carry
from scons_mlir.ir.syntax import quote
from scons_mlir.passes.check_kernels import NO_FAULT, lowest_code, slice_out

#: On an assert that the flag does not hold this number.
_NUMBER = "scons_mlir.fault"
#: On an entry whose last result is its flag: the messages, by their numbers.
FAULTS = "scons_mlir.faults"
#: The flag is carried through these. An scf.while might never end after a bad index, so the host
#: checks each of its turns, and in a kernel a fault ends it.
_BOUNDED = ("scf.for", "scf.if", "scf.index_switch", "scf.execute_region")


def flag_faults(module: Module) -> None:
    for function in module.functions():
        if _has_asserting_kernel(function):
            _Flag(function).serve(function)


def postpone_faults(module: Module) -> None:
    """Later stages may have added kernels behind the check, which could reuse the flag's bytes."""
    for function in module.functions():
        check, (*ops, end) = _final_check(function), function.body.ops
        function.body.ops = [*(op for op in ops if op not in check), *check, end]


def defer_faults(module: Module) -> None:
    """The entry returns its flag's address, and the runtime reads it with the results."""
    for function in module.functions():
        body, check = function.body, _final_check(function)
        after = body.ops[body.ops.index(check[0]) : -1] if check else []
        if not check or any(op not in check and op.name != "memref.dealloc" for op in after):
            continue
        asserts = (op for op in check if _NUMBER in op.attributes)
        messages = {attributes.integer(op.attributes[_NUMBER]): op.string("msg") for op in asserts}
        listed = (quote(messages.get(number, "")) for number in range(max(messages) + 1))
        function.attributes[FAULTS] = f"[{', '.join(listed)}]"
        body.ops = [op for op in body.ops if op not in check]
        body.ops[-1].operands.append(check[0].operands[0])
        update_signature(function)


def _final_check(function: Op) -> list[Op]:
    """The flag's load, then its tests and asserts. If a user's pass has changed them, they stay."""
    asserts = [op for op in function.body.ops if _NUMBER in op.attributes]
    tests = [test for op in asserts if (test := op.operands[0].made_by("arith.cmpi"))]
    loads = {test.operands[0].producer for test in tests}
    if len(tests) < len(asserts) or len(loads) != 1:
        return []
    (load,) = loads
    return [load, *tests, *asserts] if load and load.name == "memref.load" else []


class _Flag:
    def __init__(self, function: Op) -> None:
        self.users = users_in(function)
        self.numbers: dict[str, int] = {}

    def serve(self, owner: Op) -> None:
        """Each of its blocks gets a flag, and checks it at its end."""
        for block in owner.blocks():
            before, after = Builder(), Builder()
            clear = tensors.filled(before, before.constant(NO_FAULT, "i32"), [])
            code = after.load(carry(block, clear, self._check, _has_asserting_kernel, _BOUNDED))
            for message, number in self.numbers.items():
                after.require(after.compare("ne", code, number), message)
                if owner.name == "func.func":
                    after.ops[-1].attributes[_NUMBER] = str(number)
            block.ops = [*before.ops, *block.ops[:-1], *after.ops, block.ops[-1]]

    def _check(self, host: Builder, op: Op, flag: Value) -> Value:
        if not (generic := Generic.of(op)):
            self.serve(host.add(op))
            return flag
        endless, start = [loop for loop in op.named("scf.while") if _has_assert(loop)], Builder()
        clear = start.constant(NO_FAULT, "i32")
        code = carry(op.body, clear, self._note, _has_assert, (*_BOUNDED, "scf.while"))
        op.body.ops[:0] = start.ops
        for loop in endless:
            _end_at_fault(loop.body)
        checked = flag if 0 in generic.sizes else slice_out(host, generic, code, flag, self.users)
        if checked:
            host.add(op)
            return checked
        return lowest_code(host, _with_output(host, generic, code), flag)

    def _note(self, build: Builder, op: Op, code: Value) -> Value:
        if op.name != "cf.assert":
            raise UserError(
                f"an index, a divisor or an assert in '{op.name}' inside a linalg op cannot be "
                "checked. Write it with scf.for, scf.while or scf.if."
            )
        number = self.numbers.setdefault(op.string("msg"), len(self.numbers))
        return build.select(op.operands[0], code, build.binary("minui", code, number))


def _with_output(host: Builder, generic: Generic, code: Value) -> Value:
    """For a check that needs the op's own running results: the op also writes its codes."""
    op, position = generic.op, len(generic.inputs)
    if not op.results:
        raise UserError("a linalg op on memrefs has an assert or an index that cannot be checked")
    codes = tensors.filled(host, host.constant(NO_FAULT, "i32"), host.sizes(op.operands[position]))
    earlier, end = Value("i32"), Builder()
    op.body.ops[-1].operands.insert(0, end.binary("minui", earlier, code))
    op.body.ops[-1:-1] = end.ops
    op.body.arguments.insert(position, earlier)
    accesses = generic.accesses
    generic.accesses = (*accesses[: position + 1], *accesses[position:])
    attributes.set_segments(op, position, len(op.results) + 1)
    op.operands.insert(position, codes)
    op.results.insert(0, Value(codes.type, op))
    return host.add(op).results[0]


def _end_at_fault(before: Block) -> None:
    test, (condition, *_, code) = Builder(), before.ops[-1].operands
    before.ops[-1].operands[0] = test.binary("andi", condition, test.compare("eq", code, NO_FAULT))
    before.ops[-1:-1] = test.ops


def _has_assert(op: Op) -> bool:
    return bool(op.named("cf.assert"))


def _has_asserting_kernel(op: Op) -> bool:
    return bool(op.regions) and _has_assert(op) and any(map(_has_assert, op.named(Generic.NAME)))
