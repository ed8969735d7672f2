"""Lets several blocks share one sum within one launch.

Each block leaves its part in global memory and takes a ticket. The one that comes last adds the
parts in a fixed order, so that results repeat, and no block ever waits for another.
"""

from scons_mlir.backends.cuda.code import Code
from scons_mlir.ir import Value
from scons_mlir.ir.builder import Index

_FENCE = 'llvm.fence syncscope("device") acq_rel'


def comes_last(code: Code, counter: Value, blocks: Index, flag: Value) -> Value:
    """Call it after the part is stored. `flag` is four bytes of shared memory."""
    code.op(_FENCE)
    code.barrier()
    with code.only_if(code.thread().equals(0)):
        take = f"llvm.atomicrmw add $0, $1 monotonic : {counter.type}, i32"
        ticket = code.value("i32", take, counter, code.constant(1, "i32"))
        last = code.cast("arith.index_cast", (code.number(blocks) - 1).value, "i32")
        is_last = code.compare("eq", ticket, last)
        code.store_to(flag, code.cast("arith.extui", is_last, "i32"))
        with code.only_if(is_last):
            code.store_to(counter, code.constant(0, "i32"))  # for the next launch
            code.op(_FENCE)
    code.barrier()
    return code.compare("ne", code.load_from(flag, "i32"), 0)
