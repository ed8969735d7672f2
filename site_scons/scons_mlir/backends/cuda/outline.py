"""Turns each kernel into a gpu.func on a flat grid, and a host function that launches it.

Upstream's outlining maps at most three loops, leaves a full reduction on the host, drops `noalias`
and makes a module for every kernel.
"""

from scons_mlir.analysis.buffers import members_of
from scons_mlir.analysis.parallel import for_gpu
from scons_mlir.analysis.scheduled import SCRIPTED
from scons_mlir.backends.cuda.code import Code
from scons_mlir.backends.cuda.launch import Launch
from scons_mlir.backends.gpu.marks import MEMBERS
from scons_mlir.backends.grid import kernels_and_helpers
from scons_mlir.backends.launcher import divide_kernels, on_host
from scons_mlir.ir import Block, Module, Op
from scons_mlir.ir.builder import function
from scons_mlir.kernels.short_tiles import reserve_tiles_of


def outline_kernels(module: Module) -> None:
    from scons_mlir.backends.cuda.fused import FusedLaunch, unfused
    from scons_mlir.backends.cuda.mapped import launch_as_mapped

    divided = divide_kernels(module)
    kernels, helpers = kernels_and_helpers(module)
    by_name = {kernel.symbol: kernel for kernel in kernels}
    mapped = [op for op in kernels if SCRIPTED in op.attributes and for_gpu(op)]
    for kernel in kernels:
        if SCRIPTED in kernel.attributes and kernel not in mapped:
            reserve_tiles_of(kernel)
    on_device = [op for op in helpers if MEMBERS not in op.attributes]
    apart = {op.symbol for op in (*divided, *mapped)}
    fused: list[Op] = []
    for holder in (op for op in helpers if op not in on_device):
        if culprits := sorted(apart.intersection(members_of(holder))):
            module.notes.append(unfused(holder, culprits[0]))
        (divided if culprits else fused).append(holder)
    members = {name for launch in fused for name in members_of(launch)}
    members -= {name for launcher in divided for name in members_of(launcher)}
    launchers = []
    for source in [*(kernel for kernel in kernels if kernel.symbol not in members), *fused]:
        host = Code(source.symbol, 0)
        if source in fused:
            launches = FusedLaunch(source, by_name, module.notes).write(host)
        elif source in mapped:
            launches = [launch_as_mapped(source, host)]
        else:
            launches = [_alone(source, host)]
        for launch in launches:
            launch.start(host, source.body.arguments)
            on_device += launch.definitions()
        launchers.append(function(source.symbol, Block(source.body.arguments, host.ops)).clone())
    device = Op("gpu.module", [], [], {"sym_name": '"kernels"'}, regions=[[Block([], on_device)]])
    module.ops = [*[device] * bool(kernels), *launchers, *on_host(divided)]
    module.root.attributes["gpu.container_module"] = None


def _alone(kernel: Op, host: Code) -> Launch:
    from scons_mlir.backends.cuda.work import Work

    work = Work(kernel)
    host.threads = work.threads
    passed = dict(zip(work.arguments, kernel.body.arguments, strict=True))
    blocks = work.rounds(host, work.extents_for(host, passed))
    code = Code(kernel.symbol, work.threads)
    code.dynamic_bytes = work.dynamic_bytes
    work.begin(code)
    work.write_round(code, code.block())
    return Launch(work.kernel, code, blocks)
